//! Repairs common mistakes in a model's arguments, such as a number sent as a string, where the schema allows only
//! one reading.

use serde_json::{Map, Value};

use super::{MAX_ARGUMENT_DEPTH, aliases};
use crate::{digest::MAX_SAFE_INTEGER, error::Error, long_numbers::parse_arguments};

pub(super) fn arguments(arguments: &mut Value, root: &Value) -> Result<(), Error> {
    match arguments {
        Value::Null => *arguments = Value::Object(Map::new()),
        Value::String(text) => {
            *arguments = parse_arguments(text).map_err(|error| {
                Error::invalid_arguments(format!("The arguments are not valid JSON: {error}."))
            })?;
        }
        _ => {}
    }
    if !arguments.is_object() {
        return Err(Error::invalid_arguments("The arguments must be a JSON object."));
    }
    Shape::of(root, [root]).coerce(arguments, MAX_ARGUMENT_DEPTH);
    Ok(())
}

/// All subschemas that may apply to one value, with references and combinators expanded.
struct Shape<'s> {
    root: &'s Value,
    branches: Vec<&'s Value>,
}

impl<'s> Shape<'s> {
    fn of(root: &'s Value, schemas: impl IntoIterator<Item = &'s Value>) -> Self {
        let mut shape = Self { root, branches: Vec::new() };
        schemas.into_iter().for_each(|schema| shape.open(schema));
        shape
    }

    fn open(&mut self, schema: &'s Value) {
        if self.branches.iter().any(|seen| std::ptr::eq(*seen, schema)) {
            return;
        }
        self.branches.push(schema);
        let referred =
            keyword_of(schema, "$ref").and_then(|to| self.root.pointer(to.as_str()?.strip_prefix('#')?));
        let combined = ["allOf", "anyOf", "oneOf"]
            .into_iter()
            .filter_map(|keyword| keyword_of(schema, keyword)?.as_array());
        referred.into_iter().chain(combined.flatten()).for_each(|branch| self.open(branch));
    }

    fn keyword(&self, keyword: &str) -> impl Iterator<Item = &'s Value> {
        self.branches.iter().filter_map(move |branch| keyword_of(branch, keyword))
    }

    /// The types that are named, or implied by listed values.
    fn types(&self) -> impl Iterator<Item = &'s str> {
        let named = self.keyword("type").flat_map(|types| match types {
            Value::Array(types) => types.as_slice(),
            single => std::slice::from_ref(single),
        });
        let listed = self.keyword("enum").filter_map(Value::as_array).flatten().chain(self.keyword("const"));
        named.filter_map(Value::as_str).chain(listed.map(|value| -> &str { type_of(value) }))
    }

    fn admits(&self, kind: &str) -> bool {
        self.types().next().is_none()
            || self.types().any(|named| named == kind || (named, kind) == ("number", "integer"))
    }

    fn coerce(&self, value: &mut Value, levels: usize) {
        if let Value::String(text) = value
            && !self.admits("string")
            && let Ok(parsed) = parse_arguments(text)
            && !parsed.is_null()
            && self.admits(type_of(&parsed))
        {
            *value = parsed;
        }
        match value {
            Value::Number(number) if number.is_f64() && !self.admits("number") => {
                if let Some(float) = number.as_f64().filter(|float| is_safe_integer(*float)) {
                    *value = Value::from(float as i64);
                }
            }
            Value::Array(items) if levels > 0 => {
                let shape = Self::of(self.root, self.keyword("items"));
                items.iter_mut().for_each(|item| shape.coerce(item, levels - 1));
            }
            Value::Object(members) if levels > 0 => {
                self.restore_names(members);
                members.retain(|name, member| self.coerce_member(name, member, levels - 1));
            }
            _ => {}
        }
    }

    /// Rules and tools see the real name of a member that was sent under its alias.
    fn restore_names(&self, members: &mut Map<String, Value>) {
        let declared = || self.keyword("properties").filter_map(Value::as_object);
        for (name, alias) in declared().flat_map(aliases::of) {
            if !members.contains_key(name) && !declared().any(|properties| properties.contains_key(&alias)) {
                let member = members.shift_remove(&alias);
                members.extend(member.map(|member| (name.to_owned(), member)));
            }
        }
    }

    /// Returns whether to keep the member: a null that its declared property cannot hold means "absent".
    fn coerce_member(&self, name: &str, member: &mut Value, levels: usize) -> bool {
        if member.is_boolean() || member.is_i64() {
            return true;
        }
        let declared =
            Self::of(self.root, self.keyword("properties").filter_map(|properties| properties.get(name)));
        if declared.branches.is_empty() {
            Self::of(self.root, self.keyword("additionalProperties")).coerce(member, levels);
            return true;
        }
        declared.coerce(member, levels);
        !member.is_null() || declared.admits("null")
    }
}

/// A schema has so few keywords that comparing them is quicker than hashing one.
fn keyword_of<'s>(schema: &'s Value, keyword: &str) -> Option<&'s Value> {
    schema.as_object()?.iter().find(|(name, _)| *name == keyword).map(|(_, value)| value)
}

fn is_safe_integer(float: f64) -> bool {
    float.fract() == 0.0 && float.abs() <= MAX_SAFE_INTEGER as f64
}

fn type_of(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(number) if number.as_f64().is_some_and(|float| float.fract() == 0.0) => "integer",
        Value::Number(_) => "number",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    }
}
