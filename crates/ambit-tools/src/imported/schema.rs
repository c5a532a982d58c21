//! Normalizes a third party's JSON Schema into a form that Ambit can enforce and model providers accept.

use ambit_core::{
    portable::{self, Inliner, Object, items, types},
    text::quoted,
};
use serde_json::{Value, json};

const MAX_LEVELS: usize = 24;
const KEPT: &str = "type description enum default format minimum maximum exclusiveMinimum exclusiveMaximum multipleOf \
    minLength maxLength pattern items prefixItems minItems maxItems uniqueItems properties required \
    additionalProperties minProperties maxProperties anyOf";

/// Inlines the references of `schema`, which is part of the document `root`, and converts it to the current dialect.
pub(crate) fn normalized(root: &Value, schema: &Value) -> Result<Value, String> {
    let mut inliner = Inliner::new(root);
    let inlined = inliner.inline(schema);
    match inliner.unresolved() {
        Some(reference) => Err(format!(
            "it refers to {}, which is not in its document, and nothing is fetched",
            quoted(reference)
        )),
        None => Ok(simplified(inlined, MAX_LEVELS).into()),
    }
}

/// Turns a normalized schema into a tool's input schema. An optional argument with no default loses its `null` type,
/// because omitting it means the same.
pub(crate) fn arguments(schema: &Object) -> Value {
    let mut schema = portable::object(schema);
    schema["type"] = "object".into();
    let required = items(&schema["required"]).to_vec();
    let members = schema["properties"].as_object_mut().into_iter().flatten();
    for (_, member) in members.filter(|(name, _)| !required.contains(&name.as_str().into())) {
        let Some(member) = member.as_object_mut().filter(|member| !member.contains_key("default")) else {
            continue;
        };
        if let [kind, "null"] | ["null", kind] = types(member)[..] {
            member.insert("type".into(), kind.to_owned().into());
            member
                .get_mut("enum")
                .and_then(Value::as_array_mut)
                .into_iter()
                .for_each(|values| values.retain(|value| !value.is_null()));
        }
    }
    schema
}

/// Lets each member of an object be null, in nested objects too. In a patch, that clears it.
pub(crate) fn admit_null_members(schema: &mut Object) {
    let required = schema.get("required").map(items).unwrap_or_default().to_vec();
    for (name, member) in schema.get_mut("properties").and_then(Value::as_object_mut).into_iter().flatten() {
        let Some(member) = member.as_object_mut() else { continue };
        admit_null_members(member);
        if !required.contains(&name.as_str().into()) {
            admit_null(member);
        }
    }
    if let Some(Value::Object(others)) = schema.get_mut("additionalProperties") {
        admit_null(others);
    }
    let parts = schema.get_mut("anyOf").and_then(Value::as_array_mut).into_iter().flatten();
    parts.filter_map(Value::as_object_mut).for_each(admit_null_members);
}

/// The direct subschemas of a normalized schema.
pub(crate) fn children(schema: &mut Object) -> impl Iterator<Item = &mut Object> {
    let within = schema.iter_mut().flat_map(|(keyword, value)| match (keyword.as_str(), value) {
        ("properties", Value::Object(members)) => members.values_mut().collect(),
        ("anyOf" | "prefixItems", Value::Array(parts)) => parts.iter_mut().collect(),
        ("items" | "additionalProperties", child) => vec![child],
        _ => Vec::new(),
    });
    within.filter_map(Value::as_object_mut)
}

fn simplified(mut schema: Object, levels: usize) -> Object {
    let Some(levels) = levels.checked_sub(1) else { return Object::new() };
    modernize(&mut schema);
    drop_read_only(&mut schema);
    // `patternProperties` is dropped, so `additionalProperties` must go too, or it would refuse the members that
    // those patterns allow.
    let is_patterned = schema.contains_key("patternProperties");
    schema.retain(|keyword, value| match keyword.as_str() {
        "required" => value.is_array(),
        "default" => !value.is_null(),
        // `\w` and `\b` are ASCII-only here but may be Unicode on the server, so the server is left to check them.
        "pattern" => {
            !["\\w", "\\b"].iter().any(|class| value.as_str().is_some_and(|pattern| pattern.contains(class)))
        }
        "additionalProperties" => !is_patterned,
        _ => KEPT.split_whitespace().any(|kept| kept == keyword),
    });
    children(&mut schema).for_each(|child| *child = simplified(std::mem::take(child), levels));
    collapse_nullable_union(&mut schema);
    schema
}

/// Rewrites OpenAPI 3.0's keywords, and those that some model provider does not support.
fn modernize(schema: &mut Object) {
    if let Some(only) = schema.shift_remove("const") {
        schema.insert("enum".into(), json!([only]));
    }
    if let Some(parts) = schema.shift_remove("oneOf") {
        schema.insert("anyOf".into(), parts);
    }
    for (flag, bound) in [("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")] {
        if schema.get(flag).is_some_and(Value::is_boolean)
            && schema.shift_remove(flag) == Some(true.into())
            && let Some(bound) = schema.shift_remove(bound)
        {
            schema.insert(flag.into(), bound);
        }
    }
    if schema.get("nullable") == Some(&true.into()) {
        admit_null(schema);
    }
}

fn admit_null(schema: &mut Object) {
    if let Some(kind @ Value::String(_)) = schema.get_mut("type").filter(|kind| *kind != "null") {
        *kind = json!([kind, "null"]);
    }
    for (keyword, null) in
        [("type", "null".into()), ("enum", Value::Null), ("anyOf", json!({ "type": "null" }))]
    {
        if let Some(choices) =
            schema.get_mut(keyword).and_then(Value::as_array_mut).filter(|choices| !choices.contains(&null))
        {
            choices.push(null);
        }
    }
}

/// Drops `readOnly` members, which appear only in responses.
fn drop_read_only(schema: &mut Object) {
    let Some(members) = schema.get_mut("properties").and_then(Value::as_object_mut) else { return };
    let dropped = Vec::from_iter(
        members
            .iter()
            .filter(|(_, member)| member["readOnly"] == true)
            .map(|(name, _)| Value::from(name.as_str())),
    );
    members.retain(|_, member| member["readOnly"] != true);
    if let Some(required) = schema.get_mut("required").and_then(Value::as_array_mut) {
        required.retain(|name| !dropped.contains(name));
    }
}

fn collapse_nullable_union(schema: &mut Object) {
    let Some([first, second]) = schema.get("anyOf").map(items) else { return };
    let other = match (first["type"] == "null", second["type"] == "null") {
        (true, false) => second,
        (false, true) => first,
        _ => return,
    };
    let Some(mut merged) = other.as_object().filter(|_| other["type"].is_string()).cloned() else { return };
    admit_null(&mut merged);
    schema.shift_remove("anyOf");
    merged.append(schema);
    *schema = merged;
}
