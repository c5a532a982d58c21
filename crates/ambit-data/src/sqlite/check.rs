//! Has SQLite check the operator's SQL, by compiling it without running it.

use std::sync::Arc;

use parking_lot::Mutex;
use rusqlite::{
    Connection, ErrorCode, Statement,
    config::DbConfig,
    hooks::{AuthAction, AuthContext, Authorization},
};

use super::pool::message;
use crate::{DatabaseError, error::CheckError, schema::TableInfo, transport::ONE_ROW};

impl From<rusqlite::Error> for CheckError {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            Some(ErrorCode::AuthorizationForStatementDenied) => Self::mistake(message(error)),
            None | Some(ErrorCode::Unknown) => Self::mismatch(message(error)),
            Some(_) => DatabaseError::from(error).into(),
        }
    }
}

/// A connection compiles against the schema that it last saw. Running any query brings that up to date.
fn refresh_schema(connection: &Connection) -> rusqlite::Result<()> {
    connection.prepare_cached("SELECT 1 FROM sqlite_schema LIMIT 1")?.exists([]).map(drop)
}

pub(super) fn compile<'c>(connection: &'c Connection, sql: &str) -> rusqlite::Result<Statement<'c>> {
    refresh_schema(connection)?;
    connection.prepare(sql)
}

/// SQLite reads `"price"` as a string once no column has that name. Without this check, a statement would go on
/// running after a migration, and give wrong answers.
pub(super) fn check_quoted_names(connection: &Connection, sql: &str) -> Result<(), CheckError> {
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

/// The columns that a computed field reads. A subquery could read other tenants' rows, so it is refused.
pub(super) fn columns_read(
    connection: &mut Connection,
    table: &TableInfo,
    expression: &str,
) -> Result<Vec<String>, CheckError> {
    // In `WHERE`, an aggregate is an error. The parameter shows that no comment has swallowed the rest.
    let sql = format!("SELECT ({expression}\n) FROM {} WHERE ({expression}\n) IS ?", table.quoted);
    let explained = |error: CheckError| error.prefixed(&format!("{ONE_ROW}; SQLite says: "));
    check_quoted_names(connection, &sql).map_err(explained)?;

    let read = Arc::new(Mutex::new(Vec::new()));
    let seen = read.clone();
    let own = table.name.clone();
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
    let parameters = connection.prepare(&sql).map(|statement| statement.parameter_count());
    connection.authorizer(None::<fn(AuthContext<'_>) -> Authorization>)?;
    match parameters.map_err(|error| explained(error.into()))? {
        1 => Ok(std::mem::take(&mut read.lock())),
        _ => Err(CheckError::mistake(ONE_ROW)),
    }
}
