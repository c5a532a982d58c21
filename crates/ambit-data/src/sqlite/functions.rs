//! What SQLite lacks: time zones, exact decimals, and letter case beyond ASCII.

use std::borrow::Cow;

use bigdecimal::{BigDecimal, ToPrimitive};
use jiff::{civil::Date, fmt::temporal::DateTimeParser, tz::TimeZone};
use rusqlite::{
    Connection, Result,
    functions::{Aggregate, Context, FunctionFlags},
    types::{FromSql, FromSqlResult, ValueRef},
};

use super::fetch::cell;
use crate::value::{
    Cell, Kind,
    decimal::{self, Rounding, Total},
    misfit,
    text::folded,
    time::{Bucket, Written},
};

const FLAGS: FunctionFlags = FunctionFlags::SQLITE_UTF8
    .union(FunctionFlags::SQLITE_DETERMINISTIC)
    .union(FunctionFlags::SQLITE_DIRECTONLY);

/// Each gives null for a value that is not of its type, so that no stored value can fail a read.
pub(super) fn register(connection: &Connection, stored_in: &TimeZone) -> Result<()> {
    let zone = stored_in.clone();
    connection.create_scalar_function("ambit_instant", 1, FLAGS, move |call| {
        Ok(written(call).map(|at| at.instant(&zone).sortable()))
    })?;
    connection.create_scalar_function("ambit_date", 1, FLAGS, |call| {
        Ok(written(call).map(|at| at.date.to_string()))
    })?;
    let zone = stored_in.clone();
    connection.create_scalar_function("ambit_date_in", 2, FLAGS, move |call| {
        let Some(at) = written(call) else { return Ok(None) };
        let shown_in = call.get_or_create_aux(1, |name| {
            DateTimeParser::new().parse_time_zone(name.as_str().unwrap_or_default())
        })?;
        Ok(Some(at.instant(&zone).date_in(&shown_in).to_string()))
    })?;
    for bucket in Bucket::ALL {
        connection.create_scalar_function(&*format!("ambit_{bucket}"), 1, FLAGS, move |call| {
            Ok(written(call).map(|at| bucket.first_day(at.date)).as_ref().map(Date::to_string))
        })?;
    }
    connection.create_scalar_function("ambit_boolean", 1, FLAGS, |call| {
        Ok(misfit::boolean(&cell(call.get_raw(0))))
    })?;
    for kind in [Kind::Boolean, Kind::Date, Kind::Decimal, Kind::Timestamp] {
        connection.create_scalar_function(&*format!("ambit_misfits_{kind}"), 1, FLAGS, move |call| {
            Ok(misfit::misfits(kind, &cell(call.get_raw(0))))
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
    connection.create_aggregate_function("ambit_sum", 2, FLAGS, Exact(Total::sum))?;
    connection.create_aggregate_function("ambit_avg", 2, FLAGS, Exact(Total::average))
}

fn written(call: &Context<'_>) -> Option<Written> {
    Written::parse(call.get_raw(0).as_str().ok()?)
}

/// A column of a numeric affinity turns the text `90210` into a number, which is still searched.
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

/// A rounding as a function's argument.
pub(super) fn rounding_code(rounding: Rounding) -> i16 {
    match rounding {
        Rounding::Scale(scale) => scale.into(),
        Rounding::Faithful => -1,
        Rounding::Shortest => -2,
    }
}

impl FromSql for Rounding {
    fn column_result(code: ValueRef<'_>) -> FromSqlResult<Self> {
        match code.as_i64()? {
            -1 => Ok(Self::Faithful),
            -2 => Ok(Self::Shortest),
            _ => u8::column_result(code).map(Self::Scale),
        }
    }
}

/// An aggregate whose result is text, because no number of SQLite's could hold it.
struct Exact(fn(&Total) -> Option<String>);

impl Aggregate<Total, Option<String>> for Exact {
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
