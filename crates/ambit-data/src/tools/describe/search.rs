//! Finds entities by the words in their names and descriptions.

use std::cmp::Reverse;

use crate::{
    catalog::Entity,
    plan::CatalogView,
    schema::{is_among, words},
    value::folded,
};

const MAX_WORDS: usize = 32;
const COMMON_WORDS: &str = "a all an and any are by did do does for from has have how i in is it many much my of on or our \
    per that the this to was we were what when which who with";

/// The stems of some words.
pub(super) struct Words(Vec<String>);

impl Words {
    pub(super) fn of(text: &str) -> Self {
        Self(stems(text).take(MAX_WORDS).collect())
    }

    /// How many of them the text has.
    pub(super) fn count_in(&self, text: &str) -> usize {
        let found = Vec::from_iter(stems(text));
        let is_like = |word: &String, other: &String| {
            word == other || (word.len() >= 4 && other.starts_with(word.as_str()))
        };
        self.0.iter().filter(|word| found.iter().any(|other| is_like(word, other))).count()
    }

    /// The entities that have any of them, best first. Only what this caller may see is searched.
    pub(super) fn ranked<'a>(&self, view: CatalogView<'a>, entities: Vec<&'a Entity>) -> Vec<&'a Entity> {
        let mut scored =
            Vec::from_iter(entities.into_iter().map(|entity| (self.score(view, entity), entity)));
        scored.retain(|(score, _)| *score > 0);
        scored.sort_by_key(|(score, entity)| (Reverse(*score), entity.name.as_str().len()));
        scored.into_iter().map(|(_, entity)| entity).collect()
    }

    fn score(&self, view: CatalogView<'_>, entity: &Entity) -> usize {
        let mut about = Vec::from_iter(entity.description.as_deref());
        about.extend(
            view.measures(entity)
                .flat_map(|(name, spec, _)| [name].into_iter().chain(spec.description.as_deref())),
        );
        let mut fields = Vec::new();
        for field in view.fields(entity) {
            fields.extend(
                [field.column.field_name()]
                    .into_iter()
                    .chain(field.description.as_deref())
                    .chain(field.column.named_values()),
            );
        }
        6 * self.count_in(entity.name.as_str())
            + 3 * self.count_in(&about.join(" "))
            + self.count_in(&fields.join(" "))
    }
}

/// English plurals become their singulars, roughly.
fn stems(text: &str) -> impl Iterator<Item = String> {
    words(text).into_iter().filter(|word| !is_among(word, COMMON_WORDS)).map(|word| {
        let word = folded(&word);
        let stem = ["ies", "es", "s", "e", "y"]
            .iter()
            .find_map(|ending| word.strip_suffix(ending))
            .filter(|stem| stem.len() >= 3);
        stem.unwrap_or(&word).trim_end_matches('s').into()
    })
}
