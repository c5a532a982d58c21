//! Compiled JSON Schemas, which coerce and validate arguments and results.

mod aliases;
mod coerce;
pub mod portable;
mod size;

use std::sync::Arc;

use jsonschema::{ValidationError, Validator, error::ValidationErrorKind};
use serde_json::{Map, Value};
pub use size::{MAX_ARGUMENT_BYTES, MAX_ARGUMENT_DEPTH, check_argument_size};

use crate::{error::Error, long_numbers, spelling::hint, text::quoted};

const MAX_REPORTED_VIOLATIONS: usize = 5;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum InvalidSchema {
    #[error("it must have \"type\": \"object\" at its root")]
    NotAnObject,
    #[error("{0}")]
    Malformed(String),
}

/// A valid schema for a JSON object.
#[derive(Debug)]
pub struct Schema {
    document: Value,
    members: Arc<Map<String, Value>>,
    validator: Validator,
}

impl Schema {
    pub fn compile(document: &Value) -> Result<Self, InvalidSchema> {
        let members = document.as_object().filter(|_| document["type"] == "object");
        let members = Arc::new(members.ok_or(InvalidSchema::NotAnObject)?.clone());
        let validator = jsonschema::options()
            .offline()
            .build(document)
            .map_err(|error| InvalidSchema::Malformed(error.to_string()))?;
        Ok(Self { document: document.clone(), members, validator })
    }

    pub fn as_object(&self) -> &Arc<Map<String, Value>> {
        &self.members
    }

    /// The schema with argument names that every provider accepts. [`Self::admit`] takes both the alias and the real
    /// name.
    pub fn with_aliases(&self) -> Arc<Map<String, Value>> {
        let mut aliased = (*self.members).clone();
        aliases::apply(&mut aliased);
        if aliased == *self.members { self.members.clone() } else { aliased.into() }
    }

    /// Coerces arguments to the schema's types, and validates them.
    pub fn admit(&self, arguments: Value) -> Result<Value, Error> {
        self.admit_with(arguments, long_numbers::unmark)
    }

    /// For a tool that reads [marked](long_numbers::mark) numbers itself.
    pub fn admit_long_numbers(&self, arguments: Value) -> Result<Value, Error> {
        self.admit_with(arguments, |_| Ok(()))
    }

    fn admit_with(
        &self,
        mut arguments: Value,
        numbers: fn(&mut Value) -> Result<(), Error>,
    ) -> Result<Value, Error> {
        check_argument_size(&arguments)?;
        coerce::arguments(&mut arguments, &self.document)?;
        // Check again, because coercion may have parsed a string into nested JSON.
        size::check_depth(&arguments)?;
        numbers(&mut arguments)?;
        self.check(&arguments).map_err(Error::invalid_arguments)?;
        Ok(arguments)
    }

    /// On a mismatch, says where and how, without repeating the value.
    pub fn check(&self, value: &Value) -> Result<(), String> {
        if self.validator.is_valid(value) {
            return Ok(());
        }
        let violations = self.validator.iter_errors(value).take(MAX_REPORTED_VIOLATIONS);
        Err(violations.map(|violation| self.describe(&violation)).collect::<Vec<_>>().join(" "))
    }

    fn describe(&self, violation: &ValidationError<'_>) -> String {
        let path = violation.instance_path().as_str();
        let member = |name: &str| quoted(&dotted(&format!("{path}/{name}")));
        let subject = if path.is_empty() { "The value".to_owned() } else { quoted(&dotted(path)) };
        match violation.kind() {
            ValidationErrorKind::Required { property } => {
                format!("{} is required.", member(property.as_str().unwrap_or_default()))
            }
            ValidationErrorKind::AdditionalProperties { unexpected } => {
                let typed = unexpected.first().map_or("", String::as_str);
                format!(
                    "{} is not expected.{}",
                    member(typed),
                    hint(typed, self.properties_beside(violation))
                )
            }
            ValidationErrorKind::Enum { options } => format!("{subject} must be one of {options}."),
            ValidationErrorKind::Type { .. } if let Some(shape) = shape(self.schema_of(violation)) => {
                format!("{subject} must look like {shape}.")
            }
            _ => format!("{}.", violation.masked_with(subject)),
        }
    }

    fn schema_of(&self, violation: &ValidationError<'_>) -> &Value {
        let parent = violation.schema_path().as_str().rsplit_once('/').map_or("", |(parent, _)| parent);
        self.document.pointer(parent).unwrap_or(&Value::Null)
    }

    fn properties_beside(&self, violation: &ValidationError<'_>) -> impl Iterator<Item = &str> {
        self.schema_of(violation)["properties"]
            .as_object()
            .into_iter()
            .flat_map(Map::keys)
            .map(String::as_str)
    }
}

/// A short description of an object or a list of objects, such as `[{field, direction?}]`.
fn shape(schema: &Value) -> Option<String> {
    if schema["type"] == "array" {
        return shape(&schema["items"]).map(|item| format!("[{item}]"));
    }
    let is_required = |name: &str| {
        schema["required"].as_array().is_some_and(|names| names.iter().any(|other| other == name))
    };
    let members = schema["properties"]
        .as_object()?
        .keys()
        .map(|name| format!("{name}{}", if is_required(name) { "" } else { "?" }));
    Some(format!("{{{}}}", members.collect::<Vec<_>>().join(", ")))
}

/// `/where/0/op` as `where[0].op`.
fn dotted(pointer: &str) -> String {
    let steps = pointer.split('/').skip(1).map(|step| match step.parse::<usize>() {
        Ok(index) => format!("[{index}]"),
        Err(_) => format!(".{step}"),
    });
    steps.collect::<String>().trim_start_matches('.').to_owned()
}
