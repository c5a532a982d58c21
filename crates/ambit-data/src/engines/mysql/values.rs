//! Puts values into the form and type that a column has.
//!
//! MySQL compares text with a number by converting both to floats, so that `'1abc' = 1`. Nothing here leaves it a choice.

use jiff::{civil::DateTime, tz::TimeZone};

use crate::{
    schema::{Column, NativeType, Storage},
    sql::{Fragment, id_as_integer, parameter, sql},
    value::{Cell, Kind, Literal, RawValue, canonical_uuid},
};

const MAX_DECIMAL_PLACES: usize = 30;

/// As the server writes it, so that a value which is written again counts as unchanged.
pub(super) fn time_text(time: DateTime) -> String {
    let format = if time.subsec_nanosecond() < 1000 { "%F %T" } else { "%F %T%.6f" };
    time.strftime(format).to_string()
}

/// The value as a read of the column returns it. `stored_in` is the zone of `DATETIME` columns.
pub(super) fn cell(literal: &Literal, column: &Column, stored_in: &TimeZone) -> Cell {
    match literal {
        Literal::Instant(instant) if column.is_read_in_utc() => {
            Cell::Text(time_text(instant.local_in(&TimeZone::UTC)))
        }
        Literal::Instant(instant) => Cell::Text(time_text(instant.local_in(stored_in))),
        Literal::Text(text) if column.storage == Storage::Bytes => {
            uuid::Uuid::try_parse(text).map_or(Cell::Null, |uuid| Cell::Bytes(uuid.into_bytes().into()))
        }
        other => other.to_cell(),
    }
}

/// A tenant's or user's id as the column would hold it. `None` if it cannot, as that id is spelled.
pub(super) fn id_cell(id: &str, column: &Column) -> Option<Cell> {
    let literal = match (column.kind, &column.native) {
        (Kind::Integer | Kind::Decimal, _) => {
            id_as_integer(id).map(Literal::Integer).or_else(|| column.large_integer(id))?
        }
        (_, Some(NativeType::Uuid)) => Literal::Text(canonical_uuid(id)?),
        (_, Some(NativeType::Enum { labels, .. })) => {
            Literal::Text(labels.iter().find(|label| *label == id)?.clone())
        }
        (Kind::Text | Kind::Any, _) => Literal::Text(column.undashed(id).unwrap_or_else(|| id.into())),
        (Kind::Bytes, _) => Literal::Bytes(id.into()),
        _ => return None,
    };
    Some(cell(&literal, column, &TimeZone::UTC))
}

/// A parameter of this kind. Numbers and times that travel as text are cast.
pub(super) fn typed(kind: Kind, value: RawValue) -> Fragment {
    let places = match &value {
        RawValue::Text(digits) => {
            digits.iter().rev().position(|byte| *byte == b'.').unwrap_or(0).min(MAX_DECIMAL_PLACES)
        }
        RawValue::Bytes(bytes) => return sql!("UNHEX({digits})", digits = parameter(&*hex::encode(bytes))),
        _ => return parameter(value),
    };
    // A zero date cannot be cast, and can be compared and stored as it is.
    let is_zero_date =
        matches!(&value, RawValue::Text(text) if text.windows(3).take(8).any(|part| part == b"-00"));
    let value = parameter(value);
    match kind {
        Kind::Integer => sql!("CAST({value} AS DECIMAL(20))", value),
        Kind::Decimal => sql!("CAST({value} AS DECIMAL(65, {places}))", value, places),
        Kind::Date if !is_zero_date => sql!("CAST({value} AS DATE)", value),
        Kind::Timestamp if !is_zero_date => sql!("CAST({value} AS DATETIME(6))", value),
        _ => value,
    }
}

pub(super) fn uuid_text(bytes: &Fragment) -> Fragment {
    sql!(
        "LOWER(INSERT(INSERT(INSERT(INSERT(HEX({bytes}), 21, 0, '-'), 17, 0, '-'), 13, 0, '-'), 9, 0, '-'))",
        bytes
    )
}

/// The value, unless the test holds. Then the statement fails, because no float can hold `EXP(710)`.
pub(super) fn unless(is_bad: Fragment, value: Fragment) -> Fragment {
    sql!("CASE WHEN EXP(710 * (({is_bad}) IS TRUE)) THEN {value} END", is_bad, value)
}
