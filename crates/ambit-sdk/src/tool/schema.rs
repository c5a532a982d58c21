//! Derives JSON Schemas from types. They are inlined, because some model providers do not follow references.

use schemars::{JsonSchema, generate::SchemaSettings};
use serde_json::{Value, json};

const COMBINATIONS: [&str; 3] = ["allOf", "anyOf", "oneOf"];

/// The schema, and whether the type takes no arguments at all.
pub(super) fn input<T: JsonSchema>() -> (Value, bool) {
    let mut schema = derive::<T>(SchemaSettings::draft2020_12().for_deserialize());
    let takes_nothing = schema["type"] == "null";
    if takes_nothing {
        schema = json!({ "type": "object", "properties": {} });
    }
    if schema.get("type").is_none() {
        schema["type"] = "object".into();
    }
    deny_unknown_members(&mut schema, false);
    (schema, takes_nothing)
}

/// The schema, and whether values are wrapped to make them objects, as MCP wants.
pub(super) fn output<T: JsonSchema>() -> (Value, bool) {
    #[derive(JsonSchema)]
    #[expect(dead_code, reason = "only its schema is used")]
    struct Wrapped<T> {
        value: T,
    }

    let settings = || SchemaSettings::draft2020_12().for_serialize();
    let schema = derive::<T>(settings());
    if schema["type"] == "object" { (schema, false) } else { (derive::<Wrapped<T>>(settings()), true) }
}

fn derive<T: JsonSchema>(mut settings: SchemaSettings) -> Value {
    settings.inline_subschemas = true;
    settings.meta_schema = None;
    let mut schema = settings.into_generator().into_root_schema_for::<T>();
    schema.remove("title");
    schema.to_value()
}

/// Refuses unknown members. Serde would pass over a misspelt one, and would let an alias slip past a rule.
///
/// Where a flattened enum spreads one object over several subschemas, none of them knows every member.
fn deny_unknown_members(schema: &mut Value, is_part: bool) {
    let Some(keywords) = schema.as_object_mut() else { return };
    let has_properties = keywords.contains_key("properties");
    let is_spread = is_part
        || keywords.contains_key("allOf")
        || (has_properties && COMBINATIONS.iter().any(|name| keywords.contains_key(*name)));
    if has_properties && !is_spread && !keywords.contains_key("unevaluatedProperties") {
        keywords.entry("additionalProperties").or_insert(false.into());
    }
    for (keyword, value) in keywords {
        match (keyword.as_str(), value) {
            ("properties" | "patternProperties" | "$defs", Value::Object(named)) => {
                named.values_mut().for_each(|schema| deny_unknown_members(schema, false))
            }
            ("allOf" | "anyOf" | "oneOf", Value::Array(parts)) => {
                parts.iter_mut().for_each(|part| deny_unknown_members(part, is_spread))
            }
            ("prefixItems", Value::Array(items)) => {
                items.iter_mut().for_each(|item| deny_unknown_members(item, false))
            }
            ("items" | "additionalProperties", inner) => deny_unknown_members(inner, false),
            _ => {}
        }
    }
}
