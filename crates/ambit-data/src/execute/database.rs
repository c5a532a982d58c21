//! The traits that a database engine implements.

use std::sync::Arc;

use ambit_core::{Caller, Error, Problem};
use ambit_engine::{Output, Proof, RowOperation};
use async_trait::async_trait;

use super::{
    attempt::WriteAttempt,
    command::WriteCommand,
    deadline::Deadline,
    rows::Rows,
    sql::{SqlLimits, SqlRows},
    write::WritePreview,
};
use crate::{
    catalog::{CheckedOperation, Condition, Template},
    error::{CheckError, DatabaseError},
    plan::{ChangeSet, Invocation, Select, SqlPlan},
    schema::{Column, Definitions, Language, OperatorSql, Schema, TableInfo, TableName},
    sql::{Fragment, Statement},
    value::Kind,
};

/// What the operator is told about a computed field that is more than an expression over its row.
pub(crate) const ONE_ROW_ONLY: &str =
    "write one expression over this row's columns, with no subquery or parameter";

/// A database with its connection pools. It keeps nothing of any catalog, so several catalogs can share it.
#[async_trait]
pub trait Database: Send + Sync + 'static {
    /// The current schema. It is read again only if it has changed.
    async fn schema(&self) -> Result<Arc<Schema>, DatabaseError>;

    /// The columns that a computed field reads. It rejects anything but an expression over one row.
    async fn columns_read(
        &self,
        table: &TableInfo,
        expression: &OperatorSql,
        kind: Kind,
    ) -> Result<Vec<String>, CheckError>;

    /// Has the database compile the condition over this table, without running it.
    async fn check_condition(&self, table: &TableName, condition: &Condition) -> Result<(), CheckError>;

    /// Runs a read that is confined to no tenant. Its rows may inform a check, and must be shown to nobody.
    async fn sample(&self, statement: Fragment, limit: usize) -> Result<Rows, DatabaseError>;

    async fn definitions(&self, table: &TableName) -> Result<Definitions, DatabaseError>;

    /// Makes the checks and adjustments that this engine needs once for each operation, when a catalog is built.
    async fn prepare_template(&self, template: &mut Template) -> Result<(), CheckError>;

    /// The columns of an operation's result. It does not run the statement.
    async fn describe(&self, template: &Template, writes: bool) -> Result<Vec<Column>, CheckError>;

    /// Reports where the database's own row-level security would not protect these tables.
    async fn row_security_problems(&self, _tables: &[&TableName]) -> Vec<Problem> {
        Vec::new()
    }

    /// Reports what would stop writes to these tables, such as a missing grant.
    async fn write_warnings(&self, _tables: &[WritableTable<'_>]) -> Vec<Problem> {
        Vec::new()
    }

    /// Whether Ambit's user can write receipts, and create their table if it is missing.
    async fn may_leave_receipts(&self) -> Result<bool, DatabaseError> {
        Ok(true)
    }

    /// Reports what would stop the writes of this operation.
    async fn operation_warnings(&self, _operation: &CheckedOperation) -> Vec<String> {
        Vec::new()
    }

    /// The name that approvals are bound to. It differs between an app's databases, and stays the same when the
    /// project's folder or the server moves.
    fn name(&self) -> &str;

    fn language(&self) -> &'static Language;

    /// Whether an operation can call a stored function.
    fn has_functions(&self) -> bool;

    fn for_caller(&self, caller: &Caller) -> Arc<dyn ScopedDatabase>;
}

pub struct WritableTable<'a> {
    pub(crate) entity: &'a str,
    pub(crate) name: &'a TableName,
    /// What its statements do, each with the columns that it may need to set. A soft delete is an update.
    pub(crate) statements: Vec<(RowOperation, Vec<&'a String>)>,
}

/// Runs selects for one caller.
#[async_trait]
pub trait Reader: Send + Sync + 'static {
    /// It must confine every table to the caller's tenant, and fail if that is needed and there is none.
    async fn fetch(&self, select: &Select, deadline: &Deadline) -> Result<Rows, Error>;
}

/// A database as one caller sees it. Its writes are confined as its reads are.
#[async_trait]
pub trait ScopedDatabase: Reader {
    /// `None` for Ambit's own queries.
    fn caller(&self) -> Option<&Caller>;

    fn explain_select(&self, select: &Select) -> Result<Statement, Error>;

    fn explain_sql(&self, plan: &SqlPlan) -> Result<Statement, Error>;

    /// Runs a caller's query, read-only and within these limits.
    async fn run_sql(
        &self,
        plan: Arc<SqlPlan>,
        limits: SqlLimits,
        deadline: Deadline,
    ) -> Result<SqlRows, Error>;

    fn explain_operation(&self, invocation: &Invocation) -> Statement;

    /// Runs an operation that only reads.
    async fn invoke(&self, invocation: Arc<Invocation>, deadline: Deadline) -> Result<Rows, Error>;

    /// Fails if the database is sure to refuse this operation's writes, whatever its arguments.
    async fn check_permitted(
        &self,
        _operation: &CheckedOperation,
        _deadline: &Deadline,
    ) -> Result<(), Error> {
        Ok(())
    }

    /// Makes every check of a write that reading alone can make.
    async fn preview(&self, set: Arc<ChangeSet>, deadline: Deadline) -> Result<WritePreview, Error>;

    /// Whether this caller may see the rows of a write that someone else has proposed.
    async fn sees_changes(&self, set: Arc<ChangeSet>, deadline: Deadline) -> Result<bool, Error>;

    /// Makes the changes in one transaction, and rolls it back.
    async fn write_and_roll_back(&self, sets: Vec<Arc<ChangeSet>>, deadline: Deadline) -> Result<(), Error>;

    /// Checks, writes and commits in one transaction.
    async fn write(
        &self,
        command: WriteCommand,
        attempt: WriteAttempt,
        deadline: Deadline,
    ) -> Result<Output, Error>;

    /// Whether an earlier attempt committed. It waits until that attempt has ended.
    async fn prove(&self, attempt: WriteAttempt, deadline: Deadline) -> Result<Proof, Error>;
}
