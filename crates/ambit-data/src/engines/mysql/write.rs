//! A write's transaction on MySQL.

use std::sync::Arc;

use ambit_engine::{Output, Prepared};
use serde_json::Value;

use super::{
    connect::READING,
    obstacles,
    session::{PooledConnection, Session, Settings, is_usable_after},
};
use crate::{
    error::DatabaseError,
    execute::{Deadline, Failure, Result, WriteAttempt, WriteCommand, Writer, after_lost_commit},
    plan::{ChangeSet, Invocation},
    sql::OwnerLookup,
};

/// At any lower level, InnoDB would check one version of a row and then write over a later one. At this level, what a
/// write has read stays locked, which also makes writes count their quotas in turn.
const WRITING: &str = "SET SESSION TRANSACTION ISOLATION LEVEL SERIALIZABLE, READ WRITE";

impl Session {
    /// It locks no row. Its transaction is not read-only, so that the server will check the grants for a write.
    pub(super) async fn try_reading<T: Send + 'static>(
        &self,
        set: &Arc<ChangeSet>,
        deadline: &Deadline,
        read: fn(&Writer<'_>) -> Result<T>,
    ) -> Result<T> {
        let mut connection = self.acquire(self.settings(), deadline).await?;
        connection.control("START TRANSACTION READ WRITE").await?;
        let (connection, found) = self.with_writer(connection, set, read).await?;
        self.roll_back(connection, found).await
    }

    pub(super) async fn try_write_and_roll_back(
        &self,
        sets: &[Arc<ChangeSet>],
        deadline: &Deadline,
    ) -> Result<()> {
        let mut connection = self.begin_writing(false, deadline).await?;
        for set in sets {
            let written;
            (connection, written) =
                self.with_writer(connection, set, |writer| writer.write(None).map(drop)).await?;
            if written.is_err() {
                return self.roll_back(connection, written).await;
            }
        }
        self.roll_back(connection, Ok(())).await
    }

    pub(super) async fn try_write(
        &self,
        command: &WriteCommand,
        attempt: &WriteAttempt,
        deadline: &Deadline,
    ) -> Result<Output> {
        let mut connection = self.begin_writing(attempt.leaves_receipt, deadline).await?;
        let output = match command {
            WriteCommand::Rows(set) => {
                let previewed = attempt.effect.previewed.clone();
                let output;
                (connection, output) =
                    self.with_writer(connection, set, move |writer| writer.write(previewed.as_ref())).await?;
                output
            }
            WriteCommand::Operation(invocation) => {
                self.write_operation(&mut connection, invocation, attempt).await
            }
        };
        let prepared = match async { self.prepare_commit(&mut connection, output?, attempt).await }.await {
            Ok(prepared) => prepared,
            Err(failure) => return self.roll_back(connection, Err(failure)).await,
        };
        match connection.commit().await {
            Ok(()) => {
                // If old receipts cannot be removed now, the next write tries again.
                if !attempt.leaves_receipt || connection.remove_old_receipts().await.is_ok() {
                    _ = self.roll_back(connection, Ok(())).await;
                }
                Ok(prepared.output)
            }
            // A cluster has refused the commit.
            Err(failure @ Failure::Database(DatabaseError::Contended)) => Err(failure),
            Err(cause) => {
                drop(connection);
                after_lost_commit(self.proof(attempt, Some(&prepared), deadline).await, cause)
            }
        }
    }

    async fn begin_writing(&self, leaves_receipt: bool, deadline: &Deadline) -> Result<PooledConnection> {
        let mut connection =
            self.acquire(Settings { is_for_a_write: true, ..self.settings() }, deadline).await?;
        connection.control(WRITING).await?;
        if leaves_receipt {
            connection.create_receipts().await?;
        }
        connection.control("START TRANSACTION").await?;
        Ok(connection)
    }

    async fn write_operation(
        &self,
        connection: &mut PooledConnection,
        invocation: &Invocation,
        attempt: &WriteAttempt,
    ) -> Result<Output> {
        obstacles::refuse(obstacles::of_operation(
            &invocation.operation,
            &*self.schema_on(connection).await?,
        ))?;
        if let Some(counting) = attempt.recount(invocation) {
            attempt.check_count(self.run_operation(connection, &counting).await?.0.count())?;
        }
        let (_, result) = self.run_operation(connection, invocation).await?;
        attempt.check_count(result["changed"].as_u64())?;
        Ok(result.into())
    }

    /// The journal learns of the commit before it is sent.
    async fn prepare_commit(
        &self,
        connection: &mut PooledConnection,
        output: Output,
        attempt: &WriteAttempt,
    ) -> Result<Prepared> {
        for check in &attempt.quota_checks {
            let count = self.sql_context()?.select(&check.count, OwnerLookup::Join)?;
            check.verify(&connection.fetch(&count, 1, Failure::from).await?.rows, 0)?;
        }
        if attempt.leaves_receipt {
            connection.leave_receipt(&attempt.effect).await?;
        }
        let prepared = Prepared { token: Value::Null, output };
        attempt.effect.prepare(prepared.clone()).await?;
        Ok(prepared)
    }

    /// Ends any transaction, and returns the connection to the pool as one that reads. If that fails, it is closed,
    /// which rolls back too.
    async fn roll_back<T>(&self, mut connection: PooledConnection, outcome: Result<T>) -> Result<T> {
        let reset = async {
            connection.control("ROLLBACK").await?;
            connection.control(READING).await?;
            connection.apply(self.settings()).await
        };
        if is_usable_after(&outcome) && reset.await.is_ok() {
            connection.release();
        }
        outcome
    }
}
