//! Maps MySQL's types to Ambit's.

use mysql_async::{Column as WireColumn, consts::ColumnType};
use regex::regex;

use crate::{
    schema::{Column, NativeType, Storage},
    value::Kind,
};

const BINARY_CHARACTER_SET: u16 = 63;

/// `declared` is as `SHOW COLUMNS` prints it, such as `int(10) unsigned`. `None` for a type that cannot be used.
pub(super) fn column_of(name: &str, declared: &str) -> Option<Column> {
    let base = declared.split(['(', ' ']).next()?;
    let sizes = declared.split(['(', ')']).nth(1).unwrap_or_default();
    let size = |position: usize| sizes.split(',').nth(position)?.parse::<usize>().ok();
    let small = |position| size(position).and_then(|size| u8::try_from(size).ok()).unwrap_or(0);
    let text = |max_chars| (Kind::Text, NativeType::Text { max_chars, is_citext: false });
    let timestamp = |has_zone| (Kind::Timestamp, NativeType::Timestamp { has_zone, places: small(0) });
    let (kind, native) = match (base, size(0)) {
        ("tinyint" | "bit", Some(1)) => (Kind::Boolean, NativeType::Plain),
        ("bigint", _) if declared.contains("unsigned") => (Kind::Integer, NativeType::Unsigned),
        ("tinyint" | "smallint" | "mediumint" | "int" | "bigint", _) => (Kind::Integer, NativeType::Plain),
        ("bit", _) => (Kind::Integer, NativeType::Bits),
        ("year", _) => (Kind::Integer, NativeType::Year),
        ("decimal", _) => (Kind::Decimal, NativeType::Plain),
        // The server rounds to these places, without a warning.
        ("float" | "double", _) if size(1).is_some() => (Kind::Decimal, NativeType::Cast),
        ("float", _) => (Kind::Float, NativeType::SingleFloat),
        ("double", _) => (Kind::Float, NativeType::Plain),
        ("date", _) => (Kind::Date, NativeType::Plain),
        ("datetime", _) => timestamp(false),
        ("timestamp", _) => timestamp(true),
        ("char" | "varchar", max_chars) => text(max_chars),
        ("tinytext" | "text" | "mediumtext" | "longtext" | "set", _) => text(None),
        ("enum", _) => {
            (Kind::Text, NativeType::Enum { labels: labels_of(declared).into(), is_domain: false })
        }
        ("json", _) => (Kind::Json, NativeType::Plain),
        ("uuid", _) | ("binary", Some(16)) => (Kind::Text, NativeType::Uuid),
        ("binary" | "varbinary" | "tinyblob" | "blob" | "mediumblob" | "longblob", _) => {
            (Kind::Bytes, NativeType::Plain)
        }
        ("time" | "inet4" | "inet6", _) => (Kind::Text, NativeType::Opaque),
        _ => return None,
    };
    let storage = match kind {
        Kind::Integer | Kind::Float | Kind::Decimal | Kind::Boolean => Storage::Number,
        Kind::Text if base == "binary" => Storage::Bytes,
        _ => Storage::Text,
    };
    Some(Column {
        scale: (kind == Kind::Decimal).then(|| small(1)),
        storage,
        may_hold_undashed_uuid: matches!(native, NativeType::Text { max_chars: Some(32), .. }),
        native: Some(native),
        ..Column::untyped(name, kind)
    })
}

fn labels_of(declared: &str) -> Vec<String> {
    let unescaped = |quoted: &str| {
        let escape = |found: &regex::Captures<'_>| {
            if &found[0] == r"\n" { "\n".into() } else { found[0][1..].to_owned() }
        };
        regex!(r"''|\\.").replace_all(quoted, escape).into_owned()
    };
    regex!(r"'((?:[^']|'')*)'").captures_iter(declared).map(|label| unescaped(&label[1])).collect()
}

pub(super) fn is_binary(column: &WireColumn) -> bool {
    let of = column.column_type();
    let is_a_string = of.is_character_type() || of.is_geometry_type() || of.is_vector_type();
    is_a_string && column.character_set() == BINARY_CHARACTER_SET
}

/// A column of a statement's result.
pub(super) fn result_column(column: &WireColumn) -> Column {
    use ColumnType as T;
    let declared = match (column.column_type(), column.column_length()) {
        (T::MYSQL_TYPE_TINY | T::MYSQL_TYPE_BIT, 1) if !column.org_name_ref().is_empty() => "tinyint(1)",
        (T::MYSQL_TYPE_FLOAT | T::MYSQL_TYPE_DOUBLE, _) => "double",
        (T::MYSQL_TYPE_DECIMAL | T::MYSQL_TYPE_NEWDECIMAL, _) => "decimal",
        (T::MYSQL_TYPE_DATE | T::MYSQL_TYPE_NEWDATE, _) => "date",
        (T::MYSQL_TYPE_DATETIME, _) => "datetime",
        (T::MYSQL_TYPE_TIMESTAMP, _) => "timestamp",
        (T::MYSQL_TYPE_JSON, _) => "json",
        (T::MYSQL_TYPE_STRING, 16) if is_binary(column) => "binary(16)",
        (of, _) if of.is_numeric_type() || of == T::MYSQL_TYPE_BIT => "int",
        _ if is_binary(column) => "blob",
        _ => "text",
    };
    let name = column.name_str();
    Column { scale: None, ..column_of(&name, declared).unwrap_or_else(|| Column::untyped(&name, Kind::Text)) }
}
