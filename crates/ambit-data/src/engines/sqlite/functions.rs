//! SQL functions for what SQLite lacks: time zones, exact decimals, and letter case beyond ASCII.

use std::borrow::Cow;

use bigdecimal::{BigDecimal, ToPrimitive};
use jiff::{civil::Date, fmt::temporal::DateTimeParser, tz::TimeZone};
use rusqlite::{
    Connection, Result,
    functions::{Aggregate, Context, FunctionFlags},
    types::{FromSql, FromSqlResult, ValueRef},
};

use super::wire::result_cell;
use crate::value::{Bucket, Cell, Kind, ParsedTime, Rounding, Total, decimal, folded, is_unreadable};

const FLAGS: FunctionFlags = FunctionFlags::SQLITE_UTF8
    .union(FunctionFlags::SQLITE_DETERMINISTIC)
    .union(FunctionFlags::SQLITE_DIRECTONLY);

/// Each function returns null for a value of the wrong type, so that no stored value can make a read fail.
pub(super) fn register(connection: &Connection, stored_in: &TimeZone) -> Result<()> {
    let zone = stored_in.clone();
    connection.create_scalar_function("ambit_instant", 1, FLAGS, move |call| {
        Ok(parsed_time(call).map(|at| at.instant(&zone).sortable()))
    })?;
    connection.create_scalar_function("ambit_date", 1, FLAGS, |call| {
        Ok(parsed_time(call).map(|at| at.date.to_string()))
    })?;
    let zone = stored_in.clone();
    connection.create_scalar_function("ambit_date_in", 2, FLAGS, move |call| {
        let Some(at) = parsed_time(call) else { return Ok(None) };
        let shown_in = call.get_or_create_aux(1, |name| {
            DateTimeParser::new().parse_time_zone(name.as_str().unwrap_or_default())
        })?;
        Ok(Some(at.instant(&zone).date_in(&shown_in).to_string()))
    })?;
    for bucket in Bucket::ALL {
        connection.create_scalar_function(&*format!("ambit_{}", bucket.name()), 1, FLAGS, move |call| {
            Ok(parsed_time(call).map(|at| bucket.first_day(at.date)).as_ref().map(Date::to_string))
        })?;
    }
    connection.create_scalar_function("ambit_boolean", 1, FLAGS, |call| {
        Ok(result_cell(call.get_raw(0)).as_boolean())
    })?;
    for kind in [Kind::Boolean, Kind::Date, Kind::Decimal, Kind::Timestamp] {
        connection.create_scalar_function(&*format!("ambit_misfits_{kind}"), 1, FLAGS, move |call| {
            Ok(is_unreadable(kind, &result_cell(call.get_raw(0))))
        })?;
    }
    connection.create_scalar_function("ambit_number", 2, FLAGS, |call| {
        Ok(rounded(call.get_raw(0), call.get(1)?))
    })?;
    connection.create_scalar_function("ambit_contains", 2, FLAGS, |call| {
        Ok(folded_text(call).zip(call.get_raw(1).as_str().ok()).map(|(text, part)| text.contains(part)))
    })?;
    connection.create_scalar_function("ambit_starts_with", 2, FLAGS, |call| {
        Ok(folded_text(call).zip(call.get_raw(1).as_str().ok()).map(|(text, start)| text.starts_with(start)))
    })?;
    connection.create_aggregate_function("ambit_sum", 2, FLAGS, ExactAggregate(Total::sum))?;
    connection.create_aggregate_function("ambit_avg", 2, FLAGS, ExactAggregate(Total::average))
}

fn parsed_time(call: &Context<'_>) -> Option<ParsedTime> {
    ParsedTime::parse(call.get_raw(0).as_str().ok()?)
}

/// The first argument as case-folded text. Numbers count too, because a numeric column stores `90210` as one.
fn folded_text(call: &Context<'_>) -> Option<String> {
    let text = match call.get_raw(0) {
        ValueRef::Text(text) => String::from_utf8_lossy(text),
        ValueRef::Integer(integer) => Cow::from(integer.to_string()),
        ValueRef::Real(real) => Cow::from(real.to_string()),
        ValueRef::Null | ValueRef::Blob(_) => return None,
    };
    Some(folded(&text))
}

/// The number that a caller is shown, so that filters and sorting agree with what is read.
fn rounded(value: ValueRef<'_>, rounding: Rounding) -> Cell {
    match value {
        ValueRef::Integer(integer) => Cell::Integer(integer),
        ValueRef::Real(real) if rounding.units(real).is_some() => Cell::Real(real),
        ValueRef::Real(real) => rounding.of_double(real).as_ref().map_or(Cell::Real(real), number),
        ValueRef::Text(text) => {
            rounding.of_text(&String::from_utf8_lossy(text)).as_ref().map_or(Cell::Null, number)
        }
        ValueRef::Null | ValueRef::Blob(_) => Cell::Null,
    }
}

/// The nearest number that SQLite can compare.
pub(super) fn number(decimal: &BigDecimal) -> Cell {
    let whole = decimal.is_integer().then(|| decimal.to_i64()).flatten();
    whole.map_or_else(|| Cell::Real(decimal::to_double(decimal)), Cell::Integer)
}

/// Encodes a rounding as the argument of a SQL function.
pub(super) fn rounding_code(rounding: Rounding) -> i64 {
    match rounding {
        Rounding::Scale(scale) => scale.into(),
        Rounding::SignificantDigits => -1,
        Rounding::Shortest => -2,
    }
}

impl FromSql for Rounding {
    fn column_result(code: ValueRef<'_>) -> FromSqlResult<Self> {
        match code.as_i64()? {
            -1 => Ok(Self::SignificantDigits),
            -2 => Ok(Self::Shortest),
            _ => u8::column_result(code).map(Self::Scale),
        }
    }
}

/// An aggregate whose result is text, because none of SQLite's number types could hold it exactly.
struct ExactAggregate(fn(&Total) -> Option<String>);

impl Aggregate<Total, Option<String>> for ExactAggregate {
    fn init(&self, call: &mut Context<'_>) -> Result<Total> {
        Ok(Total::new(call.get(1)?))
    }

    fn step(&self, call: &mut Context<'_>, total: &mut Total) -> Result<()> {
        match call.get_raw(0) {
            ValueRef::Integer(integer) => total.add_integer(integer),
            ValueRef::Real(real) => total.add_double(real),
            ValueRef::Text(text) => total.add_text(&String::from_utf8_lossy(text)),
            ValueRef::Null | ValueRef::Blob(_) => {}
        }
        Ok(())
    }

    fn finalize(&self, _: &mut Context<'_>, total: Option<Total>) -> Result<Option<String>> {
        Ok(total.and_then(|total| self.0(&total)))
    }
}
