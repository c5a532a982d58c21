//! The PostgreSQL engine.

mod array;
mod definitions;
mod dialect;
mod errors;
mod introspect;
mod key_read;
mod language;
mod obstacles;
mod operation;
mod pool;
mod proof;
mod query;
mod query_dialect;
mod read;
mod row_security;
mod sequences;
mod session;
mod size_checks;
mod transaction;
mod types;
mod wire;
mod write;

use std::{
    path::Path,
    sync::{Arc, OnceLock},
};

use ambit_core::{Caller, Error, KeyPath, Problem};
use ambit_engine::{Output, Proof};
use ambit_postgres::Address;
use async_trait::async_trait;

use self::{
    dialect::{PostgresDialect, SYNTAX, type_of},
    obstacles::refuse_if_certain,
    pool::Pool,
    session::{Server, Session},
    wire::{Client, Location},
};
use crate::{
    catalog::{CheckedOperation, Condition, Template},
    config::{DatabaseSpec, Separation, TenantLocation},
    error::{CheckError, DatabaseError},
    execute::{
        Database, Deadline, Failure, ONE_ROW_ONLY, Reader, Result, Rows, SchemaCache, ScopedDatabase,
        SqlLimits, SqlRows, WritableTable, WriteAttempt, WriteCommand, WritePreview, retry_transaction,
    },
    per_tenant::Relocate,
    plan::{ChangeSet, Invocation, MAX_OPERATION_ROWS, Select, SqlPlan},
    schema::{Column, Definitions, Language, OperatorSql, Schema, TableInfo, TableName, columns_mentioned},
    sql::{ConditionSql, Fragment, OwnerLookup, Statement, sql},
    value::Kind,
};

/// Its session has no caller.
pub(super) struct Postgres(Session);

impl Postgres {
    pub(super) fn new(
        address: &Address,
        settings: &DatabaseSpec,
        separation: Option<Separation>,
        folder: &Path,
    ) -> Result<Self, DatabaseError> {
        let server = Server {
            database: address.database().into(),
            pool: Pool::new(address, settings.max_connections(), folder)?.into(),
            dialect: PostgresDialect { zone: settings.time_zone.clone(), unicode_collation: OnceLock::new() },
            row_security: settings.row_security.clone(),
            separation,
            schema: SchemaCache::default(),
            writers_schema: SchemaCache::default(),
        };
        Ok(Self(Session { server: server.into(), caller: None, location: Location::default() }))
    }

    /// Checks some of the operator's SQL, in a read-only transaction.
    async fn check<T>(&self, work: impl AsyncFnOnce(&Client) -> Result<T>) -> Result<T, CheckError> {
        let checked = self.0.read_with(&Deadline::for_internal_query(), work).await;
        checked.map_err(Failure::for_check)
    }
}

#[async_trait]
impl Database for Postgres {
    async fn schema(&self) -> Result<Arc<Schema>, DatabaseError> {
        self.0.schema().await.map_err(Failure::for_operator)
    }

    /// The server does not say which columns an expression reads, so every column that its text could mean counts.
    async fn columns_read(
        &self,
        table: &TableInfo,
        expression: &OperatorSql,
        kind: Kind,
    ) -> Result<Vec<String>, CheckError> {
        let read =
            columns_mentioned(expression.as_str(), table).ok_or_else(|| CheckError::mistake(ONE_ROW_ONLY))?;
        // In `WHERE`, an aggregate is an error.
        let trial = sql!(
            "SELECT FROM {table} WHERE ({expression}\n)::{kind} IS NULL LIMIT 0",
            table = table.sql_name,
            expression,
            kind = type_of(kind),
        );
        let has_parameters = self.check(async |client| match wire::prepare(client, &trial).await?.params() {
            [] => wire::execute(client, &trial).await.map(|_| false),
            _ => Ok(true),
        });
        if has_parameters
            .await
            .map_err(|error| error.prefixed(&format!("{ONE_ROW_ONLY}; PostgreSQL says: ")))?
        {
            return Err(CheckError::mistake(ONE_ROW_ONLY));
        }
        Ok(read)
    }

