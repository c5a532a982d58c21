//! Named operations on SQLite.

use rusqlite::{Connection, params_from_iter};
use serde_json::{Value, json};

use super::{
    dialect::{SYNTAX, cell},
    file::SqliteSession,
    wire,
};
use crate::{
    catalog::{Slot, Template},
    plan::{Invocation, MAX_OPERATION_ROWS},
    sql::{Placeholder, SlotValue, Statement, sql},
    value::{Cell, Literal},
};

pub(super) fn statement(template: &Template, value: impl Fn(&Slot) -> Cell) -> Statement {
    SYNTAX.render(&template.to_sql(value, |Placeholder { before, parameter, in_list, .. }| match in_list {
        // A list is bound as one JSON array.
        Some(_) => sql!("{before}SELECT value FROM json_each({parameter})", before, parameter),
        None => sql!("{before}{parameter}", before, parameter),
    }))
}

impl SqliteSession {
    pub(super) fn operation_statement(&self, invocation: &Invocation) -> Statement {
        let argument = |literal: &Literal| match literal {
            Literal::Instant(instant) => Cell::Text(instant.formatted_like("", &self.file.zone)),
            other => cell(other),
        };
        statement(&invocation.operation.template, |slot| match invocation.value_of(slot, &self.caller) {
            SlotValue::Null => Cell::Null,
            SlotValue::Name(name) => Cell::Text(name.into()),
            SlotValue::Argument(literal) => argument(literal),
            SlotValue::List(list) => Cell::Text(
                Value::from_iter(list.iter().map(|literal| argument(literal).into_list_item())).to_string(),
            ),
        })
    }

    /// SQLite makes all of a statement's changes before it returns the first row, so the limit loses none.
    pub(super) fn write_operation(
        &self,
        transaction: &Connection,
        invocation: &Invocation,
    ) -> rusqlite::Result<Value> {
        let statement = self.operation_statement(invocation);
        if invocation.operation.columns.is_empty() {
            return Ok(
                json!({ "changed": transaction.execute(statement.text(), params_from_iter(statement.parameters()))? }),
            );
        }
        Ok(invocation.result(&wire::fetch(transaction, &statement, MAX_OPERATION_ROWS)?))
    }
}
