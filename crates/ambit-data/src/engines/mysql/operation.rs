//! Named operations on MySQL.

use std::collections::HashMap;

use ambit_core::Error;
use jiff::tz::{Offset, TimeZone};
use regex::regex;
use serde_json::{Value, json};

use super::{
    errors::MISREAD_VALUE,
    read::{Fetched, Read},
    session::{PooledConnection, Session, Settings},
    time_zones::offset_text,
    types::result_column,
    values::{cell, id_cell, typed},
    wire::Completion,
};
use crate::{
    catalog::{Slot, Template, TemplateBody},
    error::DatabaseError,
    execute::{Deadline, Failure, Result, Rows},
    plan::{Invocation, MAX_OPERATION_ROWS},
    schema::{Column, Schema, Storage, mentions},
    sql::{Dialect, Fragment, Placeholder, SlotValue, list, parameter, sql},
    value::{Cell, Kind, Literal},
};

/// Finds the binary UUIDs that the statement compares a value with, which would equal no text. For the caller's tenant
/// or user it also finds numbers, because the server would take `1abc` for 1, and `abc` for 0.
pub(super) fn compared_columns(template: &Template, schema: &Schema) -> HashMap<usize, Column> {
    let TemplateBody::Statement { before, end } = &template.body else { return HashMap::new() };
    let texts = Vec::from_iter(before.iter().chain([end]).map(|text| text.as_str()));
    let whole = texts.join(" ").to_lowercase();
    let tables = Vec::from_iter(
        schema.tables.iter().filter(|table| mentions(&whole, &table.sql_name.table.to_lowercase())),
    );
    let compared = |(position, slot): (usize, &Slot)| {
        let on_left = regex!(r"(?i)(\w+)`?\s*(?:=|<=>|<>|!=|\bin\s*\()\s*$").captures(texts[position]);
        let on_right = || regex!(r"^\s*(?:=|<=>|<>|!=)\s*(?:[\w`]+\.)*`?(\w+)").captures(texts[position + 1]);
        let name = on_left.or_else(on_right)?;
        let is_callers = matches!(slot, Slot::Tenant | Slot::User);
        let mut columns = tables.iter().filter_map(|table| table.column(&name[1]));
        let column = columns.find(|column| {
            column.storage == Storage::Bytes || (is_callers && column.storage == Storage::Number)
        })?;
        Some((position, column.clone()))
    };
    template.slots.iter().enumerate().filter_map(compared).collect()
}

impl Session {
    /// Without an invocation every value is null, so that the statement can be checked.
    pub(super) fn operation_sql(&self, template: &Template, invocation: Option<&Invocation>) -> Fragment {
        let dialect = &self.server.dialect;
        template.to_sql(
            |_| Cell::Null,
            |Placeholder { position, slot, before, parameter: null, in_list }| {
                let kind =
                    if let Slot::Parameter { kind: Some(kind), .. } = slot { *kind } else { Kind::Text };
                let compared = template.compared_columns.get(&position);
                let argument = |literal: &Literal| {
                    let untyped = Column::untyped("", kind);
                    typed(kind, cell(literal, compared.unwrap_or(&untyped), &dialect.zone).into())
                };
                let value = match invocation
                    .zip(self.caller.as_ref())
                    .map(|(invocation, caller)| invocation.value_of(slot, caller))
                {
                    None | Some(SlotValue::Null) if is_in_limit(template, position) => null,
                    None | Some(SlotValue::Null) => null_of(kind, null),
                    Some(SlotValue::Name(name)) => match compared {
                        Some(column) => {
                            dialect.stored_value(column, id_cell(name, column).unwrap_or(Cell::Null).into())
                        }
                        None => dialect.exact(&parameter(name)),
                    },
                    Some(SlotValue::Argument(literal)) => argument(literal),
                    Some(SlotValue::List(items)) if in_list.is_some() => {
                        let items = list(items.iter().map(argument)).non_empty();
                        items.unwrap_or_else(|| sql!("SELECT NULL FROM DUAL WHERE FALSE"))
                    }
                    Some(SlotValue::List(items)) => {
                        let item = |literal| {
                            cell(literal, &Column::untyped("", kind), &dialect.zone).into_list_item()
                        };
                        parameter(&*Value::from_iter(items.iter().map(item)).to_string())
                    }
                };
                sql!("{before}{value}", before, value)
            },
        )
    }

