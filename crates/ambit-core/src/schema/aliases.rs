//! Aliases for argument names such as `page[size]` and `$filter`. A model provider refuses a whole request that
//! contains such a name.

use std::collections::HashSet;

use serde_json::Value;

use super::portable::Object;
use crate::text::prefix;

/// Leaves room for a numeric suffix within the 64 bytes that providers allow.
const MAX_STEM_BYTES: usize = 58;
const MAX_NAME_BYTES: usize = 64;

/// What Anthropic, Gemini and OpenAI all accept.
fn is_legal(name: &str) -> bool {
    name.len() <= MAX_NAME_BYTES
        && name.starts_with(|first: char| !first.is_ascii_digit())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

/// Pairs each name that needs an alias with one that is unique among these properties.
pub(super) fn of(properties: &Object) -> Vec<(&str, String)> {
    let mut taken = HashSet::new();
    let mut alias = |name: &str| {
        let words =
            name.split(|letter: char| !letter.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
        let stem = Vec::from_iter(words).join("_");
        let stem = prefix(&stem, MAX_STEM_BYTES);
        let stem = if is_legal(stem) { stem.to_owned() } else { format!("_{stem}") };
        let mut candidates = [stem.clone()].into_iter().chain((2..).map(|number| format!("{stem}_{number}")));
        candidates
            .find(|free| !properties.contains_key(free) && taken.insert(free.clone()))
            .unwrap_or_default()
    };
    properties.keys().filter(|name| !is_legal(name)).map(|name| (name.as_str(), alias(name))).collect()
}

/// Renames such properties, at any depth.
pub(super) fn apply(schema: &mut Object) {
    for (keyword, value) in schema.iter_mut() {
        let children = match (keyword.as_str(), value) {
            ("properties" | "$defs" | "definitions", Value::Object(named)) => named.values_mut().collect(),
            ("allOf" | "anyOf" | "oneOf", Value::Array(parts)) => parts.iter_mut().collect(),
            ("items" | "additionalProperties", child) => vec![child],
            _ => Vec::new(),
        };
        children.into_iter().filter_map(Value::as_object_mut).for_each(apply);
    }
    let Some(Value::Object(properties)) = schema.get("properties") else { return };
    let aliases = of(properties);
    if aliases.is_empty() {
        return;
    }
    let renamed = |name: &str| {
        aliases.iter().find(|(real, _)| *real == name).map_or(name, |(_, alias)| alias).to_owned()
    };
    let members = Value::from_iter(properties.iter().map(|(name, member)| (renamed(name), member.clone())));
    let required = schema.get("required").and_then(Value::as_array);
    let required =
        required.map(|names| Value::from_iter(names.iter().filter_map(Value::as_str).map(renamed)));
    schema.insert("properties".into(), members);
    schema.extend(required.map(|names| ("required".into(), names)));
}
