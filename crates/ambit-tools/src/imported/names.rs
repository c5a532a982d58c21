//! Gives imported tools names that every model provider accepts.

use std::collections::{BTreeMap, BTreeSet};

use ambit_core::{Digest, text::prefix};
use heck::ToSnakeCase;

const MAX_NAME_BYTES: usize = 64;
const HASH_BYTES: usize = 4;

/// Assigns unique names under one source's prefix. The result does not depend on the order of the input.
pub(crate) struct ToolNames<'a> {
    source: &'a str,
    taken: BTreeSet<String>,
}

impl<'a> ToolNames<'a> {
    pub(crate) fn new(source: &'a str) -> Self {
        Self { source, taken: BTreeSet::new() }
    }

    /// Maps each original name to its tool name. Names from earlier calls stay reserved.
    pub(crate) fn assign<'o>(
        &mut self,
        originals: impl IntoIterator<Item = &'o str>,
    ) -> BTreeMap<&'o str, String> {
        let snake = |original: &str| original.replace(|letter: char| !letter.is_ascii(), " ").to_snake_case();
        // A name that is already snake_case wins a collision.
        let claims = BTreeSet::from_iter(
            originals.into_iter().map(|original| (snake(original) != original, original)),
        );
        let name = |(_, original): (bool, &'o str)| {
            let mut name = format!("{}_{}", self.source, snake(original));
            if name.len() > MAX_NAME_BYTES || name.ends_with('_') || self.taken.contains(&name) {
                let hash = hex::encode(&Digest::of(&[original.as_bytes()]).as_bytes()[..HASH_BYTES]);
                name = format!(
                    "{}_{hash}",
                    prefix(&name, MAX_NAME_BYTES - hash.len() - 1).trim_end_matches('_')
                );
            }
            self.taken.insert(name.clone());
            (original, name)
        };
        claims.into_iter().map(name).collect()
    }
}
