//! Parses YAML into a JSON value.

use std::fmt;

use serde::{
    Deserialize, Deserializer,
    de::{Error, MapAccess, SeqAccess, Visitor},
};
use serde_json::{Map, Value};

/// Follows YAML 1.2, in which `no` is a string. The budget stops aliases from expanding without limit.
pub(super) fn parse(text: &str) -> Result<Value, serde_saphyr::Error> {
    let budget = serde_saphyr::budget! { max_nodes: 6_000_000, max_events: 20_000_000, max_depth: 96 };
    let options = serde_saphyr::options! { strict_booleans: true, with_snippet: false, budget: budget };
    serde_saphyr::from_str_with_options(text, options).map(|Json(value)| value)
}

/// `Value` refuses an integer that exceeds 64 bits. This wrapper reads it as a double, as the JSON parser does.
struct Json(Value);

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(JsonVisitor).map(Self)
    }
}

struct JsonVisitor;

macro_rules! scalars {
    ($($method:ident: $given:ty as $kept:ty,)*) => {$(
        fn $method<E: Error>(self, value: $given) -> Result<Value, E> {
            Ok((value as $kept).into())
        }
    )*};
}

impl<'de> Visitor<'de> for JsonVisitor {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value that JSON can hold")
    }

    scalars! {
        visit_bool: bool as bool,
        visit_i64: i64 as i64,
        visit_u64: u64 as u64,
        visit_i128: i128 as f64,
        visit_u128: u128 as f64,
        visit_f64: f64 as f64,
        visit_str: &str as &str,
    }

    fn visit_unit<E: Error>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_none<E: Error>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut sequence: A) -> Result<Value, A::Error> {
        std::iter::from_fn(|| sequence.next_element().transpose())
            .map(|item| item.map(|Json(item)| item))
            .collect()
    }

    fn visit_map<A: MapAccess<'de>>(self, mut mapping: A) -> Result<Value, A::Error> {
        let mut members = Map::new();
        while let Some((name, Json(member))) = mapping.next_entry()? {
            members.insert(name, member);
        }
        Ok(members.into())
    }
}
