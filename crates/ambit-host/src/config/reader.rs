//! A tree of values → settings. Serde stops at the first mistake, so the tree is read again without it.

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use ambit_core::{
    Key, KeyPath, Problem,
    spelling::{hint, nearest},
    text::quoted,
};
use serde::{
    Deserializer,
    de::{
        self, DeserializeOwned, DeserializeSeed, Expected, IntoDeserializer, MapAccess, SeqAccess,
        Unexpected, Visitor,
    },
    forward_to_deserialize_any,
};
use serde_json::{Map, Value};

use super::interpolate::interpolate;

const MAX_MISTAKES: usize = 100;

/// What was wrong with a tree, and what was left out of the settings for that.
#[derive(Default)]
pub(super) struct Reading {
    problems: BTreeMap<KeyPath, Problem>,
    skipped: BTreeSet<KeyPath>,
}

impl Reading {
    pub(super) fn of<T: DeserializeOwned + Default>(tree: &Value) -> (T, Self) {
        let reading = RefCell::new(Self::default());
        for _ in 0..MAX_MISTAKES {
            match T::deserialize(Node { value: tree, at: KeyPath::default(), reading: &reading }) {
                Ok(settings) => return (settings, reading.into_inner()),
                Err(mistake) => reading.borrow_mut().skip(mistake),
            }
        }
        let mut reading = reading.into_inner();
        reading.note_the_rest();
        (T::default(), reading)
    }

    pub(super) fn problems(&self) -> impl Iterator<Item = &Problem> {
        self.problems.values()
    }

    fn note(&mut self, problem: Problem) {
        self.problems.entry(problem.at.clone()).or_insert(problem);
    }

    fn note_the_rest(&mut self) {
        self.note(KeyPath::default().error(format!("reading stopped after {MAX_MISTAKES} mistakes")));
    }

    fn skip(&mut self, Mistake { at, message, missing }: Mistake) {
        let at = at.unwrap_or_default();
        let was_skipped = |key: &KeyPath| self.skipped.contains(key);
        if !missing.is_some_and(|name| was_skipped(&at.join(name)) || self.has_misspelt(&at, name)) {
            self.note(at.error(message));
        }
        self.skipped.insert(at);
    }

    fn has_misspelt(&self, table: &KeyPath, name: &str) -> bool {
        self.skipped.iter().any(|key| {
            key.parent().as_ref() == Some(table)
                && matches!(key.keys().last(), Some(Key::Name(typed)) if !nearest(typed, [name]).is_empty())
        })
    }

    /// A problem that was found in the settings, at its place in the file. `None` if it may only
    /// follow from something that was left out.
    pub(super) fn in_original(&self, problem: Problem) -> Option<Problem> {
        let mut at = KeyPath::default();
        for key in problem.at.keys() {
            at = match key {
                Key::Name(name) => at.join(name.as_str()),
                Key::Index(index) => {
                    (0..).map(|n| at.join(n)).filter(|item| !self.skipped.contains(item)).nth(*index)?
                }
            };
        }
        let follows = |skipped: &KeyPath| *skipped == at || skipped.parent().as_ref() == Some(&at);
        (!self.skipped.iter().any(follows)).then_some(Problem { at, ..problem })
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
struct Mistake {
    at: Option<KeyPath>,
    message: String,
    /// The key that a table lacks.
    missing: Option<&'static str>,
}

/// None of these repeats a value of the wrong type, which could be a secret.
impl de::Error for Mistake {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self { at: None, message: message.to_string(), missing: None }
    }

    fn invalid_type(_: Unexpected<'_>, expected: &dyn Expected) -> Self {
        let expected = expected.to_string();
        Self::custom(match expected.as_str() {
            "a sequence" => "write a list, in square brackets".into(),
            "a boolean" => "write `true` or `false`, without quotes".into(),
            "a string" => "write a string, in quotes".into(),
            table if table == "a map" || table.starts_with("struct ") => "write a table".into(),
            number if number.contains("nonzero") => "write a whole number above zero".into(),
            "u8" => "write a whole number from 0 to 255".into(),
            "u16" | "u32" | "u64" | "usize" => "write a whole number, zero or more".into(),
            other => format!("write {other}"),
        })
    }

    fn invalid_value(unexpected: Unexpected<'_>, expected: &dyn Expected) -> Self {
        Self::invalid_type(unexpected, expected)
    }

    fn unknown_variant(typed: &str, known: &'static [&'static str]) -> Self {
        Self::custom(format!("{} is not a choice here.{}", quoted(typed), hint(typed, known.iter().copied())))
    }

