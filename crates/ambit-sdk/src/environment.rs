//! Deserializes a capability's settings from environment variables. No error repeats a value, which could be a secret.

use std::{collections::BTreeMap, fmt};

use serde::{
    Deserializer,
    de::{
        self, DeserializeOwned, DeserializeSeed, IntoDeserializer, MapAccess, Visitor, value::SeqDeserializer,
    },
    forward_to_deserialize_any,
};

pub(crate) type Environment = BTreeMap<String, String>;

/// Reports every invalid variable. Serde stops at the first error, so it runs again with a placeholder for each
/// variable that has failed.
pub(crate) fn settings<T: DeserializeOwned>(
    environment: &Environment,
    prefix: &str,
) -> Result<T, Vec<String>> {
    let mut invalid = BTreeMap::new();
    loop {
        match T::deserialize(Variables { environment, prefix, invalid: &invalid }) {
            Ok(settings) if invalid.is_empty() => return Ok(settings),
            Err(SettingError { field: Some(field), wanted }) if !invalid.contains_key(field) => {
                _ = invalid.insert(field, wanted)
            }
            Err(SettingError { field: None, wanted }) if invalid.is_empty() => {
                return Err(vec![format!("its settings {wanted}")]);
            }
            _ => {
                let describe =
                    |(field, wanted): (&str, String)| format!("`{}` {wanted}", name(prefix, field));
                return Err(invalid.into_iter().map(describe).collect());
            }
        }
    }
}

fn name(prefix: &str, field: &str) -> String {
    format!("{prefix}_{field}").to_ascii_uppercase().replace('-', "_")
}

#[derive(Debug)]
struct SettingError {
    field: Option<&'static str>,
    wanted: String,
}

impl SettingError {
    fn new(wanted: impl Into<String>) -> Self {
        Self { field: None, wanted: wanted.into() }
    }
}

impl fmt::Display for SettingError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.wanted)
    }
}

impl std::error::Error for SettingError {}

impl de::Error for SettingError {
    fn custom<T: fmt::Display>(_: T) -> Self {
        Self::new("is not valid")
    }

    fn invalid_value(_: de::Unexpected<'_>, expected: &dyn de::Expected) -> Self {
        Self::new(format!("must be {expected}"))
    }

    fn unknown_variant(_: &str, choices: &'static [&'static str]) -> Self {
        Self::new(format!("must be one of {}", ambit_core::text::quoted_list(choices)))
    }

    fn missing_field(field: &'static str) -> Self {
        Self { field: Some(field), wanted: "is not set".into() }
    }
}

struct Variables<'a> {
    environment: &'a Environment,
    prefix: &'a str,
    invalid: &'a BTreeMap<&'static str, String>,
}

impl<'de> Deserializer<'de> for Variables<'_> {
    type Error = SettingError;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, SettingError> {
        visitor.visit_unit().map_err(|_: SettingError| {
            SettingError::new("must be a struct of named fields, none of them flattened")
        })
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, SettingError> {
        let set = fields.iter().filter_map(|field| {
            let text = self
                .environment
                .get(&name(self.prefix, field))
                .map(|text| text.trim())
                .filter(|text| !text.is_empty());
            Some((*field, Text(if self.invalid.contains_key(field) { None } else { Some(text?) })))
        });
        visitor.visit_map(Fields(set.collect()))
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit unit_struct
        newtype_struct seq tuple tuple_struct map enum identifier ignored_any
    }
}

struct Fields<'a>(Vec<(&'static str, Text<'a>)>);

impl<'de> MapAccess<'de> for Fields<'_> {
    type Error = SettingError;

    fn next_key_seed<K: DeserializeSeed<'de>>(&mut self, seed: K) -> Result<Option<K::Value>, SettingError> {
        self.0.last().map(|(field, _)| seed.deserialize(field.into_deserializer())).transpose()
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, SettingError> {
        let (field, text) = self.0.pop().ok_or_else(|| SettingError::new("were read out of order"))?;
        seed.deserialize(text).map_err(|error| SettingError { field: Some(field), ..error })
    }
}

/// A variable's value, or `None` for a placeholder.
struct Text<'a>(Option<&'a str>);

impl Text<'_> {
    fn parsed<T: std::str::FromStr>(&self, placeholder: T, wanted: &str) -> Result<T, SettingError> {
        self.0.map_or(Ok(placeholder), |text| {
            text.parse().map_err(|_| SettingError::new(format!("must be {wanted}")))
        })
    }
}

impl<'de> IntoDeserializer<'de, SettingError> for Text<'_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

macro_rules! parse_as {
    ($visit:ident($placeholder:expr, $wanted:literal): $($method:ident)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, SettingError> {
            visitor.$visit(self.parsed($placeholder, $wanted)?)
        }
    )*};
}

impl<'de> Deserializer<'de> for Text<'_> {
    type Error = SettingError;

    parse_as!(visit_bool(false, "`true` or `false`"): deserialize_bool);
    parse_as!(visit_i64(1, "a whole number"): deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64);
    parse_as!(visit_u64(1, "a whole number, zero or more"): deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64);
    parse_as!(visit_f64(1.0, "a number"): deserialize_f32 deserialize_f64);

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, SettingError> {
        visitor.visit_str(self.0.unwrap_or_default())
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, SettingError> {
        if self.0.is_some() { visitor.visit_some(self) } else { visitor.visit_none() }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, SettingError> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, SettingError> {
        let items = self.0.unwrap_or_default().split(',').map(str::trim).filter(|item| !item.is_empty());
        visitor.visit_seq(SeqDeserializer::new(items.map(|item| Text(Some(item)))))
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        choices: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, SettingError> {
        visitor.visit_enum(self.0.or(choices.first().copied()).unwrap_or_default().into_deserializer())
    }

    forward_to_deserialize_any! {
        char str string bytes byte_buf unit unit_struct tuple tuple_struct map struct identifier ignored_any
    }
}
