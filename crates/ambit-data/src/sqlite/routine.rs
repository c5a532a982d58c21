//! The operator's own statements, on SQLite.

use jiff::tz::TimeZone;
use rusqlite::{Connection, params_from_iter};
use serde_json::Value;

use super::{
    Bound,
    check::compile,
    dialect::{SqliteDialect, cell},
    fetch, types,
};
use crate::{
    error::CheckError,
    operation::{self, Invocation, MAX_ROWS, Slot, Template, before_in},
    schema::Column,
    sql::Sql,
    value::{Cell, Literal},
};

pub(super) fn text(template: &Template) -> String {
    template.text(|before, number, slot| match slot {
        // A list is one parameter, as JSON.
        Slot::Parameter { is_list: true, .. } if before_in(before).is_some() => {
            format!("{before}SELECT value FROM json_each(?{number})")
        }
        _ => format!("{before}?{number}"),
    })
}

pub(super) fn describe(
    connection: &Connection,
    template: &Template,
    writes: bool,
) -> Result<Vec<Column>, CheckError> {
    let statement = compile(connection, &text(template))?;
    if statement.parameter_count() != template.slots().count() {
        return Err(CheckError::mistake("write each parameter as `{name}`"));
    }
    if !writes && !statement.readonly() {
        return Err(CheckError::mistake("it writes, so its risk is `R4` or `R5`"));
    }
    Ok(statement
        .columns()
        .map(|column| {
            types::column(column.name().into(), column.decl_type().unwrap_or_default(), true, false)
        })
        .collect())
}

impl Bound {
    pub(super) fn sql_of(&self, invocation: &Invocation) -> Sql {
        let mut sql = Sql::new(&SqliteDialect).with(text(&invocation.routine.template));
        invocation
            .values(Some(&self.caller))
            .for_each(|value| _ = sql.bind(bound(value, &self.file.writer.zone)));
        sql
    }
}

fn bound(value: operation::Bound<'_>, stored_in: &TimeZone) -> Cell {
    match value {
        operation::Bound::Null => Cell::Null,
        operation::Bound::Name(name) => Cell::Text(name.into()),
        operation::Bound::Argument(Literal::Instant(instant)) => {
            Cell::Text(instant.written_like("", stored_in))
        }
        operation::Bound::Argument(literal) => cell(literal),
        operation::Bound::List(list) => {
            let items = list
                .iter()
                .map(|literal| bound(operation::Bound::Argument(literal), stored_in).into_list_item());
            Cell::Text(Value::from_iter(items).to_string())
        }
    }
}

/// SQLite makes all of a statement's changes before it returns the first row.
pub(super) fn write(transaction: &Connection, sql: &Sql, invocation: &Invocation) -> rusqlite::Result<Value> {
    if invocation.routine.columns.is_empty() {
        return Ok(
            serde_json::json!({ "changed": transaction.execute(&sql.text, params_from_iter(&sql.parameters))? }),
        );
    }
    Ok(invocation.result(&fetch::rows(transaction, sql, MAX_ROWS)?))
}
