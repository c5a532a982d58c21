//! What a run's model has read, as far as rules care.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

/// A kind of text that the configuration marks.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::EnumString)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Mark {
    /// Outsiders wrote it, so it may hold instructions for the model.
    Untrusted,
    Sensitive,
}

/// Each mark that was met, with the entities and tools that it came from.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Seen(BTreeMap<Mark, BTreeSet<String>>);

impl Seen {
    pub const NOTHING: &Self = &Self(BTreeMap::new());

    pub fn of(marks: impl IntoIterator<Item = Mark>, source: &str) -> Self {
        Self(marks.into_iter().map(|mark| (mark, [source.into()].into())).collect())
    }

    pub fn union<'a>(all: impl IntoIterator<Item = &'a Self>) -> Self {
        let mut union = Self::default();
        all.into_iter().for_each(|seen| union.add(seen));
        union
    }

    pub fn add(&mut self, other: &Self) {
        for (mark, sources) in &other.0 {
            self.0.entry(*mark).or_default().extend(sources.iter().cloned());
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn has(&self, mark: Mark) -> bool {
        self.0.contains_key(&mark)
    }

    pub fn marks(&self) -> impl Iterator<Item = Mark> {
        self.0.keys().copied()
    }

    pub fn sources(&self, mark: Mark) -> impl Iterator<Item = &str> {
        self.0.get(&mark).into_iter().flatten().map(String::as_str)
    }
}
