//! A write's transaction on SQLite.

use std::{
    iter,
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use ambit_core::{Error, Reason};
use ambit_engine::Output;
use backon::BlockingRetryable;
use rusqlite::{Connection, ErrorCode, TransactionBehavior};

use super::{file::SqliteSession, receipt, transaction::SqliteTransaction, wire};
use crate::{
    config::WRITE_LOCK_WAIT,
    error::DatabaseError,
    execute::{Deadline, Failure, Result, WriteAttempt, WriteCommand, Writer},
    plan::ChangeSet,
    sql::OwnerLookup,
};

impl SqliteSession {
    pub(super) fn try_reading<T>(
        &self,
        connection: &mut Connection,
        set: &ChangeSet,
        read: impl FnOnce(&Writer<'_>) -> Result<T>,
    ) -> Result<T> {
        self.with_writer(&*connection.transaction()?, set, read)
    }

    pub(super) fn try_write_and_roll_back(
        &self,
        connection: &mut Connection,
        sets: &[Arc<ChangeSet>],
    ) -> Result<()> {
        let rolled_back = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        sets.iter()
            .try_for_each(|set| self.with_writer(&rolled_back, set, |writer| writer.write(None)).map(drop))
    }

    pub(super) fn try_write(
        &self,
        connection: &mut Connection,
        command: &WriteCommand,
        attempt: &WriteAttempt,
        deadline: &Deadline,
    ) -> Result<Output> {
        connection.execute_batch("BEGIN IMMEDIATE")?;
        let written = self
            .write_uncommitted(connection, command, attempt)
            .and_then(|output| commit(connection, deadline).map(|()| output));
        if !connection.is_autocommit() {
            connection.execute_batch("ROLLBACK")?;
        }
        written
    }

    fn write_uncommitted(
        &self,
        transaction: &Connection,
        command: &WriteCommand,
        attempt: &WriteAttempt,
    ) -> Result<Output> {
        if attempt.leaves_receipt
            && let Some(output) = receipt::find(transaction, &attempt.effect)?
        {
            return Ok(output);
        }
        let output = match command {
            WriteCommand::Rows(set) => {
                self.with_writer(transaction, set, |writer| writer.write(attempt.effect.previewed.as_ref()))?
            }
            WriteCommand::Operation(invocation) => {
                if let Some(counting) = attempt.recount(invocation) {
                    attempt.check_count(
                        wire::fetch(transaction, &self.operation_statement(&counting), 1)?.count(),
                    )?;
                }
                let result = self.write_operation(transaction, invocation)?;
                attempt.check_count(result["changed"].as_u64())?;
                result.into()
            }
        };
        for check in &attempt.quota_checks {
            check.verify(&wire::fetch(transaction, &self.render(&check.count, OwnerLookup::Join)?, 1)?, 0)?;
        }
        if attempt.leaves_receipt {
            receipt::leave(transaction, &attempt.effect, &output)?;
        }
        Ok(output)
    }

    fn with_writer<T>(
        &self,
        connection: &Connection,
        set: &ChangeSet,
        act: impl FnOnce(&Writer<'_>) -> Result<T>,
    ) -> Result<T> {
        let schema = self.file.schema(connection)?;
        let transaction = SqliteTransaction::new(connection, &self.file.zone);
        act(&Writer::new(&transaction, &self.caller, &schema, set)?)
    }
}

/// While readers hold the commit up, it is repeated without a rollback. So it keeps its lock, and new readers wait.
fn commit(transaction: &mut Connection, deadline: &Deadline) -> Result<()> {
    // An interruption could be reported after the commit had taken effect.
    transaction.progress_handler(0, None::<fn() -> bool>)?;
    let give_up_at = Instant::now() + WRITE_LOCK_WAIT;
    let attempt = || {
        if deadline.has_passed() {
            return Err(DatabaseError::Interrupted.into());
        }
        transaction.execute_batch("COMMIT").map_err(|error| match error.sqlite_error_code() {
            Some(ErrorCode::DatabaseBusy | ErrorCode::ConstraintViolation) => Failure::from(error),
            _ => Error::new(Reason::OUTCOME_UNKNOWN, "The database failed during its commit.")
                .with_cause(error)
                .into(),
        })
    };
    let is_held_up = |failure: &Failure| {
        matches!(failure, Failure::Database(DatabaseError::Locked)) && Instant::now() < give_up_at
    };
    attempt.retry(iter::repeat(Duration::ZERO)).sleep(thread::sleep).when(is_held_up).call()
}
