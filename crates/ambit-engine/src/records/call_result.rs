//! A tool's result, serialized once for the size check, the journal and the response.

use std::ops::Deref;

use serde::{Serialize, Serializer};
use serde_json::{
    Value,
    value::{RawValue, to_raw_value},
};

#[derive(Debug, Clone, Default)]
pub struct CallResult {
    value: Value,
    json: Box<RawValue>,
}

impl CallResult {
    pub fn json(&self) -> &RawValue {
        &self.json
    }

    pub fn into_value(self) -> Value {
        self.value
    }

    pub(crate) fn is_absent(&self) -> bool {
        self.value.is_null()
    }
}

impl From<Value> for CallResult {
    fn from(value: Value) -> Self {
        // Serializing a `Value` cannot fail.
        Self { json: to_raw_value(&value).unwrap_or_default(), value }
    }
}

impl Deref for CallResult {
    type Target = Value;

    fn deref(&self) -> &Value {
        &self.value
    }
}

impl Serialize for CallResult {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.json.serialize(serializer)
    }
}