    async fn check_condition(&self, table: &TableName, condition: &Condition) -> Result<(), CheckError> {
        let trial = ConditionSql { dialect: &self.0.server.dialect, caller: None }.trial(table, condition);
        self.check(async |client| wire::execute(client, &trial).await.map(drop)).await
    }

    async fn sample(&self, statement: Fragment, limit: usize) -> Result<Rows, DatabaseError> {
        self.0.read(&Deadline::for_internal_query(), &statement, limit).await.map_err(Failure::for_operator)
    }

    async fn definitions(&self, table: &TableName) -> Result<Definitions, DatabaseError> {
        definitions::read(&self.0, table).await.map_err(Failure::for_operator)
    }

    /// Takes the cast off each text parameter that meets a `citext` value, which the cast would compare with case.
    async fn prepare_template(&self, template: &mut Template) -> Result<(), CheckError> {
        if self.sample(sql!("SELECT '' FROM pg_type WHERE typname = 'citext'"), 1).await?.rows.is_empty() {
            return Ok(());
        }
        for position in 0..template.slots.len() {
            let Some(untyped) = template.without_text_cast(position) else { continue };
            match self.check(async |client| operation::takes_citext(client, &untyped, position).await).await {
                Ok(true) => *template = untyped,
                Ok(false) | Err(CheckError::Rejected(_)) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    async fn describe(&self, template: &Template, _: bool) -> Result<Vec<Column>, CheckError> {
        let columns = self.check(async |client| operation::describe(client, template).await).await?;
        columns.ok_or_else(|| CheckError::mistake("write each parameter as `{name}`"))
    }

    async fn row_security_problems(&self, tables: &[&TableName]) -> Vec<Problem> {
        let problems = row_security::problems(&self.0, tables).await;
        problems.unwrap_or_else(|failure| vec![KeyPath::of("database").warning(unchecked("roles", failure))])
    }

    async fn write_warnings(&self, tables: &[WritableTable<'_>]) -> Vec<Problem> {
        let warnings = self.0.write_warnings(tables).await;
        warnings.unwrap_or_else(|failure| vec![KeyPath::of("database").warning(unchecked("grants", failure))])
    }

    async fn may_leave_receipts(&self) -> Result<bool, DatabaseError> {
        let may = "coalesce(has_table_privilege(to_regclass('ambit_receipts'), 'INSERT'), has_schema_privilege(current_schema(), 'CREATE'))";
        Ok(!self.sample(sql!("SELECT '' WHERE {may}", may), 1).await?.rows.is_empty())
    }

    async fn operation_warnings(&self, operation: &CheckedOperation) -> Vec<String> {
        self.0
            .operation_warnings(operation)
            .await
            .unwrap_or_else(|failure| vec![unchecked("grants", failure)])
    }

    fn name(&self) -> &str {
        &self.0.server.database
    }

    fn language(&self) -> &'static Language {
        &language::LANGUAGE
    }

    fn has_functions(&self) -> bool {
        true
    }

    fn for_caller(&self, caller: &Caller) -> Arc<dyn ScopedDatabase> {
        Arc::new(Session { caller: Some(caller.clone()), ..self.0.clone() })
    }
}

impl Relocate for Postgres {
    fn at(&self, TenantLocation { name, .. }: &TenantLocation) -> Option<Arc<dyn Database>> {
        let own = Some(name.as_str().into());
        let location = match self.0.server.separation? {
            Separation::Schema => Location { schema: own, database: None },
            Separation::Database if name != self.name() => Location { database: own, schema: None },
            Separation::Database | Separation::File => return None,
        };
        Some(Arc::new(Self(Session { location, ..self.0.clone() })))
    }
}

fn unchecked(subject: &str, failure: Failure) -> String {
    format!("its {subject} cannot be checked: {}", failure.for_operator())
}

#[async_trait]
impl Reader for Session {
    async fn fetch(&self, select: &Select, deadline: &Deadline) -> Result<Rows, Error> {
        self.read_select(select, deadline).await.map_err(Failure::for_read)
    }
}

#[async_trait]
impl ScopedDatabase for Session {
    fn caller(&self) -> Option<&Caller> {
        self.caller.as_ref()
    }

    fn explain_select(&self, select: &Select) -> Result<Statement, Error> {
        Ok(SYNTAX.render(&self.sql_context()?.select(select, OwnerLookup::Join)?))
    }

    fn explain_sql(&self, plan: &SqlPlan) -> Result<Statement, Error> {
        Ok(SYNTAX.render(&self.sql_context()?.query(plan)?))
    }

    async fn run_sql(
        &self,
        plan: Arc<SqlPlan>,
        limits: SqlLimits,
        deadline: Deadline,
    ) -> Result<SqlRows, Error> {
        Box::pin(self.run_query(&plan, limits, &deadline))
            .await
            .map_err(|failure| failure.for_sql(&plan, limits))
    }

    fn explain_operation(&self, invocation: &Invocation) -> Statement {
        SYNTAX.render(&self.operation_sql(invocation))
    }

    async fn invoke(&self, invocation: Arc<Invocation>, deadline: Deadline) -> Result<Rows, Error> {
        let rows = self.read(&deadline, &self.operation_sql(&invocation), MAX_OPERATION_ROWS).await;
        rows.map_err(|failure| failure.for_command(&WriteCommand::Operation(invocation)))
    }

    async fn check_permitted(&self, operation: &CheckedOperation, deadline: &Deadline) -> Result<(), Error> {
        let find = || Box::pin(self.operation_obstacles(operation, deadline));
        retry_transaction(&self.server.pool.connections, deadline, find)
            .await
            .and_then(refuse_if_certain)
            .map_err(Failure::for_read)
    }

    async fn preview(&self, set: Arc<ChangeSet>, deadline: Deadline) -> Result<WritePreview, Error> {
        let preview = retry_transaction(&self.server.pool.connections, &deadline, || {
            Box::pin(self.try_reading(&set, &deadline, |writer| writer.preview()))
        })
        .await;
        preview.map_err(|failure| failure.for_command(&WriteCommand::Rows(set)))
    }

    async fn sees_changes(&self, set: Arc<ChangeSet>, deadline: Deadline) -> Result<bool, Error> {
        let look = || Box::pin(self.try_reading(&set, &deadline, |writer| writer.is_visible()));
        match retry_transaction(&self.server.pool.connections, &deadline, look).await {
            // Under row-level security, this caller's own role may not read the table.
            Err(Failure::Database(DatabaseError::Privilege(_))) => Ok(false),
            verdict => verdict.map_err(Failure::for_read),
        }
    }

    async fn write_and_roll_back(&self, sets: Vec<Arc<ChangeSet>>, deadline: Deadline) -> Result<(), Error> {
        let write = || Box::pin(self.try_write_and_roll_back(&sets, &deadline));
        retry_transaction(&self.server.pool.connections, &deadline, write).await.map_err(Failure::for_read)
    }

    async fn write(
        &self,
        command: WriteCommand,
        attempt: WriteAttempt,
        deadline: Deadline,
    ) -> Result<Output, Error> {
        // An operator may have had the write sent again while the server could not be asked about it.
        let earlier = self.proof(&attempt, attempt.effect.prepared.as_ref(), &deadline).await;
        if let Proof::Happened(output) = earlier.map_err(Failure::for_read)? {
            return Ok(output);
        }
        let write = || Box::pin(self.try_write(&command, &attempt, &deadline));
        retry_transaction(&self.server.pool.connections, &deadline, write)
            .await
            .map_err(|failure| failure.for_command(&command))
    }

    async fn prove(&self, attempt: WriteAttempt, deadline: Deadline) -> Result<Proof, Error> {
        self.proof(&attempt, attempt.effect.prepared.as_ref(), &deadline).await.map_err(Failure::for_read)
    }
}
