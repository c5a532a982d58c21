//! Chooses the operator's examples that fit a description.

use std::cmp::Reverse;

use super::search::Words;
use crate::{
    catalog::Entity,
    config::Example,
    plan::{CatalogView, SqlPlan},
};

const MAX_SHOWN: usize = 5;

/// Those that use these entities or have these words, best first. One that this caller could not run is left out,
/// because it would name what they may not see.
pub(super) fn examples_for<'a>(
    view: CatalogView<'a>,
    entities: &[&Entity],
    words: &Words,
) -> Vec<&'a Example> {
    let scored = view.catalog.examples.iter().filter_map(|example| {
        let used = SqlPlan::compile(view, &example.sql).ok()?.resources;
        let described = entities.iter().filter(|entity| used.contains(&entity.name)).count();
        Some((words.count_in(&example.question) + described, example)).filter(|(score, _)| *score > 0)
    });
    let mut scored = Vec::from_iter(scored);
    scored.sort_by_key(|(score, _)| Reverse(*score));
    scored.into_iter().take(MAX_SHOWN).map(|(_, example)| example).collect()
}
