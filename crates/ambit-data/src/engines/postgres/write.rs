//! A write's transaction on PostgreSQL. Its id is in the journal before it commits, so that the server can be asked
//! about it after a crash.

use std::sync::Arc;

use ambit_core::{Caller, TenantId};
use ambit_engine::{Output, Prepared};

use super::{
    pool::PooledConnection,
    proof,
    session::{Session, TransactionMode},
    wire::{self, Client},
};
use crate::{
    error::DatabaseError,
    execute::{Deadline, Failure, Result, WriteAttempt, WriteCommand, Writer, after_lost_commit},
    plan::{ChangeSet, QuotaCheck},
    sql::{OwnerLookup, parameter, sql},
    value::canonical_uuid,
};

impl Session {
    pub(super) async fn try_reading<T: Send + 'static>(
        &self,
        set: &Arc<ChangeSet>,
        deadline: &Deadline,
        read: fn(&Writer<'_>) -> Result<T>,
    ) -> Result<T> {
        let connection = self.open(TransactionMode::Preview, deadline).await?;
        let (connection, found) = self.with_writer(connection, set, deadline, read).await?;
        connection.finish("COMMIT", deadline).await?;
        Ok(found)
    }

    pub(super) async fn try_write_and_roll_back(
        &self,
        sets: &[Arc<ChangeSet>],
        deadline: &Deadline,
    ) -> Result<()> {
        let mut connection = self.open(TransactionMode::Write, deadline).await?;
        for set in sets {
            (connection, _) =
                self.with_writer(connection, set, deadline, |writer| writer.write(None)).await?;
        }
        connection.finish("ROLLBACK", deadline).await
    }

    pub(super) async fn try_write(
        &self,
        command: &WriteCommand,
        attempt: &WriteAttempt,
        deadline: &Deadline,
    ) -> Result<Output> {
        let mode = if attempt.quota_checks.is_empty() {
            TransactionMode::Write
        } else {
            TransactionMode::CountedWrite
        };
        let connection = self.open(mode, deadline).await?;
        let (connection, output) = match command {
            WriteCommand::Rows(set) => {
                let previewed = attempt.effect.previewed.clone();
                self.with_writer(connection, set, deadline, move |writer| writer.write(previewed.as_ref()))
                    .await?
            }
            WriteCommand::Operation(invocation) => {
                if let Some(counting) = attempt.recount(invocation) {
                    let count = self.operation_sql(&counting);
                    let counted = connection
                        .run(deadline, Box::pin(wire::fetch(connection.client(), &count, 1)))
                        .await?;
                    attempt.check_count(counted.count())?;
                }
                let result = connection
                    .run(deadline, Box::pin(self.write_operation(connection.client(), invocation)))
                    .await?;
                attempt.check_count(result["changed"].as_u64())?;
                (connection, result.into())
            }
        };
        connection
            .run(deadline, Box::pin(self.check_quotas(connection.client(), &attempt.quota_checks)))
            .await?;
        let token =
            connection.run(deadline, Box::pin(proof::prepare_commit(connection.client(), attempt))).await?;
        let prepared = Prepared { token, output };
        attempt.effect.prepare(prepared.clone()).await?;
        self.commit(connection, prepared, attempt, deadline).await
    }

    /// One tenant's writes count their rows in turn. Each holds the lock until it has committed.
    async fn check_quotas(&self, client: &Client, checks: &[QuotaCheck]) -> Result<()> {
        let tenant = self.caller.as_ref().and_then(Caller::tenant).map_or("", TenantId::as_str);
        let name = format!("ambit limits of {}", canonical_uuid(tenant).as_deref().unwrap_or(tenant));
        let lock =
            sql!("SELECT pg_advisory_xact_lock(hashtextextended({name}, 0))::text", name = parameter(&*name));
        for check in checks {
            wire::execute(client, &lock).await?;
            let count = self.sql_context()?.select(&check.count, OwnerLookup::Join)?;
            check.verify(&wire::fetch(client, &count, 1).await?, 0)?;
        }
        Ok(())
    }

    /// If the reply to the commit is lost, this asks the server what became of the transaction.
    async fn commit(
        &self,
        connection: PooledConnection,
        prepared: Prepared,
        attempt: &WriteAttempt,
        deadline: &Deadline,
    ) -> Result<Output> {
        let cause = match connection.client().batch_execute("COMMIT").await.map_err(Failure::from) {
            Ok(()) => {
                // If old receipts cannot be removed now, the next write tries again.
                if !attempt.leaves_receipt
                    || connection.run(deadline, proof::remove_old_receipts(connection.client())).await.is_ok()
                {
                    connection.release();
                }
                return Ok(prepared.output);
            }
            Err(failure @ (Failure::Violated(_) | Failure::Database(DatabaseError::Contended))) => {
                return Err(failure);
            }
            Err(cause) => cause,
        };
        drop(connection);
        after_lost_commit(self.proof(attempt, Some(&prepared), deadline).await, cause)
    }
}
