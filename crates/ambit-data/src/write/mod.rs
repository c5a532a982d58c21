//! Writing one row, in any database. A preview and a write make the same checks, the write inside its own
//! transaction.

mod adoption;
mod cascade;
mod constraint;
mod inspect;
mod parents;
mod perform;
mod session;

use std::sync::Arc;

use ambit_core::{Error, ErrorCode, Reason, TenantId};
use ambit_engine::{Effect, Output, Proof};
pub(crate) use constraint::{Broken, CONSTRAINT_FAILED, Violation};
use parking_lot::Mutex;
use serde_json::{Value, json};

use self::session::Session;
use crate::{
    DatabaseError, Schema,
    operation::Invocation,
    plan::{Change, Operation},
    schema::Column,
    sql::{Dialect, Sql, Term},
    transport::{Foreseen, Rows},
    value::{Cell, Literal, Raw},
};

const UNKNOWN_ROW: Reason = Reason::new(ErrorCode::NotFound, "unknown_row");

pub(crate) const RECEIPTS: &str = "ambit_receipts";
pub(crate) const RECEIPTS_ARE_OURS: &str = "it holds Ambit's own receipts";

const DAY_MS: i64 = 24 * 60 * 60 * 1000;
/// A new receipt removes those that are older by this much.
pub(crate) const RECEIPTS_KEPT_MS: i64 = 8 * DAY_MS;

/// What it proves that a write has no receipt. The last day allows for a clock that is set back.
pub(crate) fn absence(effect: &Effect, newest_receipt_ms: Option<i64>) -> Proof {
    let may_be_removed =
        |newest: i64| effect.sent_at.as_millisecond() < newest.saturating_sub(RECEIPTS_KEPT_MS - DAY_MS);
    if newest_receipt_ms.is_some_and(may_be_removed) { Proof::None } else { Proof::DidNotHappen }
}

/// An open transaction, which sees one state of the database. Its methods block.
pub(crate) trait Transaction {
    fn dialect(&self) -> &dyn Dialect;

    fn fetch(&self, sql: &Sql, limit: usize) -> Result<Rows>;

    /// Every row, with nothing cut.
    fn exact(&self, sql: &Sql) -> Result<Vec<Vec<Raw>>>;

    /// How [`Self::exact`] must ask for a column.
    fn exactly(&self, value: Term<'_>) -> String;

    /// Binds a value that is to be stored.
    fn assign(&self, sql: &mut Sql, column: &Column, value: &Raw) -> String;

    /// What a column of the table that is written will hold. `old` is what it holds now.
    fn encode(&self, literal: &Literal, column: &Column, old: Option<&Raw>) -> Result<Cell>;

    fn encode_tenant(&self, tenant: &TenantId, column: &Column) -> Result<Cell>;

    /// It holds for at least the rows that a foreign key's action would reach.
    fn may_refer_to(&self, reference: Term<'_>, key: Term<'_>) -> String;

    /// Fails if the database would refuse to set these columns of the table, whatever their values.
    fn check_permitted(&self, _table: &str, _operation: Operation, _columns: &[&String]) -> Result<()> {
        Ok(())
    }

    /// Runs the constraints and triggers that would wait for the commit.
    fn run_deferred(&self) -> Result<()> {
        Ok(())
    }

    /// What follows `INSERT` or `UPDATE`, so that a conflict aborts.
    fn aborting(&self) -> &'static str;
}

#[derive(Clone)]
pub enum Writing {
    Row(Arc<Change>),
    Routine(Arc<Invocation>),
}

pub(crate) enum Fault {
    Refused(Error),
    Violated(Violation),
    Database(DatabaseError),
}

pub(crate) type Result<T, E = Fault> = std::result::Result<T, E>;

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::Refused(error)
    }
}

impl From<DatabaseError> for Fault {
    fn from(error: DatabaseError) -> Self {
        Self::Database(error)
    }
}

impl Fault {
    pub(crate) fn explain(self, writing: &Writing) -> Error {
        match (self, writing) {
            (Self::Refused(error), _) => error,
            (Self::Violated(violation), Writing::Row(change)) => violation.explain(change),
            (Self::Violated(violation), Writing::Routine(_)) => violation.of_a_routine(),
            (Self::Database(error), _) => error.into(),
        }
    }
}

/// A migration may add a cascade or change a type while Ambit runs, so no call relies on the schema that it started with.
#[derive(Default)]
pub(crate) struct LiveSchema(Mutex<Option<Arc<Schema>>>);

impl LiveSchema {
    /// `version` must change with the schema.
    pub(crate) fn get<E>(
        &self,
        version: &str,
        read: impl FnOnce() -> Result<Schema, E>,
    ) -> Result<Arc<Schema>, E> {
        self.known_as(version).map_or_else(|| Ok(self.keep(version, read()?)), Ok)
    }

    pub(crate) fn known_as(&self, version: &str) -> Option<Arc<Schema>> {
        self.last().filter(|schema| schema.version == version)
    }

    pub(crate) fn last(&self) -> Option<Arc<Schema>> {
        self.0.lock().clone()
    }

    pub(crate) fn keep(&self, version: &str, schema: Schema) -> Arc<Schema> {
        self.0.lock().insert(Schema { version: version.into(), ..schema }.into()).clone()
    }
}

/// A change, and all that it is made within.
#[derive(Clone, Copy)]
pub(crate) struct Work<'a> {
    pub(crate) transaction: &'a dyn Transaction,
    pub(crate) tenant: Option<&'a TenantId>,
    pub(crate) schema: &'a Schema,
    pub(crate) change: &'a Change,
}

impl Work<'_> {
    /// It only reads, so no trigger fires and no id is used up.
    pub(crate) fn foresee(self) -> Result<Foreseen> {
        let session = Session::new(self)?;
        let inspection = session.inspect()?;
        let columns = Vec::from_iter(inspection.values.keys());
        session.transaction.check_permitted(&session.table.quoted, session.change.operation, &columns)?;
        Ok(inspection.foreseen)
    }

    /// It does not commit. `previewed` is the state that its approvers saw.
    pub(crate) fn write(self, previewed: Option<&Value>) -> Result<Output> {
        let session = Session::new(self)?;
        let inspection = match (session.inspect(), previewed) {
            (Ok(inspection), Some(state)) if *state != json!(inspection.foreseen.state) => {
                return Err(stale().into());
            }
            // It passed these checks when it was previewed.
            (Err(Fault::Refused(error)), Some(_)) if error.code() != ErrorCode::UpstreamError => {
                return Err(stale().into());
            }
            (inspected, _) => inspected?,
        };
        session.perform(inspection)
    }
}

fn stale() -> Error {
    Error::new(
        Reason::STALE_PREVIEW,
        "The data has changed since it was previewed, so nothing was written. Read it, and propose again.",
    )
}
