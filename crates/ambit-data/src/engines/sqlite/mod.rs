//! The SQLite engine. Only a write changes the file, and nothing creates it.

mod check;
mod connect;
mod dialect;
mod errors;
mod fetch;
mod file;
mod functions;
mod introspect;
mod language;
mod math;
mod memory;
mod operation;
mod pending_writer;
mod pool;
mod query;
mod receipt;
mod transaction;
mod types;
mod unreadable;
mod wire;
mod write;

use std::{path::Path, sync::Arc};

use ambit_core::{Caller, Error};
use ambit_engine::{Output, Proof, ShareOwner};
use async_trait::async_trait;
use rusqlite::Connection;

use self::{
    dialect::{SYNTAX, SqliteDialect},
    fetch::PreparedSelect,
    file::{SqliteFile, SqliteSession},
};
use crate::{
    catalog::{Condition, Template},
    config::{DatabaseSpec, TenantLocation},
    error::{CheckError, DatabaseError},
    execute::{
        Database, Deadline, Failure, Reader, Result, Rows, ScopedDatabase, SqlLimits, SqlRows, WriteAttempt,
        WriteCommand, WritePreview,
    },
    per_tenant::Relocate,
    plan::{ChangeSet, Invocation, MAX_OPERATION_ROWS, Select, SqlPlan},
    schema::{Column, Definitions, Language, OperatorSql, Schema, TableInfo, TableName},
    sql::{ConditionSql, Fragment, OwnerLookup, Statement},
    value::{Cell, Kind},
};

pub(super) struct Sqlite(Arc<SqliteFile>);

impl Sqlite {
    pub(super) fn new(folder: &Path, file: &Path, settings: &DatabaseSpec) -> Self {
        Self(SqliteFile::new(folder, file, settings).into())
    }

    /// Runs one of Ambit's own queries on a read-only connection.
    async fn read<T: Send + 'static>(
        &self,
        work: impl FnMut(&mut Connection) -> Result<T> + Send + 'static,
    ) -> Result<T, DatabaseError> {
        self.0
            .readers
            .run(ShareOwner::Host, Deadline::for_internal_query(), work)
            .await
            .map_err(Failure::for_operator)
    }

    /// Checks some of the operator's SQL. The pool retries if the file is locked, and not if the SQL is rejected.
    async fn check<T: Send + 'static>(
        &self,
        check: impl Fn(&mut Connection) -> Result<T, CheckError> + Send + 'static,
    ) -> Result<T, CheckError> {
        let work = move |connection: &mut Connection| match check(connection) {
            Err(CheckError::Database(error)) => Err(error.into()),
            checked => Ok(checked),
        };
        self.read(work).await?
    }
}

#[async_trait]
impl Database for Sqlite {
    async fn schema(&self) -> Result<Arc<Schema>, DatabaseError> {
        let file = self.0.clone();
        self.read(move |connection| Ok(file.schema(&*connection.transaction()?)?)).await
    }

    async fn columns_read(
        &self,
        table: &TableInfo,
        expression: &OperatorSql,
        _: Kind,
    ) -> Result<Vec<String>, CheckError> {
        let table = table.sql_name.clone();
        let expression = expression.clone();
        self.check(move |connection| check::columns_read(connection, &table, &expression)).await
    }

    async fn check_condition(&self, table: &TableName, condition: &Condition) -> Result<(), CheckError> {
        let trial =
            SYNTAX.render(&ConditionSql { dialect: &SqliteDialect, caller: None }.trial(table, condition));
        self.check(move |connection| check::check_condition(connection, &trial)).await
    }

    async fn sample(&self, statement: Fragment, limit: usize) -> Result<Rows, DatabaseError> {
        let statement = SYNTAX.render_in(self.0.files.shared.as_ref().map(|_| "main"), &statement);
        self.read(move |connection| Ok(wire::fetch(connection, &statement, limit)?)).await
    }

    async fn definitions(&self, table: &TableName) -> Result<Definitions, DatabaseError> {
        let name = table.clone();
        let checks =
            self.read(move |connection| Ok(introspect::create_statement(connection, &name)?)).await?;
        Ok(Definitions { checks, ..Definitions::default() })
    }

    async fn prepare_template(&self, template: &mut Template) -> Result<(), CheckError> {
        let statement = operation::statement(template, |_| Cell::Null);
        self.check(move |connection| check::check_quoted_names(connection, &statement)).await
    }

    async fn describe(&self, template: &Template, writes: bool) -> Result<Vec<Column>, CheckError> {
        let statement = operation::statement(template, |_| Cell::Null);
        self.check(move |connection| check::describe(connection, &statement, writes)).await
    }

