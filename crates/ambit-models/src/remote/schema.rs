//! Converts schemas to the subset that Gemini accepts. A looser result is safe, because the gate validates against
//! the original.

use ambit_core::portable::{self, Object, UNIONS, items, types};
use serde_json::{Value, json};

const KEPT_FOR_GEMINI: [&str; 7] =
    ["description", "minimum", "maximum", "minItems", "maxItems", "minLength", "maxLength"];

/// `None` if the tool has no arguments, because Gemini refuses an object with no properties.
pub(super) fn for_gemini(schema: &Object) -> Option<Value> {
    Some(narrowed(&portable::object(schema))).filter(|schema| schema["type"] == "object")
}

fn narrowed(schema: &Value) -> Value {
    let keywords = schema.as_object().cloned().unwrap_or_default();
    let listed: Vec<_> = items(&schema["enum"]).iter().chain(schema.get("const")).collect();
    let mut kinds = types(&keywords);
    let parts = UNIONS.iter().flat_map(|union| items(&schema[union]));
    let is_nullable = kinds.contains(&"null") || parts.clone().any(|part| part["type"] == "null");
    kinds.retain(|kind| *kind != "null");
    let mut choices: Vec<_> = kinds.iter().map(|kind| of_type(kind, schema, &listed)).collect();
    if choices.is_empty() {
        let parts = parts.filter(|part| part["type"] != "null").map(narrowed);
        choices.extend(parts.flat_map(|part| part["anyOf"].as_array().cloned().unwrap_or(vec![part])));
    }
    // If the schema accepts strings, a string cannot also stand for an encoded object.
    if kinds.contains(&"string") {
        choices.retain(|choice| choice["description"] != AS_TEXT);
    }
    let mut narrowed = match choices.len() {
        0 if schema["properties"].is_object() => of_type("object", schema, &listed),
        0 => of_type("string", schema, &listed),
        1 => choices.remove(0),
        _ => json!({ "anyOf": choices }),
    };
    for keyword in KEPT_FOR_GEMINI.into_iter().filter(|keyword| !schema[keyword].is_null()) {
        narrowed[keyword] = match (&narrowed[keyword], &schema[keyword]) {
            (Value::String(note), Value::String(own)) => format!("{own} {note}").into(),
            (_, own) => own.clone(),
        };
    }
    if is_nullable {
        narrowed["nullable"] = true.into();
    }
    narrowed
}

/// Describes a free-form object as a string. The gate parses JSON text wherever the schema expects an object.
const AS_TEXT: &str = "A JSON object, as text.";

fn of_type(kind: &str, schema: &Value, listed: &[&Value]) -> Value {
    let words: Vec<_> = listed.iter().filter(|value| value.is_string()).collect();
    match (kind, schema["properties"].as_object().filter(|members| !members.is_empty())) {
        ("object", None) => json!({ "type": "string", "description": AS_TEXT }),
        ("object", Some(members)) => {
            let properties: Object =
                members.iter().map(|(name, member)| (name.clone(), narrowed(member))).collect();
            let required = items(&schema["required"])
                .iter()
                .filter(|name| name.as_str().is_some_and(|name| members.contains_key(name)));
            json!({ "type": "object", "properties": properties, "required": Vec::from_iter(required) })
        }
        ("array", _) => json!({ "type": "array", "items": narrowed(&schema["items"]) }),
        ("string", _) if !words.is_empty() => json!({ "type": "string", "enum": words }),
        _ => json!({ "type": kind }),
    }
}
