//! Finds what would stop a write, or keep it from being rolled back, before anyone is asked to approve it.

use ambit_core::{Error, ErrorCode, KeyPath, Problem, Reason, text::quoted};
use ambit_engine::RowOperation;

use super::session::Session;
use crate::{
    catalog::{CheckedOperation, TemplateBody},
    error::DatabaseError,
    execute::{Deadline, Failure, Result, WritableTable},
    schema::{Schema, TableInfo, TableName, mentions},
    sql::{Fragment, identifier, list, sql},
};

const NO_TRANSACTIONS: Reason = Reason::new(ErrorCode::Conflict, "no_transactions");

/// Why a write to this table could not be rolled back: it, or a table that one of its triggers names, has no transactions.
pub(super) fn of_table(table: &TableInfo, schema: &Schema) -> Option<String> {
    let own_triggers = || schema.triggers.iter().filter(|trigger| trigger.table == table.name.to_lowercase());
    let is_written = |other: &&TableInfo| {
        other.name == table.name
            || own_triggers().any(|trigger| mentions(&trigger.source, &other.name.to_lowercase()))
    };
    let name = quoted(&schema.tables.iter().filter(|other| other.lacks_transactions).find(is_written)?.name);
    Some(format!("the table {name} has no transactions, so writes are refused; convert it to InnoDB"))
}

pub(super) fn of_operation(operation: &CheckedOperation, schema: &Schema) -> Option<String> {
    let TemplateBody::Statement { before, end } = &operation.template.body else { return None };
    let text = String::from_iter(before.iter().chain([end]).map(|text| text.as_str().to_lowercase() + " "));
    let mut named =
        schema.tables.iter().filter(|table| operation.writes && mentions(&text, &table.name.to_lowercase()));
    named.find_map(|table| of_table(table, schema))
}

pub(super) fn refuse(obstacle: Option<String>) -> Result<()> {
    let message =
        "This would write to a table that has no transactions, so nothing was changed. Tell the operator.";
    obstacle.map_or(Ok(()), |cause| Err(Error::new(NO_TRANSACTIONS, message).with_cause(cause).into()))
}

/// A statement that needs the same grants as the write. Preparing it is enough for the server to check those.
pub(super) fn trial(table: &TableName, operation: RowOperation, columns: &[&String]) -> Fragment {
    let names = || columns.iter().map(|name| identifier(name));
    match operation {
        RowOperation::Create => {
            sql!(
                "INSERT INTO {table} ({names}) VALUES ({values})",
                table,
                names = list(names()),
                values = list(names().map(|_| sql!("DEFAULT")))
            )
        }
        RowOperation::Update if columns.is_empty() => sql!("SELECT 1 FROM {table}", table),
        RowOperation::Update => {
            sql!(
                "UPDATE {table} SET {changes}",
                table,
                changes = list(names().map(|name| sql!("{name} = {name}", name)))
            )
        }
        RowOperation::Delete => sql!("DELETE FROM {table}", table),
    }
}

impl Session {
    pub(super) async fn write_warnings(&self, tables: &[WritableTable<'_>]) -> Result<Vec<Problem>> {
        let deadline = Deadline::for_internal_query();
        let schema = self.schema(&deadline).await?;
        let mut problems = Vec::new();
        if schema.has_unknown_tables && !tables.is_empty() {
            let why = "deletes will be refused, because a cascade could reach a table that Ambit's user does not know of; \
                grant it SELECT on the whole database";
            problems.push(KeyPath::of("database").join("url").warning(why));
        }
        for WritableTable { entity, name, statements } in tables {
            let mut denials = Vec::new();
            for (operation, columns) in statements {
                if let Err(Failure::Database(DatabaseError::Privilege(words))) =
                    self.describe(&trial(name, *operation, columns), &deadline).await
                {
                    denials.push(words);
                }
            }
            // A user may be meant only to create rows, or only to change them.
            let denied = (denials.len() == statements.len())
                .then(|| format!("writes will be refused: {}", denials.join("; ")));
            let table = schema.tables.iter().find(|table| table.sql_name == **name);
            let why =
                table.and_then(|table| of_table(table, &schema)).or(denied.filter(|_| !denials.is_empty()));
            problems
                .extend(why.map(|why| KeyPath::of("entities").join(*entity).join("writable").warning(why)));
        }
        Ok(problems)
    }
}
