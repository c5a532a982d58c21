//! A write's transaction on SQLite.

mod open;
mod receipt;

use std::{sync::Arc, time::Instant};

use ambit_core::{Error, Reason};
use ambit_engine::Output;
pub(super) use receipt::prove;
use rusqlite::{Connection, TransactionBehavior, ffi};

use self::open::Open;
use super::{Bound, Outcome, dialect::SqliteDialect, fetch, routine};
use crate::{
    DatabaseError,
    plan::Change,
    sql::{Lookup, Sql},
    transport::{Attempt, Foreseen, Until, WRITE_LOCK_WAIT},
    write::{Broken, Fault, Result, Violation, Work, Writing},
};

impl From<rusqlite::Error> for Fault {
    fn from(error: rusqlite::Error) -> Self {
        let rusqlite::Error::SqliteFailure(
            ffi::Error { code: ffi::ErrorCode::ConstraintViolation, extended_code },
            Some(words),
        ) = error
        else {
            return Self::Database(error.into());
        };
        let broken = match extended_code {
            ffi::SQLITE_CONSTRAINT_UNIQUE
            | ffi::SQLITE_CONSTRAINT_PRIMARYKEY
            | ffi::SQLITE_CONSTRAINT_ROWID => Broken::Unique,
            ffi::SQLITE_CONSTRAINT_NOTNULL => Broken::NotNull,
            ffi::SQLITE_CONSTRAINT_FOREIGNKEY => Broken::ForeignKey,
            ffi::SQLITE_CONSTRAINT_DATATYPE => Broken::Type,
            _ => Broken::Rule,
        };
        Self::Violated(Violation {
            broken,
            subject: words.split_once(": ").unwrap_or_default().1.into(),
            cause: words,
        })
    }
}

fn outcome<T>(result: Result<T>, writing: &Writing) -> Outcome<T> {
    match result {
        Err(Fault::Database(error)) => Err(error),
        result => Ok(result.map_err(|fault| fault.explain(writing))),
    }
}

impl Bound {
    fn with_work<T>(
        &self,
        connection: &Connection,

        change: &Change,
        act: impl FnOnce(Work<'_>) -> Result<T>,
    ) -> Result<T> {
        let schema = &*self.file.schema(connection)?;
        let transaction = &Open { connection, table: &change.row.root, zone: &self.file.writer.zone };
        act(Work { transaction, tenant: self.caller.tenant(), schema, change })
    }
}

pub(super) fn foresee(connection: &mut Connection, bound: &Bound, change: &Arc<Change>) -> Outcome<Foreseen> {
    let snapshot = connection.transaction()?;
    outcome(bound.with_work(&snapshot, change, |work| work.foresee()), &Writing::Row(change.clone()))
}

pub(super) fn rehearse(connection: &mut Connection, bound: &Bound, changes: &[Arc<Change>]) -> Outcome<()> {
    let rolled_back = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    for change in changes {
        let written = bound.with_work(&rolled_back, change, |work| work.write(None));
        if let Err(refusal) = outcome(written, &Writing::Row(change.clone()))? {
            return Ok(Err(refusal));
        }
    }
    Ok(Ok(()))
}

pub(super) fn apply(
    connection: &mut Connection,
    bound: &Bound,
    writing: &Writing,
    attempt: &Attempt,
    until: &Until,
) -> Outcome<Output> {
    connection.execute_batch("BEGIN IMMEDIATE")?;
    let written = write(connection, bound, writing, attempt)
        .and_then(|output| commit(connection, until).map(|()| output));
    if !connection.is_autocommit() {
        connection.execute_batch("ROLLBACK")?;
    }
    outcome(written, writing)
}

fn write(transaction: &Connection, bound: &Bound, writing: &Writing, attempt: &Attempt) -> Result<Output> {
    if attempt.leaves_receipt
        && let Some(output) = receipt::find(transaction, &attempt.effect)?
    {
        return Ok(output);
    }
    let output = match writing {
        Writing::Row(change) => {
            bound.with_work(transaction, change, |work| work.write(attempt.effect.previewed.as_ref()))?
        }
        Writing::Routine(invocation) => {
            routine::write(transaction, &bound.sql_of(invocation), invocation)?.into()
        }
    };
    for ceiling in &attempt.ceilings {
        let count = Sql::of(&ceiling.count, &SqliteDialect, bound.caller.tenant(), Lookup::Join)?;
        ceiling.judge(&fetch::rows(transaction, &count, 1)?, 0)?;
    }
    if attempt.leaves_receipt {
        receipt::leave(transaction, &attempt.effect, &output)?;
    }
    Ok(output)
}

/// While readers hold it up, the commit keeps its place, so that new readers cannot starve it.
fn commit(transaction: &mut Connection, until: &Until) -> Result<()> {
    use rusqlite::ErrorCode::{ConstraintViolation, DatabaseBusy};
    // An interruption could be reported after the commit had taken effect.
    transaction.progress_handler(0, None::<fn() -> bool>)?;
    let started = Instant::now();
    while !until.is_over() {
        let Err(error) = transaction.execute_batch("COMMIT") else { return Ok(()) };
        match error.sqlite_error_code() {
            Some(DatabaseBusy) if started.elapsed() < WRITE_LOCK_WAIT => {}
            Some(DatabaseBusy | ConstraintViolation) => return Err(error.into()),
            _ => {
                return Err(Error::new(Reason::OUTCOME_UNKNOWN, "The database failed during its commit.")
                    .with_cause(error)
                    .into());
            }
        }
    }
    Err(DatabaseError::Interrupted.into())
}
