//! Lets the shared [`Writer`](crate::execute::Writer) work in a SQLite transaction. SQLite enforces no format for times or booleans, so a
//! value is stored in the format that its column already uses.

use std::cell::RefCell;

use ambit_core::{Error, long_numbers, text::quoted};
use jiff::tz::TimeZone;
use rusqlite::Connection;
use serde_json::json;

use super::{
    dialect::{SYNTAX, SqliteDialect, cell, id_cell},
    wire,
};
use crate::{
    execute::{RawRows, Result, Transaction, WrittenColumn},
    schema::{ColumnSource, Storage},
    sql::{Dialect, Fragment, qualified, sql},
    value::{Cell, Kind, Literal, RawValue, Rounding, boolean, decimal, time},
};

/// How many rows are searched for an example of a column's format.
const SAMPLED_ROWS: usize = 100;
const MAX_CHOSEN_ID: i64 = 1 << 62;

pub(super) struct SqliteTransaction<'a> {
    connection: &'a Connection,
    zone: &'a TimeZone,
    /// Each example that has been found, with its table and column.
    examples: RefCell<Vec<(String, String, Cell)>>,
}

impl Transaction for SqliteTransaction<'_> {
    fn dialect(&self) -> &dyn Dialect {
        &SqliteDialect
    }

    fn query(&self, statement: &Fragment) -> Result<RawRows> {
        Ok(wire::query(self.connection, &SYNTAX.render(statement))?)
    }

    fn encode(&self, literal: &Literal, written: WrittenColumn<'_>) -> Result<Cell> {
        let column = written.column;
        let altered = |why: &str| {
            let message = format!("SQLite cannot take this value of {}: {why}.", quoted(column.field_name()));
            Err(Error::invalid_arguments(message)
                .with_details(json!({ "field": column.field_name() }))
                .into())
        };
        Ok(match (literal, &column.source, cell(literal)) {
            (Literal::Instant(instant), ColumnSource::UnixTime(unit), _) => {
                instant.count_in(*unit).map_or(Cell::Null, Cell::Integer)
            }
            (Literal::Instant(instant), ..) => {
                let example = match self.example(written)? {
                    Cell::Text(text) => text,
                    Cell::Integer(_) | Cell::Real(_) => {
                        return altered(
                            "the column holds numbers, and the operator has not set its `unix_time`",
                        );
                    }
                    Cell::Null | Cell::Bytes(_) => String::new(),
                };
                Cell::Text(instant.formatted_like(&example, self.zone))
            }
            (Literal::Boolean(flag), ..) => {
                let word = self
                    .example(written)?
                    .as_text()
                    .and_then(|example| boolean::spelled_like(*flag, example));
                word.map_or(Cell::Integer((*flag).into()), Cell::Text)
            }
            (Literal::Decimal(decimal), ..) if column.storage == Storage::Text => {
                Cell::Text(column.rounding().apply(decimal.clone()).to_plain_string())
            }
            (Literal::Decimal(decimal), _, Cell::Real(real))
                if Rounding::Shortest.of_double(real).as_ref() != Some(decimal) =>
            {
                return altered("it has too many digits");
            }
            (Literal::Text(text), ..)
                if column.storage == Storage::Number
                    && column.kind != Kind::Json
                    && turns_into_another_number(text) =>
            {
                return altered("the column's type turns it into a number");
            }
            (Literal::Text(text), ..) if column.storage == Storage::Number && is_too_long_a_number(text) => {
                return altered("it has too many digits");
            }
            // `AUTOINCREMENT` never goes back, so a row with the largest id would end inserts for every tenant.
            (Literal::Integer(MAX_CHOSEN_ID..), ..) if self.is_autoincrement(written) => {
                return altered("so great an id would use up those of all later rows");
            }
            (.., cell) => cell,
        })
    }

    fn encode_id(&self, id: &str, written: WrittenColumn<'_>) -> Result<Cell> {
        Ok(id_cell(written.column, id, &self.example(WrittenColumn { old: None, ..written })?))
    }

    fn time_places(&self, written: WrittenColumn<'_>) -> Result<u8> {
        Ok(self.example(written)?.as_text().map_or(0, time::places_of))
    }
}

impl<'a> SqliteTransaction<'a> {
    pub(super) fn new(connection: &'a Connection, zone: &'a TimeZone) -> Self {
        Self { connection, zone, examples: RefCell::default() }
    }

    fn is_autoincrement(&self, WrittenColumn { table, column, .. }: WrittenColumn<'_>) -> bool {
        self.connection
            .column_metadata(None, &*table.name, &*column.name)
            .is_ok_and(|(.., is_autoincrement)| is_autoincrement)
    }

    /// A value that shows the column's format: the row's own, or else another row's. Its content is not used.
    fn example(&self, WrittenColumn { table, column, old }: WrittenColumn<'_>) -> Result<Cell> {
        if let Some(own) = old.filter(|own| **own != RawValue::Null) {
            return Ok(own.to_cell());
        }
        let mut examples = self.examples.borrow_mut();
        if let Some((.., known)) = examples.iter().find(|it| it.0 == table.name && it.1 == column.name) {
            return Ok(known.clone());
        }
        let first_value = sql!(
            "SELECT it FROM (SELECT {column} AS it FROM {table} LIMIT {SAMPLED_ROWS}) WHERE it IS NOT NULL LIMIT 1",
            column = qualified(&table.sql_name, &column.name),
            table = table.sql_name,
            SAMPLED_ROWS,
        );
        let example = self.query(&first_value)?.concat().first().map_or(Cell::Null, RawValue::to_cell);
        examples.extend(
            (example != Cell::Null).then(|| (table.name.clone(), column.name.clone(), example.clone())),
        );
        Ok(example)
    }
}

/// Whether a numeric column would not give this text back. That is so for `007`, and not for `7`.
fn turns_into_another_number(text: &str) -> bool {
    decimal::parse(text).is_some() && !text.parse::<i64>().is_ok_and(|integer| integer.to_string() == text)
}

fn is_too_long_a_number(text: &str) -> bool {
    text.parse::<u64>().is_ok_and(|number| i64::try_from(number).is_err())
        || (decimal::parse(text).is_some() && *long_numbers::quote(text.as_bytes()) != *text.as_bytes())
}
