//! One caller's way to their tenant's own tables.

use std::sync::Arc;

use ambit_core::{Caller, Error, ErrorCode, Reason, text::quoted};
use ambit_engine::{Output, Proof};
use async_trait::async_trait;
use tokio::sync::OnceCell;

use super::locator::{Locator, unknown_tenant};
use crate::{
    catalog::CheckedOperation,
    error::{DATABASE_MISSING, SCHEMA_CHANGED},
    execute::{
        Database, Deadline, Reader, Rows, ScopedDatabase, SqlLimits, SqlRows, WriteAttempt, WriteCommand,
        WritePreview,
    },
    plan::{ChangeSet, Invocation, Select, SqlPlan},
    sql::{Statement, sql},
};

const TENANT_NOT_MIGRATED: Reason = Reason::new(ErrorCode::UpstreamError, "tenant_not_migrated");

/// A caller without a tenant reaches only the shared tables.
pub(super) struct TenantSession {
    locator: Arc<Locator>,
    caller: Caller,
    /// Found on first use, because planning a call does no I/O.
    own: OnceCell<Arc<dyn Database>>,
}

impl TenantSession {
    pub(super) fn new(locator: Arc<Locator>, caller: &Caller) -> Self {
        Self { locator, caller: caller.clone(), own: OnceCell::new() }
    }

    fn shared(&self) -> Arc<dyn ScopedDatabase> {
        self.locator.shared.for_caller(&self.caller)
    }

    /// If `work` runs an operation, the tenant's tables that it names must exist. In place of a missing one, the database
    /// would take a shared table of the same name.
    async fn run<T, F: Future<Output = Result<T, Error>>>(
        &self,
        operation: Option<&CheckedOperation>,
        deadline: &Deadline,
        work: impl FnOnce(Arc<dyn ScopedDatabase>, Deadline) -> F,
    ) -> Result<T, Error> {
        let Some(tenant) = self.caller.tenant() else { return work(self.shared(), deadline.clone()).await };
        let own = self.own.get_or_try_init(|| self.locator.locate(&self.caller, tenant, deadline)).await?;
        let done = async {
            for table in operation.iter().flat_map(|operation| &operation.tenants_tables) {
                own.sample(sql!("SELECT 1 FROM {table} LIMIT 0", table), 0).await?;
            }
            work(own.for_caller(&self.caller), deadline.clone()).await
        };
        done.await.map_err(|error| {
            let cause = format!("tenant {}: {}", quoted(tenant.as_str()), error.cause().unwrap_or_default());
            if *error.reason() == DATABASE_MISSING {
                unknown_tenant(&cause)
            } else if *error.reason() == SCHEMA_CHANGED {
                let message = "This tenant lacks a table or column that the tools need, or has it with another type. \
                    It is probably behind on migrations. Nothing was changed. Tell the operator.";
                Error::new(TENANT_NOT_MIGRATED, message).with_cause(cause)
            } else {
                error
            }
        })
    }
}

#[async_trait]
impl Reader for TenantSession {
    async fn fetch(&self, select: &Select, deadline: &Deadline) -> Result<Rows, Error> {
        self.run(None, deadline, |own, deadline| async move { own.fetch(select, &deadline).await }).await
    }
}

#[async_trait]
impl ScopedDatabase for TenantSession {
    fn caller(&self) -> Option<&Caller> {
        Some(&self.caller)
    }

    fn explain_select(&self, select: &Select) -> Result<Statement, Error> {
        self.shared().explain_select(select)
    }

    fn explain_sql(&self, plan: &SqlPlan) -> Result<Statement, Error> {
        self.shared().explain_sql(plan)
    }

    fn explain_operation(&self, invocation: &Invocation) -> Statement {
        self.shared().explain_operation(invocation)
    }

    async fn run_sql(
        &self,
        plan: Arc<SqlPlan>,
        limits: SqlLimits,
        deadline: Deadline,
    ) -> Result<SqlRows, Error> {
        self.run(None, &deadline, |own, deadline| async move { own.run_sql(plan, limits, deadline).await })
            .await
    }

    async fn invoke(&self, invocation: Arc<Invocation>, deadline: Deadline) -> Result<Rows, Error> {
        let operation = invocation.operation.clone();
        self.run(Some(&operation), &deadline, |own, deadline| async move {
            own.invoke(invocation, deadline).await
        })
        .await
    }

    async fn check_permitted(&self, operation: &CheckedOperation, deadline: &Deadline) -> Result<(), Error> {
        self.run(Some(operation), deadline, |own, deadline| async move {
            own.check_permitted(operation, &deadline).await
        })
        .await
    }

    async fn preview(&self, set: Arc<ChangeSet>, deadline: Deadline) -> Result<WritePreview, Error> {
        self.run(None, &deadline, |own, deadline| async move { own.preview(set, deadline).await }).await
    }

    async fn sees_changes(&self, set: Arc<ChangeSet>, deadline: Deadline) -> Result<bool, Error> {
        self.run(None, &deadline, |own, deadline| async move { own.sees_changes(set, deadline).await }).await
    }

    async fn write_and_roll_back(&self, sets: Vec<Arc<ChangeSet>>, deadline: Deadline) -> Result<(), Error> {
        self.run(
            None,
            &deadline,
            |own, deadline| async move { own.write_and_roll_back(sets, deadline).await },
        )
        .await
    }

    async fn write(
        &self,
        command: WriteCommand,
        attempt: WriteAttempt,
        deadline: Deadline,
    ) -> Result<Output, Error> {
        let operation = match &command {
            WriteCommand::Operation(invocation) => Some(invocation.operation.clone()),
            WriteCommand::Rows(_) => None,
        };
        self.run(operation.as_deref(), &deadline, |own, deadline| async move {
            own.write(command, attempt, deadline).await
        })
        .await
    }

    async fn prove(&self, attempt: WriteAttempt, deadline: Deadline) -> Result<Proof, Error> {
        self.run(None, &deadline, |own, deadline| async move { own.prove(attempt, deadline).await }).await
    }
}
