//! `ambit.lock`: the definitions of imported tools, as the operator last reviewed them.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use ambit_core::{Digest, KeyPath};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use similar::TextDiff;

const VERSION: u32 = 1;
/// After this time the diff is still correct, but no longer minimal.
const DIFF_TIME: Duration = Duration::from_secs(1);

pub(crate) const NEW: &str = "it is not in ambit.lock; review it with `ambit lock`, and reload";
pub(crate) const CHANGED: &str =
    "it has changed since it was locked; review it with `ambit lock`, and reload";

/// A source's tool definitions, keyed by the source's own names.
pub type Definitions = BTreeMap<String, Value>;

#[derive(Debug, Serialize, Deserialize)]
pub struct Lock {
    version: u32,
    sources: BTreeMap<String, BTreeMap<String, Pin>>,
}

#[derive(Debug, Serialize, Deserialize)]
struct Pin {
    digest: Digest,
    /// Kept to show a diff, and to serve the tool while its source is down.
    definition: Value,
}

#[derive(Debug, Serialize)]
pub struct Change {
    pub source: String,
    pub tool: String,
    /// `added`, `changed` or `removed`.
    pub change: &'static str,
    pub diff: String,
}

pub(crate) fn digest(definition: &Value) -> Digest {
    Digest::of_json(definition.clone())
}

pub(crate) fn diff(before: &str, after: &str) -> String {
    TextDiff::configure().timeout(DIFF_TIME).diff_lines(before, after).unified_diff().to_string()
}

impl Default for Lock {
    fn default() -> Self {
        Self { version: VERSION, sources: BTreeMap::new() }
    }
}

impl Lock {
    pub fn parse(text: &str) -> Result<Self, String> {
        let damaged = |why| format!("it is damaged ({why}); restore it, or delete it and run `ambit lock`");
        let document: Value = text.parse().map_err(damaged)?;
        if document["version"].as_u64().is_some_and(|version| version > VERSION.into()) {
            return Err("a newer Ambit wrote it; upgrade this one".into());
        }
        let mut lock = Self::deserialize(document).map_err(damaged)?;
        // An entry that was edited by hand no longer matches its digest, and counts as not locked.
        lock.sources
            .values_mut()
            .for_each(|pins| pins.retain(|_, pin| pin.digest == digest(&pin.definition)));
        Ok(lock)
    }

    pub fn pin(&mut self, source: &KeyPath, definitions: Definitions) {
        let pin = |(name, mut definition): (String, Value)| {
            definition.sort_all_objects();
            (name, Pin { digest: digest(&definition), definition })
        };
        self.sources.insert(source.to_string(), definitions.into_iter().map(pin).collect());
    }

    pub fn count(&self) -> usize {
        self.sources.values().map(BTreeMap::len).sum()
    }

    /// The digest of each of a source's tools, by its name.
    pub fn digests_of(&self, source: &KeyPath) -> BTreeMap<&String, Digest> {
        let pins = self.sources.get(&source.to_string()).into_iter().flatten();
        pins.map(|(name, pin)| (name, pin.digest)).collect()
    }

    pub(crate) fn of(&self, source: &KeyPath) -> Definitions {
        let pins = self.sources.get(&source.to_string()).into_iter().flatten();
        pins.map(|(name, pin)| (name.clone(), pin.definition.clone())).collect()
    }

    pub fn changes_to(&self, new: &Self) -> Vec<Change> {
        let tools = [self, new].into_iter().flat_map(|lock| &lock.sources);
        let tools =
            BTreeSet::from_iter(tools.flat_map(|(source, pins)| pins.keys().map(move |tool| (source, tool))));
        let change = |(source, tool): (&String, &String)| {
            let pins = [self, new].map(|lock| lock.sources.get(source)?.get(tool));
            let change = match pins {
                [Some(old), Some(new)] if old.digest == new.digest => return None,
                [Some(_), Some(_)] => "changed",
                [None, _] => "added",
                [_, None] => "removed",
            };
            let [before, after] =
                pins.map(|pin| pin.map(|pin| format!("{:#}\n", pin.definition)).unwrap_or_default());
            Some(Change { source: source.clone(), tool: tool.clone(), change, diff: diff(&before, &after) })
        };
        tools.into_iter().filter_map(change).collect()
    }
}
