//! Has SQLite check the operator's SQL, by compiling it without running it.

use std::sync::Arc;

use parking_lot::Mutex;
use rusqlite::{
    Connection,
    config::DbConfig,
    hooks::{AuthAction, AuthContext, Authorization},
};

use super::{dialect::SYNTAX, errors::message, types};
use crate::{
    error::CheckError,
    execute::ONE_ROW_ONLY,
    schema::{Column, OperatorSql, TableName},
    sql::{Statement, sql},
};

/// A connection compiles against the schema that it last saw. Running any query brings that up to date.
fn refresh_schema(connection: &Connection) -> rusqlite::Result<()> {
    connection.prepare_cached("SELECT 1 FROM sqlite_schema LIMIT 1")?.exists([]).map(drop)
}

/// The columns of an operation's result.
pub(super) fn describe(
    connection: &Connection,
    statement: &Statement,
    writes: bool,
) -> Result<Vec<Column>, CheckError> {
    refresh_schema(connection)?;
    let compiled = connection.prepare(statement.text())?;
    if compiled.parameter_count() != statement.parameters().len() {
        return Err(CheckError::mistake("write each parameter as `{name}`"));
    }
    if !writes && !compiled.readonly() {
        return Err(CheckError::mistake("it writes, so its risk is `R4` or `R5`"));
    }
    let columns = compiled.columns().map(|column| {
        types::column(column.name().into(), column.decl_type().unwrap_or_default(), true, false)
    });
    Ok(columns.collect())
}

/// SQLite reads `"price"` as a string once no column has that name. Without this check, a statement would go on
/// running after a migration, and give wrong answers.
pub(super) fn check_quoted_names(connection: &Connection, statement: &Statement) -> Result<(), CheckError> {
    let sql = statement.text();
    let setting = DbConfig::SQLITE_DBCONFIG_DQS_DML;
    let before = connection.db_config(setting)?;
    refresh_schema(connection)?;
    connection.set_db_config(setting, false)?;
    let complaint = connection.prepare(sql).err().map(message).unwrap_or_default();
    connection.set_db_config(setting, before)?;
    // The app's own views may have strings in double quotes, and those are not the operator's to correct.
    match complaint.strip_prefix("no such column: \"").and_then(|rest| rest.split_once('"')) {
        Some((name, _)) if sql.contains(&format!("\"{name}\"")) => Err(CheckError::mismatch(complaint)),
        _ => Ok(()),
    }
}

pub(super) fn check_condition(connection: &Connection, trial: &Statement) -> Result<(), CheckError> {
    check_quoted_names(connection, trial)?;
    describe(connection, trial, false).map(drop)
}

/// The columns that a computed field reads. A subquery could read other tenants' rows, so it is refused.
pub(super) fn columns_read(
    connection: &mut Connection,
    table: &TableName,
    expression: &OperatorSql,
) -> Result<Vec<String>, CheckError> {
    // In `WHERE`, an aggregate is an error. The parameter shows that no comment has swallowed the rest.
    let trial = SYNTAX.render(&sql!(
        "SELECT ({expression}\n) FROM {table} WHERE ({expression}\n) IS ?",
        expression,
        table
    ));
    let explained = |error: CheckError| error.prefixed(&format!("{ONE_ROW_ONLY}; SQLite says: "));
    check_quoted_names(connection, &trial).map_err(explained)?;

    let read = Arc::new(Mutex::new(Vec::new()));
    let seen = read.clone();
    let own = table.table.clone();
    let mut selects = 0;
    connection.authorizer(Some(move |context: AuthContext<'_>| {
        match context.action {
            _ if context.accessor.is_some() => {}
            AuthAction::Select => selects += 1,
            AuthAction::Read { table_name, column_name } if table_name == own => {
                seen.lock().push(column_name.into())
            }
            _ => {}
        }
        if selects > 1 { Authorization::Deny } else { Authorization::Allow }
    }))?;
    let parameters = connection.prepare(trial.text()).map(|statement| statement.parameter_count());
    connection.authorizer(None::<fn(AuthContext<'_>) -> Authorization>)?;
    match parameters.map_err(|error| explained(error.into()))? {
        1 => Ok(std::mem::take(&mut read.lock())),
        _ => Err(CheckError::mistake(ONE_ROW_ONLY)),
    }
}