    fn name(&self) -> &str {
        &self.0.name
    }

    fn language(&self) -> &'static Language {
        &language::LANGUAGE
    }

    fn has_functions(&self) -> bool {
        false
    }

    fn for_caller(&self, caller: &Caller) -> Arc<dyn ScopedDatabase> {
        Arc::new(SqliteSession { file: self.0.clone(), caller: caller.clone() })
    }
}

impl Relocate for Sqlite {
    fn at(&self, location: &TenantLocation) -> Option<Arc<dyn Database>> {
        Some(Arc::new(Self(self.0.at(location)?.into())))
    }
}

#[async_trait]
impl Reader for SqliteSession {
    async fn fetch(&self, select: &Select, deadline: &Deadline) -> Result<Rows, Error> {
        let fetch = PreparedSelect::new(self, select, deadline)?;
        if select.is_lookup()
            && let Some(rows) = self.file.readers.run_inline(|connection| fetch.run_lookup(connection))
        {
            return Ok(rows);
        }
        let rows = self
            .file
            .readers
            .run(self.share_owner(), deadline.clone(), move |connection| fetch.run(connection));
        rows.await.map_err(Failure::for_read)
    }
}

#[async_trait]
impl ScopedDatabase for SqliteSession {
    fn caller(&self) -> Option<&Caller> {
        Some(&self.caller)
    }

    fn explain_select(&self, select: &Select) -> Result<Statement, Error> {
        self.render(select, OwnerLookup::Join)
    }

    fn explain_sql(&self, plan: &SqlPlan) -> Result<Statement, Error> {
        self.render_query(plan)
    }

    async fn run_sql(
        &self,
        plan: Arc<SqlPlan>,
        limits: SqlLimits,
        deadline: Deadline,
    ) -> Result<SqlRows, Error> {
        self.run_query(plan.clone(), limits, deadline).await.map_err(|failure| failure.for_sql(&plan, limits))
    }

    fn explain_operation(&self, invocation: &Invocation) -> Statement {
        self.operation_statement(invocation)
    }

    async fn invoke(&self, invocation: Arc<Invocation>, deadline: Deadline) -> Result<Rows, Error> {
        let statement = self.operation_statement(&invocation);
        let read =
            move |connection: &mut Connection| Ok(wire::fetch(connection, &statement, MAX_OPERATION_ROWS)?);
        self.file.readers.run(self.share_owner(), deadline, read).await.map_err(Failure::for_read)
    }

    async fn preview(&self, set: Arc<ChangeSet>, deadline: Deadline) -> Result<WritePreview, Error> {
        let session = self.clone();
        let preview = move |connection: &mut Connection| {
            session.try_reading(connection, &set, |writer| writer.preview())
        };
        self.file.readers.run(self.share_owner(), deadline, preview).await.map_err(Failure::for_read)
    }

    async fn sees_changes(&self, set: Arc<ChangeSet>, deadline: Deadline) -> Result<bool, Error> {
        let session = self.clone();
        let look = move |connection: &mut Connection| {
            session.try_reading(connection, &set, |writer| writer.is_visible())
        };
        self.file.readers.run(self.share_owner(), deadline, look).await.map_err(Failure::for_read)
    }

    async fn write_and_roll_back(&self, sets: Vec<Arc<ChangeSet>>, deadline: Deadline) -> Result<(), Error> {
        let session = self.clone();
        let write = move |connection: &mut Connection| session.try_write_and_roll_back(connection, &sets);
        self.file.writer.run(self.share_owner(), deadline, write).await.map_err(Failure::for_read)
    }

    async fn write(
        &self,
        command: WriteCommand,
        attempt: WriteAttempt,
        deadline: Deadline,
    ) -> Result<Output, Error> {
        let session = self.clone();
        let to_run = command.clone();
        let written = self.file.writer.run(self.share_owner(), deadline.clone(), move |connection| {
            session.try_write(connection, &to_run, &attempt, &deadline)
        });
        written.await.map_err(|failure| failure.for_command(&command))
    }

    async fn prove(&self, attempt: WriteAttempt, deadline: Deadline) -> Result<Proof, Error> {
        if !attempt.leaves_receipt {
            return Ok(Proof::None);
        }
        let prove = move |connection: &mut Connection| Ok(receipt::prove(connection, &attempt.effect)?);
        self.file.writer.run(self.share_owner(), deadline, prove).await.map_err(Failure::for_read)
    }
}
