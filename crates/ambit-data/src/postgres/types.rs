//! What a PostgreSQL type means.

use std::collections::HashMap;

use serde::Deserialize;

use crate::{
    schema::{Column, Native, Source, Storage},
    value::Kind,
};

pub(super) type Oid = i64;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Type {
    name: String,
    /// For a domain.
    base: Option<Oid>,
    modifier: i32,
    is_required: bool,
    has_default: bool,
    element: Option<Oid>,
    labels: Option<Vec<String>>,
}

#[derive(Deserialize)]
pub(super) struct Types(HashMap<Oid, Type>);

/// A modifier counts the four bytes of a value's header too.
const HEADER: i32 = 4;

impl Types {
    /// A domain and each type under it, down to one that is no domain.
    fn chain(&self, id: Oid) -> impl Iterator<Item = &Type> {
        std::iter::successors(self.0.get(&id), |domain| self.0.get(&domain.base?))
    }

    pub(super) fn has_default(&self, id: Oid) -> bool {
        self.chain(id).any(|domain| domain.has_default)
    }

    /// The error says why it cannot be used.
    pub(super) fn column(
        &self,
        name: &str,
        id: Oid,
        modifier: i32,
        is_required: bool,
    ) -> Result<Column, String> {
        let modifier = self.chain(id).map(|domain| domain.modifier).fold(modifier, i32::max);
        let (kind, native) = self.meaning(id, modifier).ok_or_else(|| {
            format!(
                "its type, {}, is not supported; a view can cast it to text",
                self.0.get(&id).map_or("unknown", |own| &own.name)
            )
        })?;
        // Eleven bits hold the scale, which may be negative.
        let scale = (kind == Kind::Decimal && modifier >= HEADER)
            .then(|| u8::try_from((modifier - HEADER) & 0x7ff).ok())
            .flatten();
        let nullable = !is_required && !self.chain(id).any(|domain| domain.is_required);
        let storage = if kind.is_number() { Storage::Number } else { Storage::Text };
        Ok(Column {
            alias: None,
            name: name.into(),
            kind,
            scale,
            nullable,
            storage,
            source: Source::Stored,
            is_hex_uuid_wide: native == Native::Text { max_chars: Some(32) },
            native: Some(native),
        })
    }

    fn meaning(&self, id: Oid, modifier: i32) -> Option<(Kind, Native)> {
        let base = self.chain(id).last()?;
        if let Some(labels) = &base.labels {
            return Some((
                Kind::Text,
                Native::Enum { labels: labels[..].into(), is_domain: self.chain(id).count() > 1 },
            ));
        }
        if let Some(element) = base.element {
            let (kind, _) = self.meaning(element, -1).filter(|(kind, _)| *kind != Kind::Bytes)?;
            return Some((Kind::Json, Native::Array(kind)));
        }
        built_in(&base.name, modifier)
    }
}

pub(super) fn built_in(name: &str, modifier: i32) -> Option<(Kind, Native)> {
    let timestamp = |has_zone| Native::Timestamp { has_zone, places: u8::try_from(modifier).unwrap_or(6) };
    Some(match name {
        "int2" | "int4" | "int8" => (Kind::Integer, Native::Plain),
        "float4" => (Kind::Float, Native::SingleFloat),
        "float8" => (Kind::Float, Native::Plain),
        "numeric" => (Kind::Decimal, Native::Plain),
        "bool" => (Kind::Boolean, Native::Plain),
        "date" => (Kind::Date, Native::Plain),
        "bytea" => (Kind::Bytes, Native::Plain),
        "json" | "jsonb" => (Kind::Json, Native::Plain),
        "timestamp" => (Kind::Timestamp, timestamp(false)),
        "timestamptz" => (Kind::Timestamp, timestamp(true)),
        "text" | "varchar" | "bpchar" | "name" | "citext" => {
            (Kind::Text, Native::Text { max_chars: usize::try_from(modifier - HEADER).ok() })
        }
        "uuid" => (Kind::Text, Native::Uuid),
        "interval" | "time" | "timetz" | "inet" | "cidr" | "macaddr" => (Kind::Text, Native::Opaque),
        _ => return None,
    })
}

/// One that Ambit only ever reads as its text, such as `ctid`, which tells rows apart that have no primary key.
pub(super) fn as_text(name: &str, nullable: bool) -> Column {
    let (kind, storage, source) = (Kind::Text, Storage::Text, Source::Stored);
    Column {
        name: name.into(),
        alias: None,
        kind,
        scale: None,
        nullable,
        storage,
        source,
        is_hex_uuid_wide: false,
        native: Some(Native::Opaque),
    }
}
