//! JSON that may be large, such as a result or a preview. It is serialized once, and parsed only if it is read.

use std::{ops::Deref, sync::OnceLock};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de::DeserializeOwned};
use serde_json::{
    Value,
    value::{RawValue, to_raw_value},
};

/// It reads as `T`'s default if its JSON is not a `T`.
#[derive(Debug, Clone, Default)]
pub struct LazyJson<T = Value> {
    json: Box<RawValue>,
    value: OnceLock<T>,
}

impl LazyJson {
    /// Null if it has no JSON form, as for a map whose keys are not strings.
    pub fn of(value: &impl Serialize) -> Self {
        Self { json: to_raw_value(value).unwrap_or_default(), value: OnceLock::new() }
    }

    pub fn is_null(&self) -> bool {
        self.json.get() == RawValue::NULL.get()
    }
}

impl<T: DeserializeOwned + Default> LazyJson<T> {
    pub fn json(&self) -> &RawValue {
        &self.json
    }

    pub fn into_value(mut self) -> T {
        self.value.take().unwrap_or_else(|| self.parse())
    }

    pub(crate) fn edit<R>(&mut self, edit: impl FnOnce(&mut T) -> R) -> R
    where
        T: Serialize,
    {
        let mut value = std::mem::take(self).into_value();
        let returned = edit(&mut value);
        *self = value.into();
        returned
    }

    fn parse(&self) -> T {
        serde_json::from_str(self.json.get()).unwrap_or_default()
    }
}

impl<T: Serialize> From<T> for LazyJson<T> {
    fn from(value: T) -> Self {
        Self { json: LazyJson::of(&value).json, value: value.into() }
    }
}

impl<T: DeserializeOwned + Default> Deref for LazyJson<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.value.get_or_init(|| self.parse())
    }
}

impl<T> Serialize for LazyJson<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.json.serialize(serializer)
    }
}

impl<'de, T> Deserialize<'de> for LazyJson<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self { json: Deserialize::deserialize(deserializer)?, value: OnceLock::new() })
    }
}
