//! Facts about a caller beyond their tenant and roles, such as their teams or their region.

use std::{collections::BTreeMap, str::FromStr};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{json_size, text::quoted};

/// They are stored with every run.
const MAX_BYTES: usize = 8192;
const MAX_VALUES: usize = 500;
const MAX_NAME_BYTES: usize = 64;

/// Named values that row access and rules can test. Each is a text or a list of texts.
///
/// They are read from a JSON object. A number or a boolean becomes its text, and a null is left out.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "Map<String, Value>")]
pub struct Attributes(BTreeMap<String, Attribute>);

#[derive(Debug, Clone, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(untagged)]
enum Attribute {
    One(String),
    List(Vec<String>),
}

/// Attributes that are malformed or too large.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct InvalidAttributes(String);

impl Attributes {
    /// The attribute's one value, or all of its list.
    pub fn get(&self, name: &str) -> Option<&[String]> {
        self.0.get(name).map(|attribute| match attribute {
            Attribute::One(value) => std::slice::from_ref(value),
            Attribute::List(values) => values,
        })
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// These attributes, with `others` added in place of any that have the same name.
    pub fn overridden_by(mut self, others: &Self) -> Self {
        self.0.extend(others.0.clone());
        self
    }
}

/// Whether a placeholder and a rule can both spell this name.
pub fn is_attribute_name(name: &str) -> bool {
    name.len() <= MAX_NAME_BYTES
        && name.starts_with(|first: char| !first.is_ascii_digit())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

impl TryFrom<Map<String, Value>> for Attributes {
    type Error = InvalidAttributes;

    fn try_from(given: Map<String, Value>) -> Result<Self, InvalidAttributes> {
        if json_size(&given) > MAX_BYTES {
            return Err(InvalidAttributes(format!("attributes take at most {MAX_BYTES} bytes in all")));
        }
        let attribute = |(name, value): (String, Value)| {
            let invalid = |why: &str| InvalidAttributes(format!("the attribute {} {why}", quoted(&name)));
            let attribute = match &value {
                _ if !is_attribute_name(&name) => {
                    return Err(invalid("needs a name of letters, digits and `_`"));
                }
                Value::Array(items) if items.len() > MAX_VALUES => {
                    return Err(invalid(&format!("has more than {MAX_VALUES} values")));
                }
                Value::Array(items) => items.iter().map(text).collect::<Option<_>>().map(Attribute::List),
                single => text(single).map(Attribute::One),
            };
            let wanted = "must be a string, number or boolean, or a list of those";
            Ok((name.clone(), attribute.ok_or_else(|| invalid(wanted))?))
        };
        given
            .into_iter()
            .filter(|(_, value)| !value.is_null())
            .map(attribute)
            .collect::<Result<_, _>>()
            .map(Self)
    }
}

impl FromStr for Attributes {
    type Err = InvalidAttributes;

    fn from_str(json: &str) -> Result<Self, InvalidAttributes> {
        let object = serde_json::from_str::<Map<_, _>>(json);
        object
            .map_err(|error| InvalidAttributes(format!("attributes are a JSON object: {error}")))?
            .try_into()
    }
}

fn text(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => (!text.contains(char::is_control)).then(|| text.clone()),
        // A longer number has lost digits, and could be someone else's id.
        Value::Number(number) if number.is_f64() && number.as_f64()?.abs() >= 1e15 => None,
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        Value::Null | Value::Array(_) | Value::Object(_) => None,
    }
}
