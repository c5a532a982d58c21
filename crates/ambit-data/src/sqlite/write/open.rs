//! What a write's checks ask of SQLite. Values are stored in the manner of their column's other rows.

use ambit_core::{Error, TenantId, long_numbers, text::quoted};
use jiff::tz::TimeZone;
use rusqlite::Connection;
use serde_json::json;

use crate::{
    catalog::Table,
    schema::{Column, Source, Storage},
    sql::{Dialect, Sql, Term, identifier},
    sqlite::{
        dialect::{SqliteDialect, cell, tenant_cell},
        fetch,
    },
    transport::Rows,
    value::{
        Cell, Kind, Literal, Raw,
        decimal::{self, Rounding},
        misfit::boolean_like,
    },
    write::{Result, Transaction},
};

/// The rows among which an example is looked for.
const SAMPLED_ROWS: usize = 100;
const MAX_CHOSEN_ID: i64 = 1 << 62;

pub(super) struct Open<'a> {
    pub(super) connection: &'a Connection,
    pub(super) table: &'a Table,
    pub(super) zone: &'a TimeZone,
}

impl Transaction for Open<'_> {
    fn dialect(&self) -> &dyn Dialect {
        &SqliteDialect
    }

    fn fetch(&self, sql: &Sql, limit: usize) -> Result<Rows> {
        Ok(fetch::rows(self.connection, sql, limit)?)
    }

    fn exact(&self, sql: &Sql) -> Result<Vec<Vec<Raw>>> {
        Ok(fetch::exact(self.connection, sql)?)
    }

    fn exactly(&self, (stored, _): Term<'_>) -> String {
        stored.into()
    }

    fn assign(&self, sql: &mut Sql, _: &Column, value: &Raw) -> String {
        sql.bind(value.clone())
    }

    fn encode(&self, literal: &Literal, column: &Column, old: Option<&Raw>) -> Result<Cell> {
        let altered = |why: &str| {
            let message = format!("SQLite cannot take this value of {}: {why}.", quoted(column.label()));
            Err(Error::invalid_arguments(message).with_details(json!({ "field": column.label() })).into())
        };
        Ok(match (literal, &column.source, cell(literal)) {
            (Literal::Instant(instant), Source::UnixTime(unit), _) => {
                instant.count_in(*unit).map_or(Cell::Null, Cell::Integer)
            }
            (Literal::Instant(instant), ..) => {
                let example =
                    if let Cell::Text(text) = self.example(column, old)? { text } else { String::new() };
                Cell::Text(instant.written_like(&example, self.zone))
            }
            (Literal::Boolean(flag), ..) => boolean_like(*flag, &self.example(column, old)?),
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
            // With `AUTOINCREMENT`, SQLite never goes back, and the last id would end all inserts, for every tenant.
            (Literal::Integer(MAX_CHOSEN_ID..), ..) if self.is_numbered(column) => {
                return altered("so great an id would use up those of all later rows");
            }
            (.., cell) => cell,
        })
    }

    fn encode_tenant(&self, tenant: &TenantId, column: &Column) -> Result<Cell> {
        Ok(tenant_cell(column, tenant, &self.example(column, None)?))
    }

    /// The parent's collation decides, and either side's affinity may.
    fn may_refer_to(&self, (reference, _): Term<'_>, (key, _): Term<'_>) -> String {
        format!("{key} = {reference}")
    }

    /// A table's `ON CONFLICT REPLACE` would delete another tenant's row.
    fn aborting(&self) -> &'static str {
        " OR ABORT"
    }
}

impl Open<'_> {
    fn is_numbered(&self, column: &Column) -> bool {
        self.connection
            .column_metadata(None, &*self.table.name, &*column.name)
            .is_ok_and(|(.., is_autoincrement)| is_autoincrement)
    }

    /// The row's own value, or else another's. Only its form is used.
    fn example(&self, column: &Column, old: Option<&Raw>) -> Result<Cell> {
        if let Some(own) = old.filter(|own| **own != Raw::Null) {
            return Ok(own.to_cell());
        }
        let (table, column) = (&self.table.quoted, identifier(&column.name));
        let text = format!(
            "SELECT it FROM (SELECT {table}.{column} AS it FROM {table} LIMIT {SAMPLED_ROWS}) WHERE it IS NOT NULL LIMIT 1"
        );
        Ok(self
            .exact(&Sql::new(&SqliteDialect).with(text))?
            .concat()
            .first()
            .map_or(Cell::Null, Raw::to_cell))
    }
}

/// As `007` does, and `7` does not.
fn turns_into_another_number(text: &str) -> bool {
    decimal::parse(text).is_some() && !text.parse::<i64>().is_ok_and(|integer| integer.to_string() == text)
}

fn is_too_long_a_number(text: &str) -> bool {
    text.parse::<u64>().is_ok_and(|number| i64::try_from(number).is_err())
        || (decimal::parse(text).is_some() && *long_numbers::quote(text.as_bytes()) != *text.as_bytes())
}
