//! The engine for MySQL and MariaDB.

mod connect;
mod dialect;
mod errors;
mod flavor;
mod introspect;
mod language;
mod obstacles;
mod operation;
mod query_dialect;
mod read;
mod receipt;
mod session;
mod time_zones;
mod transaction;
mod types;
mod values;
mod wire;
mod write;

use std::{
    path::Path,
    sync::{Arc, OnceLock},
};

use ambit_core::{Caller, Error, KeyPath, Problem};
use ambit_engine::{Output, Proof};
use async_trait::async_trait;

use self::{
    connect::Connector,
    dialect::MySqlDialect,
    session::{Server, Session, Settings},
    wire::SYNTAX,
};
use crate::{
    catalog::{CheckedOperation, Condition, Template},
    config::{DatabaseSpec, MySqlUrl, TenantLocation},
    error::{CheckError, DatabaseError},
    execute::{
        Connections, Database, Deadline, Failure, ONE_ROW_ONLY, Reader, Rows, SchemaCache, ScopedDatabase,
        SqlLimits, SqlRows, WritableTable, WriteAttempt, WriteCommand, WritePreview, retry_transaction,
    },
    per_tenant::Relocate,
    plan::{ChangeSet, Invocation, Select, SqlPlan},
    schema::{Column, Definitions, Language, OperatorSql, Schema, TableInfo, TableName, columns_mentioned},
    sql::{ConditionSql, Fragment, OwnerLookup, Statement, sql},
    value::Kind,
};

/// Its session has no caller.
pub(super) struct MySql(Session);

impl MySql {
    pub(super) fn new(url: &MySqlUrl, settings: &DatabaseSpec, folder: &Path) -> Result<Self, DatabaseError> {
        let server = Server {
            database: url.database.clone(),
            connector: Connector::new(url, folder)?,
            connections: Connections::new(settings.max_connections()),
            dialect: MySqlDialect { zone: settings.time_zone.clone(), flavor: OnceLock::new() },
            names_ignore_case: OnceLock::new(),
            schema: SchemaCache::default(),
            checked_tables: Default::default(),
        };
        Ok(Self(Session { server: server.into(), caller: None, database: None }))
    }
}

#[async_trait]
impl Database for MySql {
    async fn schema(&self) -> Result<Arc<Schema>, DatabaseError> {
        self.0.schema(&Deadline::for_internal_query()).await.map_err(Failure::for_operator)
    }

    async fn columns_read(
        &self,
        table: &TableInfo,
        expression: &OperatorSql,
        _: Kind,
    ) -> Result<Vec<String>, CheckError> {
        let read =
            columns_mentioned(expression.as_str(), table).ok_or_else(|| CheckError::mistake(ONE_ROW_ONLY))?;
        // In `WHERE`, an aggregate is an error.
        let trial =
            sql!("SELECT 1 FROM {table} WHERE ({expression}\n) IS NULL", table = table.sql_name, expression);
        let described = self.0.describe(&trial, &Deadline::for_internal_query()).await;
        match described.map_err(|failure| {
            failure.for_check().prefixed(&format!("{ONE_ROW_ONLY}; the database says: "))
        })? {
            Some(_) => Ok(read),
            None => Err(CheckError::mistake(ONE_ROW_ONLY)),
        }
    }

    async fn check_condition(&self, table: &TableName, condition: &Condition) -> Result<(), CheckError> {
        let trial = ConditionSql { dialect: &self.0.server.dialect, caller: None }.trial(table, condition);
        self.0.describe(&trial, &Deadline::for_internal_query()).await.map(drop).map_err(Failure::for_check)
    }

    async fn sample(&self, statement: Fragment, limit: usize) -> Result<Rows, DatabaseError> {
        let settings = Settings { row_limit: Some(limit + 1), ..self.0.settings() };
        self.0
            .read(&statement, limit, settings, &Deadline::for_internal_query())
            .await
            .map_err(Failure::for_operator)
    }

    async fn definitions(&self, table: &TableName) -> Result<Definitions, DatabaseError> {
        let rows = self.sample(sql!("SHOW CREATE TABLE {table}", table), 1).await?.rows;
        // A check's strings are printed with their character set, and with backslashes.
        let standard = |text: &str| text.replace("_utf8mb4'", "'").replace(r"\'", "''");
        let checks = rows.iter().filter_map(|row| row.get(1)?.as_text().map(standard));
        Ok(Definitions { checks: checks.collect(), ..Definitions::default() })
    }

    async fn prepare_template(&self, template: &mut Template) -> Result<(), CheckError> {
        template.compared_columns = operation::compared_columns(template, &*self.schema().await?);
        Ok(())
    }

    async fn describe(&self, template: &Template, _: bool) -> Result<Vec<Column>, CheckError> {
        let statement = self.0.operation_sql(template, None);
        let columns =
            self.0.describe(&statement, &Deadline::for_internal_query()).await.map_err(Failure::for_check)?;
        columns.ok_or_else(|| CheckError::mistake("write each parameter as `{name}`"))
    }

