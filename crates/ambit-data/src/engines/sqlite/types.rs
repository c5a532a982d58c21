//! Maps declared types to Ambit's. SQLite accepts any words as a type, so this follows common usage.

use crate::{
    schema::{Column, Storage},
    value::Kind,
};

/// The first entry with a word that the declared type contains decides.
const KINDS: &[(Kind, &[&str])] = &[
    (Kind::Boolean, &["BOOL"]),
    (Kind::Timestamp, &["DATETIME", "TIMESTAMP"]),
    (Kind::Any, &["POINT", "INTERVAL", "RANGE"]),
    (Kind::Date, &["DATE"]),
    (Kind::Json, &["JSON"]),
    (Kind::Integer, &["INT", "SERIAL"]),
    (Kind::Decimal, &["NUMERIC", "NUMBER", "DEC", "MONEY"]),
    (Kind::Text, &["CHAR", "CLOB", "TEXT", "STRING", "UUID", "GUID", "ENUM", "TIME"]),
    (Kind::Bytes, &["BLOB", "BINARY", "BYTEA"]),
    (Kind::Float, &["REAL", "FLOA", "DOUB"]),
];

pub(super) fn column(name: String, declared: &str, nullable: bool, is_strict: bool) -> Column {
    let declared = declared.to_ascii_uppercase();
    let has = |parts: &[&str]| parts.iter().any(|part| declared.contains(part));
    let kind = KINDS.iter().find(|(_, parts)| has(parts)).map_or(Kind::Any, |(kind, _)| *kind);
    // These are SQLite's own rules for a column's affinity, in their order.
    let storage = if has(&["INT"]) {
        Storage::Number
    } else if has(&["CHAR", "CLOB", "TEXT"]) {
        Storage::Text
    } else if has(&["BLOB"]) || declared.is_empty() || (is_strict && declared == "ANY") {
        Storage::Unchanged
    } else {
        Storage::Number
    };
    let may_hold_undashed_uuid = kind == Kind::Text && declared.replace(' ', "").ends_with("CHAR(32)");
    let scale = (kind == Kind::Decimal).then(|| scale(&declared)).flatten();
    Column { scale, nullable, storage, may_hold_undashed_uuid, ..Column::untyped(&name, kind) }
}

fn scale(declared: &str) -> Option<u8> {
    declared.split_once(',')?.1.split_once(')')?.0.trim().parse().ok()
}
