//! SQL functions for what SQLite lacks: time zones, exact decimals, and letter case beyond ASCII.

use std::borrow::Cow;

use bigdecimal::{BigDecimal, ToPrimitive};
use jiff::{civil::Date, fmt::temporal::DateTimeParser, tz::TimeZone};
use rusqlite::{
    Connection, Error, Result, ffi,
    functions::{Aggregate, Context, FunctionFlags},
    types::{FromSql, FromSqlResult, ValueRef},
};

use super::{memory::argument, wire::result_cell};
use crate::{
    execute::Deadline,
    value::{Bucket, Cell, Instant, Kind, ParsedTime, Rounding, Total, decimal, folded, is_unreadable},
};

const FLAGS: FunctionFlags = FunctionFlags::SQLITE_UTF8
    .union(FunctionFlags::SQLITE_DETERMINISTIC)
    .union(FunctionFlags::SQLITE_DIRECTONLY);

/// The greatest product of two lengths that one call of a function may work through. That takes about a second.
const MAX_STEPS: f64 = 250e6;

type InZone = fn(Instant, &TimeZone) -> Cell;

/// Each function returns null for a value of the wrong type, so that no stored value can make a read fail.
pub(super) fn register(connection: &Connection, stored_in: &TimeZone) -> Result<()> {
    let zone = stored_in.clone();
    connection.create_scalar_function("ambit_instant", 1, FLAGS, move |call| {
        Ok(parsed_time(call).map(|at| at.instant(&zone).sortable()))
    })?;
    connection.create_scalar_function("ambit_date", 1, FLAGS, |call| {
        Ok(parsed_time(call).map(|at| at.date.to_string()))
    })?;
    let in_zone: [(_, InZone); 3] = [
        ("ambit_date_in", |at, zone| Cell::Text(at.date_in(zone).to_string())),
        ("ambit_hour", |at, zone| Cell::Text(at.hour_in(zone).sortable())),
        ("ambit_hour_of_day", |at, zone| Cell::Integer(at.local_in(zone).hour().into())),
    ];
    for (name, function) in in_zone {
        let zone = stored_in.clone();
        connection.create_scalar_function(name, 2, FLAGS, move |call| {
            let Some(at) = parsed_time(call) else { return Ok(Cell::Null) };
            let shown_in = call.get_or_create_aux(1, |name| {
                DateTimeParser::new().parse_time_zone(name.as_str().unwrap_or_default())
            })?;
            Ok(function(at.instant(&zone), &shown_in))
        })?;
    }
    connection.create_scalar_function("ambit_day_of_week", 1, FLAGS, |call| {
        Ok(parsed_time(call).map(|at| at.date.weekday().to_monday_one_offset()))
    })?;
    for bucket in Bucket::PERIODS {
        connection.create_scalar_function(&*format!("ambit_{}", bucket.name()), 1, FLAGS, move |call| {
            Ok(parsed_time(call).map(|at| bucket.first_day(at.date)).as_ref().map(Date::to_string))
        })?;
    }
    connection.create_scalar_function("ambit_boolean", 1, FLAGS, |call| {
        Ok(result_cell(argument(call, 0)).as_boolean())
    })?;
    for kind in [Kind::Boolean, Kind::Date, Kind::Decimal, Kind::Timestamp] {
        connection.create_scalar_function(&*format!("ambit_misfits_{kind}"), 1, FLAGS, move |call| {
            Ok(is_unreadable(kind, &result_cell(argument(call, 0))))
        })?;
    }
    connection.create_scalar_function("ambit_number", 2, FLAGS, |call| {
        Ok(rounded(argument(call, 0), call.get(1)?))
    })?;
    connection.create_scalar_function("ambit_contains", 2, FLAGS, |call| {
        Ok(folded_text(call).zip(argument(call, 1).as_str().ok()).map(|(text, part)| text.contains(part)))
    })?;
    connection.create_scalar_function("ambit_starts_with", 2, FLAGS, |call| {
        Ok(folded_text(call)
            .zip(argument(call, 1).as_str().ok())
            .map(|(text, start)| text.starts_with(start)))
    })?;
    register_cost_check(connection, None)?;
    connection.create_aggregate_function("ambit_sum", 2, FLAGS, ExactAggregate(Total::sum))?;
    connection.create_aggregate_function("ambit_avg", 2, FLAGS, ExactAggregate(Total::average))
}

/// `ambit_affords(steps)` comes before a call that SQLite cannot interrupt, and fails if that would take too long.
pub(super) fn register_cost_check(connection: &Connection, deadline: Option<Deadline>) -> Result<()> {
    connection.create_scalar_function("ambit_affords", 1, FunctionFlags::SQLITE_DIRECTONLY, move |call| {
        let code = match call.get::<Option<f64>>(0)? {
            _ if deadline.as_ref().is_some_and(Deadline::has_passed) => ffi::SQLITE_INTERRUPT,
            Some(steps) if steps > MAX_STEPS => ffi::SQLITE_TOOBIG,
            _ => return Ok(true),
        };
        Err(Error::SqliteFailure(ffi::Error::new(code), None))
    })
}

fn parsed_time(call: &Context<'_>) -> Option<ParsedTime> {
    ParsedTime::parse(argument(call, 0).as_str().ok()?)
}

/// The first argument as case-folded text. Numbers count too, because a numeric column stores `90210` as one.
fn folded_text(call: &Context<'_>) -> Option<String> {
    let text = match argument(call, 0) {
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
        match argument(call, 0) {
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
