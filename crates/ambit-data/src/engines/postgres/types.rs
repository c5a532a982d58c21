//! Maps PostgreSQL's types to Ambit's.

use std::collections::HashMap;

use serde::Deserialize;

use crate::{
    schema::{Column, NativeType, Storage},
    value::Kind,
};

pub(super) type Oid = i64;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Type {
    name: String,
    /// The type that a domain is based on.
    base: Option<Oid>,
    modifier: i32,
    is_required: bool,
    has_default: bool,
    element: Option<Oid>,
    labels: Option<Vec<String>>,
}

#[derive(Deserialize)]
pub(super) struct Types(HashMap<Oid, Type>);

/// A type modifier also counts the four bytes of a value's header.
const HEADER: i32 = 4;

impl Types {
    /// The type, and then each type that it is a domain over.
    fn chain(&self, id: Oid) -> impl Iterator<Item = &Type> {
        std::iter::successors(self.0.get(&id), |domain| self.0.get(&domain.base?))
    }

    pub(super) fn has_default(&self, id: Oid) -> bool {
        self.chain(id).any(|domain| domain.has_default)
    }

    /// The error says why the column's type cannot be used.
    pub(super) fn column(
        &self,
        name: &str,
        id: Oid,
        modifier: i32,
        is_required: bool,
    ) -> Result<Column, String> {
        let modifier = self.chain(id).map(|domain| domain.modifier).fold(modifier, i32::max);
        let (kind, native) = self.kind_of(id, modifier).ok_or_else(|| {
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
            scale,
            nullable,
            storage,
            may_hold_undashed_uuid: matches!(native, NativeType::Text { max_chars: Some(32), .. }),
            native: Some(native),
            ..Column::untyped(name, kind)
        })
    }

    fn kind_of(&self, id: Oid, modifier: i32) -> Option<(Kind, NativeType)> {
        let base = self.chain(id).last()?;
        if let Some(labels) = &base.labels {
            return Some((
                Kind::Text,
                NativeType::Enum { labels: labels[..].into(), is_domain: self.chain(id).count() > 1 },
            ));
        }
        if let Some(element) = base.element {
            let (kind, _) = self.kind_of(element, -1).filter(|(kind, _)| *kind != Kind::Bytes)?;
            return Some((Kind::Json, NativeType::Array(kind)));
        }
        built_in(&base.name, modifier)
    }
}

pub(super) fn built_in(name: &str, modifier: i32) -> Option<(Kind, NativeType)> {
    let timestamp =
        |has_zone| NativeType::Timestamp { has_zone, places: u8::try_from(modifier).unwrap_or(6) };
    Some(match name {
        "int2" | "int4" | "int8" => (Kind::Integer, NativeType::Plain),
        "float4" => (Kind::Float, NativeType::SingleFloat),
        "float8" => (Kind::Float, NativeType::Plain),
        "numeric" => (Kind::Decimal, NativeType::Plain),
        "bool" => (Kind::Boolean, NativeType::Plain),
        "date" => (Kind::Date, NativeType::Plain),
        "bytea" => (Kind::Bytes, NativeType::Plain),
        "json" | "jsonb" => (Kind::Json, NativeType::Plain),
        "timestamp" => (Kind::Timestamp, timestamp(false)),
        "timestamptz" => (Kind::Timestamp, timestamp(true)),
        "text" | "varchar" | "bpchar" | "name" | "citext" => {
            let max_chars = usize::try_from(modifier - HEADER).ok();
            (Kind::Text, NativeType::Text { max_chars, is_citext: name == "citext" })
        }
        "uuid" => (Kind::Text, NativeType::Uuid),
        "interval" | "time" | "timetz" | "inet" | "cidr" | "macaddr" => (Kind::Text, NativeType::Opaque),
        _ => return None,
    })
}

/// A column that Ambit only ever reads as text. One example is `ctid`, which identifies rows without a primary key.
pub(super) fn as_text(name: &str, nullable: bool) -> Column {
    Column {
        nullable,
        storage: Storage::Text,
        native: Some(NativeType::Opaque),
        ..Column::untyped(name, Kind::Text)
    }
}
