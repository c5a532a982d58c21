//! Matching a name as it was typed to the names that exist.

use std::collections::HashSet;

use crate::text::{prefix, quoted_list};

const MAX_SUGGESTIONS: usize = 3;
const MIN_SIMILARITY: f64 = 0.75;
const MAX_LISTED: usize = 20;

/// The name without letter case and underscores, so that `invoice_id` and `InvoiceId` agree.
pub fn folded(name: &str) -> String {
    name.chars().filter(|&character| character != '_').flat_map(char::to_lowercase).collect()
}

/// The item with exactly this name, or else the only one that differs in case or underscores alone.
pub fn find<'a, T>(
    typed: &str,
    items: impl Iterator<Item = &'a T> + Clone,
    name: impl Fn(&T) -> &str,
) -> Option<&'a T> {
    items.clone().find(|item| name(item) == typed).or_else(|| {
        let typed = folded(typed);
        let mut alike = items.filter(|item| folded(name(item)) == typed);
        alike.next().filter(|_| alike.next().is_none())
    })
}

/// The few names most like the typed one, best first.
pub fn nearest<'a>(typed: &str, names: impl IntoIterator<Item = &'a str>) -> Vec<&'a str> {
    let typed = folded(prefix(typed, 128));
    let similarity = |name: &str| {
        let name = folded(name);
        let contains = typed.len() >= 3 && name.contains(&typed);
        strsim::jaro_winkler(&typed, &name).max(if contains { MIN_SIMILARITY } else { 0.0 })
    };
    let mut scored: Vec<_> = names.into_iter().map(|name| (similarity(name), name)).collect();
    scored.retain(|(score, _)| *score >= MIN_SIMILARITY);
    scored.sort_by(|a, b| b.0.total_cmp(&a.0));
    scored.into_iter().take(MAX_SUGGESTIONS).map(|(_, name)| name).collect()
}

/// Whether `typed` is at most two edits away from `name`.
pub fn is_typo(typed: &str, name: &str) -> bool {
    typed.len() > 4 && strsim::osa_distance(&folded(typed), &folded(name)) <= 2
}

/// A sentence to append to an error: the nearest names, or else some of those that exist.
pub fn hint<'a>(typed: &str, names: impl IntoIterator<Item = &'a str>) -> String {
    let mut seen = HashSet::new();
    let names: Vec<_> = names.into_iter().filter(|name| seen.insert(*name)).collect();
    let nearest = nearest(typed, names.iter().copied());
    match (nearest.as_slice(), names.len()) {
        (_, 0) => String::new(),
        ([], ..=MAX_LISTED) => format!(" Choose from {}.", quoted_list(names)),
        ([], _) => format!(" Choose from {} and others.", quoted_list(names.into_iter().take(MAX_LISTED))),
        _ => format!(" Did you mean {}?", quoted_list(nearest)),
    }
}
