//! A schema, database or file for each tenant.
//!
//! [`PerTenant`] stands before an engine. It checks the configuration against one sample tenant, and leads each call to
//! its caller's own tables. It keeps nothing for any tenant, so their number costs no time or memory.

mod locator;
mod scoped;

use std::sync::Arc;

use ambit_core::{Caller, Problem, text::quoted};
use async_trait::async_trait;

pub(crate) use self::locator::Relocate;
use self::{locator::Locator, scoped::TenantSession};
use crate::{
    catalog::{CheckedOperation, Condition, Template},
    config::PerTenantSpec,
    error::{CheckError, DatabaseError},
    execute::{Database, Rows, ScopedDatabase, WritableTable},
    schema::{Column, Definitions, Language, OperatorSql, Schema, TableInfo, TableName},
    sql::Fragment,
    value::Kind,
};

pub(crate) struct PerTenant {
    locator: Arc<Locator>,
    name: String,
}

impl PerTenant {
    pub(crate) fn new(shared: Arc<dyn Relocate>, spec: &PerTenantSpec) -> Result<Self, DatabaseError> {
        let (separation, pattern) = spec.pattern().map_err(|why| DatabaseError::Other(why.into()))?;
        let lookup = spec.lookup.as_ref().map_or("", OperatorSql::as_str);
        Ok(Self {
            name: format!("{} {separation} {} {lookup}", shared.name(), pattern.as_written()),
            locator: Locator::new(shared, spec, separation, pattern).into(),
        })
    }
}

#[async_trait]
impl Database for PerTenant {
    async fn schema(&self) -> Result<Arc<Schema>, DatabaseError> {
        let schema = self.locator.sample().await?.schema().await?;
        if !schema.has_tables_per_tenant() {
            let sample = quoted(self.locator.sample_tenant.as_str());
            return Err(DatabaseError::Other(format!("the sample tenant {sample} has no tables of its own")));
        }
        self.locator.reserve_shared_schemas(&schema);
        Ok(schema)
    }

    async fn columns_read(
        &self,
        table: &TableInfo,
        expression: &OperatorSql,
        kind: Kind,
    ) -> Result<Vec<String>, CheckError> {
        self.locator.sample().await?.columns_read(table, expression, kind).await
    }

    async fn check_condition(&self, table: &TableName, condition: &Condition) -> Result<(), CheckError> {
        self.locator.sample().await?.check_condition(table, condition).await
    }

    async fn sample(&self, statement: Fragment, limit: usize) -> Result<Rows, DatabaseError> {
        self.locator.sample().await?.sample(statement, limit).await
    }

    async fn definitions(&self, table: &TableName) -> Result<Definitions, DatabaseError> {
        self.locator.sample().await?.definitions(table).await
    }

    async fn prepare_template(&self, template: &mut Template) -> Result<(), CheckError> {
        self.locator.sample().await?.prepare_template(template).await
    }

    async fn describe(&self, template: &Template, writes: bool) -> Result<Vec<Column>, CheckError> {
        self.locator.sample().await?.describe(template, writes).await
    }

    async fn row_security_problems(&self, tables: &[&TableName]) -> Vec<Problem> {
        let Ok(sample) = self.locator.sample().await else { return Vec::new() };
        sample.row_security_problems(tables).await
    }

    async fn write_warnings(&self, tables: &[WritableTable<'_>]) -> Vec<Problem> {
        let Ok(sample) = self.locator.sample().await else { return Vec::new() };
        sample.write_warnings(tables).await
    }

    async fn may_leave_receipts(&self) -> Result<bool, DatabaseError> {
        self.locator.sample().await?.may_leave_receipts().await
    }

    async fn operation_warnings(&self, operation: &CheckedOperation) -> Vec<String> {
        let Ok(sample) = self.locator.sample().await else { return Vec::new() };
        sample.operation_warnings(operation).await
    }

    /// It includes the pattern and the lookup, because an edit of either would send an approved write elsewhere.
    fn name(&self) -> &str {
        &self.name
    }

    fn language(&self) -> &'static Language {
        self.locator.shared.language()
    }

    fn has_functions(&self) -> bool {
        self.locator.shared.has_functions()
    }

    fn for_caller(&self, caller: &Caller) -> Arc<dyn ScopedDatabase> {
        Arc::new(TenantSession::new(self.locator.clone(), caller))
    }
}
