//! Runs a caller's SQL.

use std::{collections::HashSet, sync::Arc};

use jiff::tz::TimeZone;
use rusqlite::{
    Connection, ErrorCode,
    hooks::{AuthAction, AuthContext, Authorization},
    limits::Limit,
};

use super::{
    dialect::{SYNTAX, SqliteDialect},
    errors::message,
    file::SqliteSession,
    functions,
    language::TABLE_FUNCTIONS,
    memory, wire,
};
use crate::{
    error::DatabaseError,
    execute::{Deadline, Failure, Result, SqlError, SqlLimits, SqlRows},
    plan::SqlPlan,
    schema::{Column, listed},
    sql::{CTE_PREFIX, ColumnSql, Dialect, Fragment, QueryDialect, SqlContext, Statement, Syntax, sql},
    value::Kind,
};

/// Unlike a name in double quotes, one in backticks is never read as a string.
const QUERY_SYNTAX: Syntax = Syntax { identifier_quote: '`', ..SYNTAX };

impl SqliteSession {
    pub(super) fn render_query(&self, plan: &SqlPlan) -> Result<Statement, ambit_core::Error> {
        Ok(QUERY_SYNTAX.render(&SqlContext { dialect: &SqliteDialect, caller: &self.caller }.query(plan)?))
    }

    pub(super) async fn run_query(
        &self,
        plan: Arc<SqlPlan>,
        limits: SqlLimits,
        deadline: Deadline,
    ) -> Result<SqlRows> {
        let statement = self.render_query(&plan)?;
        let file = self.file.clone();
        let until = deadline.clone();
        let run = move |connection: &mut Connection| {
            if !memory::is_counted() {
                return Err(DatabaseError::Other(
                    "SQLite's allocator was replaced, so SQL has no limit on memory".into(),
                )
                .into());
            }
            connection.execute_batch("BEGIN")?;
            // Once a column is gone, SQLite would look for its name in the caller's own tables.
            let schema = file.schema(connection)?;
            plan.tables.iter().try_for_each(|table| table.check_columns(&schema))?;
            restrict(connection, &plan, limits, &until)?;
            let found = memory::limited(limits.memory_bytes, || {
                wire::fetch_once(connection, &statement, limits.rows)
            });
            connection.authorizer(None::<fn(AuthContext<'_>) -> Authorization>)?;
            if !connection.is_autocommit() {
                connection.execute_batch("ROLLBACK")?;
            }
            let found = found.map_err(|error| failure(error, &statement))?;
            Ok(SqlRows { rows: found.rows, more: found.more, kinds: Vec::new() })
        };
        self.file.query_readers.run(self.share_owner(), deadline, run).await
    }
}

/// Sets the limits, and a second wall behind the compiler: the statement may read only its entities' tables.
fn restrict(
    connection: &mut Connection,
    plan: &SqlPlan,
    limits: SqlLimits,
    deadline: &Deadline,
) -> rusqlite::Result<()> {
    connection
        .set_limit(Limit::SQLITE_LIMIT_LENGTH, i32::try_from(limits.memory_bytes / 4).unwrap_or(i32::MAX))?;
    functions::register_cost_check(connection, Some(deadline.clone()))?;
    let tables = plan.tables.iter().flat_map(|table| table.dependencies());
    let tables = HashSet::<_>::from_iter(tables.map(|table| table.sql_name.table.clone()));
    connection.authorizer(Some(move |AuthContext { action, accessor, .. }: AuthContext<'_>| {
        let is_in_a_view = accessor.is_some_and(|name| !name.starts_with(CTE_PREFIX));
        let is_allowed = match action {
            AuthAction::Select | AuthAction::Recursive | AuthAction::Function { .. } => true,
            // A count of a view's or a subquery's rows is reported as a read of no column.
            AuthAction::Read { table_name, column_name } => {
                tables.contains(table_name)
                    || is_in_a_view
                    || column_name.is_empty()
                    || listed(TABLE_FUNCTIONS, table_name).is_some()
            }
            _ => false,
        };
        if is_allowed { Authorization::Allow } else { Authorization::Deny }
    }))
}

fn failure(error: rusqlite::Error, statement: &Statement) -> Failure {
    let at = match &error {
        rusqlite::Error::SqlInputError { offset, .. } => {
            usize::try_from(*offset).ok().and_then(|offset| statement.position_of(offset))
        }
        _ => None,
    };
    match error.sqlite_error_code() {
        Some(ErrorCode::OutOfMemory | ErrorCode::TooBig) => Failure::InQuery(SqlError::TooLarge),
        None | Some(ErrorCode::Unknown | ErrorCode::TypeMismatch) => Failure::InQuery(SqlError::Rejected {
            reason: message(error),
            details: String::new(),
            at,
            may_show_a_value: at.is_none(),
        }),
        Some(_) => error.into(),
    }
}

impl QueryDialect for SqliteDialect {
    fn read_natively(&self, stored: &ColumnSql<'_>) -> Fragment {
        self.read(stored)
    }

    /// A boolean that is stored as a word becomes 1 or 0, or `active = true` would miss it.
    fn shown(&self, value: &ColumnSql<'_>, _: &TimeZone) -> Option<Fragment> {
        (value.column.kind == Kind::Boolean).then(|| sql!("coalesce(ambit_boolean({value}), {value})", value))
    }

    fn as_stored(&self, _: &Fragment, _: &Column) -> Option<Fragment> {
        None
    }

    fn before_time_zone(&self, shown: &ColumnSql<'_>, _: &TimeZone) -> Fragment {
        shown.sql.clone()
    }

    fn function(&self, name: &'static str, _: Option<&Column>) -> Fragment {
        sql!("{name}", name)
    }

    fn string_argument(&self, _: &str, parameter: Fragment) -> Fragment {
        parameter
    }

    fn checked(&self, _: &str, operands: &[Fragment], operation: Fragment) -> Fragment {
        let [first, second, ..] = operands else { return operation };
        sql!(
            "CASE WHEN ambit_affords(1.0 * octet_length({first}) * octet_length({second})) THEN {operation} END",
            first,
            second,
            operation
        )
    }

    fn checked_pattern(&self, value: &Fragment, pattern: Fragment) -> Fragment {
        self.checked("like", &[value.clone(), pattern.clone()], pattern)
    }

    fn may_collect(&self, _: &[Fragment]) -> Option<Fragment> {
        None
    }

    fn previous_step(&self, name: Fragment) -> Fragment {
        name
    }
}