    fn missing_field(name: &'static str) -> Self {
        Self { missing: Some(name), ..Self::custom(format!("`{name}` is missing")) }
    }
}

struct Node<'a> {
    value: &'a Value,
    at: KeyPath,
    reading: &'a RefCell<Reading>,
}

impl<'a> Node<'a> {
    fn child(&self, key: impl Into<Key>, value: &'a Value) -> Option<Self> {
        let at = self.at.join(key);
        (!self.reading.borrow().skipped.contains(&at)).then_some(Self { value, at, reading: self.reading })
    }

    /// A mistake belongs to the innermost value that was being read.
    fn read<'de, T: DeserializeSeed<'de>>(self, seed: T) -> Result<T::Value, Mistake> {
        let at = self.at.clone();
        seed.deserialize(self).map_err(|mistake| Mistake { at: mistake.at.or(Some(at)), ..mistake })
    }

    /// An unknown key is read as the one that was likely meant, so that it makes no other mistakes appear.
    fn meant(&self, typed: &'a str, members: &Map<String, Value>, known: &[&'static str]) -> Option<&'a str> {
        if known.contains(&typed) {
            return Some(typed);
        }
        if self.reading.borrow().problems.len() >= MAX_MISTAKES {
            self.reading.borrow_mut().note_the_rest();
            return None;
        }
        let message = format!("unknown key {}.{}", quoted(typed), hint(typed, known.iter().copied()));
        self.reading.borrow_mut().note(self.at.join(typed).error(message));
        let likely = |typed| nearest(typed, known.iter().copied()).first().copied();
        let is_first_for = |name: &&str| {
            members.keys().find(|key| likely(key) == Some(name)).is_some_and(|first| first == typed)
        };
        likely(typed).filter(|name| !members.contains_key(*name)).filter(is_first_for)
    }
}

struct Items<I>(I);

impl<'de, 'a, I: Iterator<Item = Node<'a>>> SeqAccess<'de> for Items<I> {
    type Error = Mistake;

    fn next_element_seed<T: DeserializeSeed<'de>>(&mut self, seed: T) -> Result<Option<T::Value>, Mistake> {
        self.0.next().map(|item| item.read(seed)).transpose()
    }
}

/// The members to come, and the value of the one whose name has been read.
struct Members<'a, I>(I, Option<Node<'a>>);

impl<'de, 'a, I: Iterator<Item = (&'a str, Node<'a>)>> MapAccess<'de> for Members<'a, I> {
    type Error = Mistake;

    fn next_key_seed<K: DeserializeSeed<'de>>(&mut self, seed: K) -> Result<Option<K::Value>, Mistake> {
        let Some((name, value)) = self.0.next() else { return Ok(None) };
        self.1 = Some(value);
        seed.deserialize(name.into_deserializer()).map(Some)
    }

    fn next_value_seed<T: DeserializeSeed<'de>>(&mut self, seed: T) -> Result<T::Value, Mistake> {
        self.1.take().ok_or_else(|| de::Error::custom("a value was read before its key"))?.read(seed)
    }
}

impl<'de> Deserializer<'de> for Node<'_> {
    type Error = Mistake;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mistake> {
        match self.value {
            Value::Null => visitor.visit_unit(),
            Value::Bool(flag) => visitor.visit_bool(*flag),
            Value::Number(number) => match number.as_i64() {
                Some(integer) => visitor.visit_i64(integer),
                None => visitor.visit_f64(number.as_f64().unwrap_or_default()),
            },
            Value::String(text) => {
                interpolate(text).map_err(de::Error::custom).and_then(|text| visitor.visit_string(text))
            }
            Value::Array(items) => {
                let items = items.iter().enumerate().filter_map(|(index, item)| self.child(index, item));
                visitor.visit_seq(Items(items))
            }
            Value::Object(members) => {
                let members =
                    members.iter().filter_map(|(name, value)| Some((&**name, self.child(&**name, value)?)));
                visitor.visit_map(Members(members, None))
            }
        }
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        known: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Mistake> {
        let Value::Object(members) = self.value else { return Err(de::Error::custom("write a table")) };
        let meant = members.iter().filter_map(|(name, value)| {
            let child = self.child(name.as_str(), value)?;
            Some((self.meant(name, members, known)?, child))
        });
        visitor.visit_map(Members(meant, None))
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Mistake> {
        visitor.visit_enum(<String as de::Deserialize>::deserialize(self)?.into_deserializer())
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mistake> {
        visitor.visit_some(self)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, Mistake> {
        visitor.visit_newtype_struct(self)
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf unit unit_struct
        seq tuple tuple_struct map identifier ignored_any
    }
}
