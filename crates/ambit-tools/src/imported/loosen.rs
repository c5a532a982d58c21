//! Loosens a schema that is too large for a model, or invalid. The server still validates whatever is dropped.

use ambit_core::{
    Schema, json_size,
    portable::{Object, items},
    text::abridged,
};
use serde_json::{Value, json};

use super::children;

const MAX_SCHEMA_BYTES: usize = 64 * 1024;
const SHORT_DESCRIPTION_BYTES: usize = 120;
const MAX_CHOICES: usize = 50;
const MOST_LEVELS: usize = 8;

/// The error says why no tool can be served with this schema.
pub(crate) fn loosen(schema: &mut Value) -> Result<(), String> {
    let Some(root) = schema.as_object_mut() else { return Ok(()) };
    visit(root, 0, &|schema, _| drop_rounded_values(schema));
    let is_large = |root: &Object| json_size(root) > MAX_SCHEMA_BYTES;
    if is_large(root) {
        visit(root, 0, &|schema, _| shorten(schema));
    }
    // Drop the deepest parts first: their descriptions, and then their members.
    for keywords in [&["description"][..], &["properties", "required", "additionalProperties", "anyOf"]] {
        for level in (2..=MOST_LEVELS).rev() {
            if is_large(root) {
                visit(root, 0, &|schema, depth| {
                    schema.retain(|keyword, _| depth < level || !keywords.contains(&keyword.as_str()))
                });
            }
        }
    }
    if is_large(root) {
        return Err("its schema exceeds 64 KiB, which is too much for a model".into());
    }
    if Schema::compile(schema).is_err() {
        schema
            .as_object_mut()
            .into_iter()
            .for_each(|root| visit(root, 0, &|schema, _| drop_invalid_keywords(schema)));
    }
    Schema::compile(schema).map(drop).map_err(|why| format!("its schema is invalid: {why}"))
}

/// Applies `change` to every schema, innermost first.
fn visit(schema: &mut Object, depth: usize, change: &impl Fn(&mut Object, usize)) {
    children(schema).for_each(|child| visit(child, depth + 1, change));
    change(schema, depth);
}

/// An integer that exceeds 64 bits was rounded when the schema was parsed. A model must not be told to send that value.
fn drop_rounded_values(schema: &mut Object) {
    let is_rounded = |value: &Value| {
        value.is_f64() && value.as_f64().is_some_and(|number| number.abs() >= i64::MAX as f64)
    };
    schema.retain(|keyword, value| match keyword.as_str() {
        "enum" | "default" => !is_rounded(value) && !items(value).iter().any(is_rounded),
        _ => true,
    });
}

fn shorten(schema: &mut Object) {
    if let Some(Value::String(text)) = schema.get_mut("description") {
        *text = abridged(text, SHORT_DESCRIPTION_BYTES).into();
    }
    schema.retain(|keyword, value| {
        keyword != "enum" || value.as_array().is_some_and(|choices| choices.len() <= MAX_CHOICES)
    });
}

/// Drops keywords such as a pattern in another regex dialect, or a type that JSON Schema lacks.
fn drop_invalid_keywords(schema: &mut Object) {
    let is_valid = |schema: Value| {
        Schema::compile(&json!({ "type": "object", "properties": { "member": schema } })).is_ok()
    };
    if !is_valid(schema.clone().into()) {
        schema.retain(|keyword, value| is_valid(json!({ keyword: value })));
    }
}
