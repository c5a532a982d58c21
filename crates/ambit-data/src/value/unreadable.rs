//! Stored values that are not of their column's type, which SQLite allows.

use super::{cell::Cell, decimal, kind::Kind, time::ParsedTime};

/// Whether a value cannot be read as its kind. Blank text counts as null, and so is readable.
pub(crate) fn is_unreadable(kind: Kind, cell: &Cell) -> bool {
    match (kind, cell) {
        (_, Cell::Null) | (Kind::Text | Kind::Json | Kind::Bytes, _) => false,
        (_, Cell::Text(text)) if text.trim().is_empty() => false,
        (Kind::Boolean, _) => cell.as_boolean().is_none(),
        (Kind::Date | Kind::Timestamp, Cell::Text(text)) => ParsedTime::parse(text).is_none(),
        (Kind::Date | Kind::Timestamp, _) | (_, Cell::Bytes(_)) => true,
        (_, Cell::Text(text)) => decimal::parse(text).is_none(),
        (_, Cell::Integer(_) | Cell::Real(_)) => false,
    }
}
