//! Merges the members of subtypes into their base schema.
//!
//! A schema with a discriminator stands for every schema that names it in `allOf`. Not every model provider accepts
//! a union of objects, so the base gets the subtypes' members as optional ones.

use std::collections::HashMap;

use ambit_core::portable::{Object, UNIONS, items, resolve};
use indexmap::IndexSet;
use serde_json::{Value, json};

const SCHEMA_LOCATIONS: [&str; 2] = ["#/components/schemas", "#/definitions"];
const MAX_NAMED: usize = 40;

/// `None` if no schema of the document has subtypes.
pub(super) fn merged(document: &Value) -> Option<Value> {
    let schemas = Vec::from_iter(SCHEMA_LOCATIONS.into_iter().flat_map(|location| {
        let named = resolve(document, location).and_then(Value::as_object).into_iter().flatten();
        named.map(move |(name, schema)| (format!("{location}/{name}"), schema))
    }));
    let mut children = HashMap::<&str, Vec<&str>>::new();
    for (reference, schema) in &schemas {
        parents(schema).for_each(|parent| children.entry(parent).or_default().push(reference));
    }
    let is_base = |schema: &Value| {
        !schema["discriminator"].is_null() && UNIONS.iter().all(|union| schema[union].is_null())
    };
    let mut merged = None;
    for (reference, base) in schemas.iter().filter(|(_, schema)| is_base(schema)) {
        let subtypes = descendants(reference, base, &children);
        if subtypes.is_empty() {
            continue;
        }
        let merged = merged.get_or_insert_with(|| document.clone());
        // A subtype must inherit from the original base, or it would get its siblings' members too.
        let original = format!("{reference}/allOf/0");
        for child in children.get(reference.as_str()).into_iter().flatten() {
            let pointers = [format!("{}/allOf", &child[1..]), format!("{}/allOf/0/allOf", &child[1..])];
            for pointer in pointers {
                let parts = merged.pointer_mut(&pointer).and_then(Value::as_array_mut).into_iter().flatten();
                parts
                    .filter(|part| part["$ref"] == *reference)
                    .for_each(|part| part["$ref"] = original.as_str().into());
            }
        }
        let members = members_of(document, base, &subtypes);
        if let Some(schema) = merged.pointer_mut(&reference[1..]) {
            *schema = json!({ "allOf": [schema.take(), { "properties": members }] });
        }
    }
    merged
}

fn parents(schema: &Value) -> impl Iterator<Item = &str> {
    items(&schema["allOf"]).iter().filter_map(|part| part["$ref"].as_str())
}

fn descendants<'a>(
    reference: &'a str,
    base: &'a Value,
    children: &HashMap<&str, Vec<&'a str>>,
) -> Vec<&'a str> {
    let mapped = base["discriminator"]["mapping"].as_object().into_iter().flat_map(Object::values);
    let mut found = IndexSet::<_>::from_iter(
        [reference]
            .into_iter()
            .chain(mapped.filter_map(Value::as_str).filter(|target| target.starts_with('#'))),
    );
    let mut next = 0;
    while let Some(parent) = found.get_index(next) {
        found.extend(children.get(parent).into_iter().flatten());
        next += 1;
    }
    found.into_iter().skip(1).collect()
}

/// A schema's members, including inherited ones.
fn members<'a>(document: &'a Value, schema: &'a Value) -> Vec<(&'a String, &'a Value)> {
    let mut pending = vec![schema];
    let mut seen = IndexSet::new();
    let mut found = Vec::new();
    while let Some(schema) = pending.pop() {
        found.extend(schema["properties"].as_object().into_iter().flatten());
        pending.extend(items(&schema["allOf"]));
        pending.extend(
            schema["$ref"]
                .as_str()
                .filter(|target| seen.insert(*target))
                .and_then(|target| resolve(document, target)),
        );
    }
    found
}

/// The subtypes' own members, and the discriminator with the values that choose them.
fn members_of(document: &Value, base: &Value, subtypes: &[&str]) -> Object {
    let discriminator = &base["discriminator"];
    let key = discriminator["propertyName"].as_str().or(discriminator.as_str()).unwrap_or_default();
    let value_of = |subtype: &str| {
        let name = subtype.rsplit('/').next().unwrap_or_default();
        let mut mapping = discriminator["mapping"].as_object().into_iter().flatten();
        mapping
            .find(|(_, target)| *target == subtype || *target == name)
            .map_or(name, |(value, _)| value)
            .to_owned()
    };
    let inherited = HashMap::<_, _>::from_iter(members(document, base));
    let mut variants = indexmap::IndexMap::<&String, (Vec<&Value>, Vec<String>)>::new();
    for subtype in subtypes {
        let own = resolve(document, subtype).map(|schema| members(document, schema)).unwrap_or_default();
        for (name, member) in
            own.into_iter().filter(|(name, _)| *name != key && !inherited.contains_key(name))
        {
            let (schemas, values) = variants.entry(name).or_default();
            schemas.extend((!schemas.contains(&member)).then_some(member));
            values.push(value_of(subtype));
        }
    }
    let described = |schema: Value, note: String| {
        let description = format!("{note} {}", schema["description"].as_str().unwrap_or_default());
        json!({ "allOf": [schema, { "description": description.trim() }] })
    };
    let listed = |values: &[String]| values[..values.len().min(MAX_NAMED)].join(", ");
    let mut members = Object::from_iter(variants.into_iter().map(|(name, (schemas, values))| {
        let schema = if let [only] = schemas[..] { only.clone() } else { json!({ "anyOf": schemas }) };
        (name.clone(), described(schema, format!("Only where {key} is {}.", listed(&values))))
    }));
    let declared =
        inherited.get(&key.to_owned()).map_or(json!({ "type": "string" }), |schema| (*schema).clone());
    let values = Vec::from_iter(subtypes.iter().map(|subtype| value_of(subtype)));
    members
        .insert(key.into(), described(declared, format!("Chooses a subtype, such as {}.", listed(&values))));
    members
}