    async fn write_warnings(&self, tables: &[WritableTable<'_>]) -> Vec<Problem> {
        self.0.write_warnings(tables).await.unwrap_or_else(|failure| {
            vec![
                KeyPath::of("database")
                    .warning(format!("its grants cannot be checked: {}", failure.for_operator())),
            ]
        })
    }

    async fn may_leave_receipts(&self) -> Result<bool, DatabaseError> {
        self.0.may_leave_receipts().await.map_err(Failure::for_operator)
    }

    async fn operation_warnings(&self, operation: &CheckedOperation) -> Vec<String> {
        let schema = self.schema().await;
        Vec::from_iter(schema.ok().and_then(|schema| obstacles::of_operation(operation, &schema)))
    }

    fn name(&self) -> &str {
        &self.0.server.database
    }

    fn language(&self) -> &'static Language {
        language::of(self.0.server.dialect.flavor())
    }

    /// They take no named arguments. A statement can call one all the same.
    fn has_functions(&self) -> bool {
        false
    }

    fn for_caller(&self, caller: &Caller) -> Arc<dyn ScopedDatabase> {
        Arc::new(Session { caller: Some(caller.clone()), ..self.0.clone() })
    }
}

impl Relocate for MySql {
    /// Only the sample tenant is located before the first connection.
    fn at(&self, TenantLocation { name, without_capitals }: &TenantLocation) -> Option<Arc<dyn Database>> {
        let is_anothers = without_capitals.is_some() && self.0.server.names_ignore_case.get() == Some(&true);
        if is_anothers || name.eq_ignore_ascii_case(self.name()) {
            return None;
        }
        Some(Arc::new(Self(Session { database: Some(name.as_str().into()), ..self.0.clone() })))
    }
}

#[async_trait]
impl Reader for Session {
    async fn fetch(&self, select: &Select, deadline: &Deadline) -> Result<Rows, Error> {
        Box::pin(self.read_select(select, deadline)).await.map_err(Failure::for_read)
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
        SYNTAX.render(&self.operation_sql(&invocation.operation.template, Some(invocation)))
    }

    async fn invoke(&self, invocation: Arc<Invocation>, deadline: Deadline) -> Result<Rows, Error> {
        let rows = Box::pin(self.read_operation(&invocation, &deadline)).await;
        rows.map_err(|failure| failure.for_command(&WriteCommand::Operation(invocation)))
    }

    async fn check_permitted(&self, operation: &CheckedOperation, deadline: &Deadline) -> Result<(), Error> {
        let check = async {
            obstacles::refuse(obstacles::of_operation(operation, &*self.schema(deadline).await?))?;
            self.describe(&self.operation_sql(&operation.template, None), deadline).await.map(drop)
        };
        Box::pin(check).await.map_err(Failure::for_read)
    }

    async fn preview(&self, set: Arc<ChangeSet>, deadline: Deadline) -> Result<WritePreview, Error> {
        let look = || Box::pin(self.try_reading(&set, &deadline, |writer| writer.preview()));
        let preview = retry_transaction(&self.server.connections, &deadline, look).await;
        preview.map_err(|failure| failure.for_command(&WriteCommand::Rows(set)))
    }

    async fn sees_changes(&self, set: Arc<ChangeSet>, deadline: Deadline) -> Result<bool, Error> {
        let look = || Box::pin(self.try_reading(&set, &deadline, |writer| writer.is_visible()));
        retry_transaction(&self.server.connections, &deadline, look).await.map_err(Failure::for_read)
    }

    async fn write_and_roll_back(&self, sets: Vec<Arc<ChangeSet>>, deadline: Deadline) -> Result<(), Error> {
        let write = || Box::pin(self.try_write_and_roll_back(&sets, &deadline));
        retry_transaction(&self.server.connections, &deadline, write).await.map_err(Failure::for_read)
    }

    async fn write(
        &self,
        command: WriteCommand,
        attempt: WriteAttempt,
        deadline: Deadline,
    ) -> Result<Output, Error> {
        // An operator may have had the write sent again while the server could not be asked about it.
        if let Proof::Happened(output) = self
            .proof(&attempt, attempt.effect.prepared.as_ref(), &deadline)
            .await
            .map_err(Failure::for_read)?
        {
            return Ok(output);
        }
        let write = || Box::pin(self.try_write(&command, &attempt, &deadline));
        let written = retry_transaction(&self.server.connections, &deadline, write).await;
        written.map_err(|failure| failure.for_command(&command))
    }

    async fn prove(&self, attempt: WriteAttempt, deadline: Deadline) -> Result<Proof, Error> {
        self.proof(&attempt, attempt.effect.prepared.as_ref(), &deadline).await.map_err(Failure::for_read)
    }
}