    pub(super) async fn read_operation(&self, invocation: &Invocation, deadline: &Deadline) -> Result<Rows> {
        let statement = &self.operation_sql(&invocation.operation.template, Some(invocation));
        let settings = Settings { row_limit: Some(MAX_OPERATION_ROWS + 1), ..self.settings() };
        let read = Read { statement, limit: MAX_OPERATION_ROWS, settings };
        rows_of(self.read_checking_tables(read, &[], deadline).await?, invocation, settings.offset)
    }

    /// Runs it in the connection's open transaction.
    pub(super) async fn run_operation(
        &self,
        connection: &mut PooledConnection,
        invocation: &Invocation,
    ) -> Result<(Rows, Value)> {
        let statement = self.operation_sql(&invocation.operation.template, Some(invocation));
        let fetched = connection.fetch(&statement, MAX_OPERATION_ROWS, Failure::from).await?;
        // With `RETURNING`, the server sends the rows in place of their count.
        let Completion { changed, returned, .. } = fetched.completion;
        let rows = rows_of(fetched, invocation, self.settings().offset)?;
        let result = if invocation.operation.columns.is_empty() {
            json!({ "changed": changed.max(returned) })
        } else {
            invocation.result(&rows)
        };
        Ok((rows, result))
    }
}

/// `LIMIT` and `OFFSET` take a parameter, but no expression.
fn is_in_limit(template: &Template, position: usize) -> bool {
    let TemplateBody::Statement { before, .. } = &template.body else { return false };
    let so_far = Vec::from_iter(before.iter().take(position + 1).map(|text| text.as_str())).join("0");
    regex!(r"(?i)\b(limit(\s*\d+\s*,)?|offset)\s*$").is_match(&so_far)
}

/// A null of this kind, so that a result which repeats the parameter is described with that type.
fn null_of(kind: Kind, null: Fragment) -> Fragment {
    let to = match kind {
        Kind::Integer | Kind::Boolean => "SIGNED",
        Kind::Float => "DOUBLE",
        Kind::Decimal => "DECIMAL(65, 30)",
        Kind::Date => "DATE",
        Kind::Timestamp => "DATETIME(6)",
        Kind::Text | Kind::Json | Kind::Bytes | Kind::Any => return null,
    };
    sql!("CAST({null} AS {to})", null, to)
}

/// `offset` is the connection's, in which the server has given each `TIMESTAMP`.
fn rows_of(
    Fetched { mut rows, completion, warnings }: Fetched,
    invocation: &Invocation,
    offset: Offset,
) -> Result<Rows> {
    if warnings.contains(&MISREAD_VALUE) {
        return Err(Error::invalid_arguments("A value does not fit its type. Nothing was changed.").into());
    }
    let columns = Vec::from_iter(completion.columns.iter().map(result_column));
    let described = &invocation.operation.described;
    let has_changed =
        |(is, was): (&Column, &Column)| is.kind != was.kind && ![is.kind, was.kind].contains(&Kind::Text);
    // MariaDB describes a statement with `RETURNING` as if it had none.
    if invocation.operation.writes && described.is_empty() {
        return Ok(rows);
    }
    if columns.len() != described.len() || columns.iter().zip(described).any(has_changed) {
        return Err(DatabaseError::Changed("the result of an operation has another type".into()).into());
    }
    for (cell, _) in rows
        .rows
        .iter_mut()
        .flat_map(|row| row.iter_mut().zip(&columns))
        .filter(|(_, it)| it.is_read_in_utc())
    {
        if let (Cell::Text(time), false) = (cell, TimeZone::fixed(offset) == TimeZone::UTC) {
            time.push_str(&offset_text(offset));
        }
    }
    Ok(rows)
}
