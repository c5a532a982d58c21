//! Inlines a schema's references, which model providers do not support. The result may accept more than the
//! original.

use percent_encoding::percent_decode_str;
use serde_json::{Map, Value, json};

pub type Object = Map<String, Value>;

pub const UNIONS: [&str; 2] = ["anyOf", "oneOf"];

/// Without a limit, inlining could grow a schema exponentially.
const MAX_INLINED: usize = 200;
const MAX_NESTED_REFERENCES: usize = 12;

/// An object schema with no reference, no combination at its root, and `items` on every array.
pub fn object(schema: &Object) -> Value {
    let root = Value::Object(schema.clone());
    let mut schema = Inliner::new(&root).inline(&root);
    let parts = UNIONS.iter().filter_map(|union| schema.shift_remove(*union)).collect::<Vec<_>>();
    let mut properties = schema.get("properties").and_then(Value::as_object).cloned().unwrap_or_default();
    for (name, member) in
        parts.iter().flat_map(items).filter_map(|part| part["properties"].as_object()).flatten()
    {
        let known = properties.entry(name).or_insert_with(|| member.clone());
        if known != member {
            *known = json!({ "anyOf": [known, member] });
        }
    }
    schema.retain(|keyword, _| !["enum", "const", "not"].contains(&keyword.as_str()));
    schema.insert("properties".into(), properties.into());
    schema.into()
}

pub struct Inliner<'a> {
    root: &'a Value,
    /// The references that are being inlined. Meeting one again is recursion.
    open: Vec<&'a str>,
    left: usize,
    unresolved: Option<&'a str>,
}

impl<'a> Inliner<'a> {
    pub fn new(root: &'a Value) -> Self {
        Self { root, open: vec!["#"], left: MAX_INLINED, unresolved: None }
    }

    /// A reference that could not be resolved. It was replaced with a schema that accepts anything.
    pub fn unresolved(&self) -> Option<&'a str> {
        self.unresolved
    }

    pub fn inline(&mut self, schema: &'a Value) -> Object {
        let mut inlined = schema["$ref"].as_str().map(|target| self.follow(target)).unwrap_or_default();
        for (keyword, value) in schema.as_object().into_iter().flatten() {
            let value = match keyword.as_str() {
                "properties" => {
                    let members = value.as_object().into_iter().flatten();
                    members.map(|(name, member)| (name.clone(), Value::from(self.inline(member)))).collect()
                }
                "anyOf" | "oneOf" | "prefixItems" => {
                    items(value).iter().map(|part| Value::from(self.inline(part))).collect()
                }
                "items" | "additionalProperties" if value.is_object() => self.inline(value).into(),
                // These keywords are merged below, or are not needed to guide a model.
                other
                    if other.starts_with('$')
                        || ["allOf", "definitions"].contains(&other)
                        || refers(value) =>
                {
                    continue;
                }
                _ => value.clone(),
            };
            merge(&mut inlined, keyword, value);
        }
        for part in items(&schema["allOf"]) {
            self.inline(part).into_iter().for_each(|(keyword, value)| merge(&mut inlined, &keyword, value));
        }
        if types(&inlined).contains(&"array") && !inlined.get("items").is_some_and(Value::is_object) {
            inlined.insert("items".into(), json!({}));
        }
        inlined
    }

    fn follow(&mut self, reference: &'a str) -> Object {
        let Some(target) = resolve(self.root, reference) else {
            self.unresolved = Some(reference);
            return Object::new();
        };
        if self.open.contains(&reference) || self.open.len() > MAX_NESTED_REFERENCES || self.left == 0 {
            return Object::from_iter(
                target.get("type").filter(|kind| *kind != "array").map(|kind| ("type".into(), kind.clone())),
            );
        }
        self.left -= 1;
        self.open.push(reference);
        let inlined = self.inline(target);
        self.open.pop();
        inlined
    }
}

fn refers(value: &Value) -> bool {
    value["$ref"].is_string()
        || value.as_object().into_iter().flat_map(Map::values).chain(items(value)).any(refers)
}

fn merge(schema: &mut Object, keyword: &str, value: Value) {
    match (keyword, schema.get_mut(keyword), value) {
        ("properties", Some(Value::Object(known)), Value::Object(more)) => known.extend(more),
        ("required", Some(Value::Array(known)), Value::Array(more)) => {
            known.retain(|name| !more.contains(name));
            known.extend(more);
        }
        (_, _, value) => _ = schema.insert(keyword.into(), value),
    }
}

pub fn types(schema: &Object) -> Vec<&str> {
    let named = schema.get("type").into_iter().flat_map(|kind| items(kind).iter().chain([kind]));
    named.filter_map(Value::as_str).collect()
}

/// What a reference within this document points at. No other document is ever read.
pub fn resolve<'a>(root: &'a Value, reference: &str) -> Option<&'a Value> {
    root.pointer(&percent_decode_str(reference.strip_prefix('#')?).decode_utf8().ok()?)
}

/// The items of an array, or an empty slice for any other value.
pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}
