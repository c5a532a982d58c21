//! The only way from a plan to rows, to read or to write them.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use ambit_core::{Caller, Digest, Error, Problem, Resource};
use ambit_engine::{CallContext, Effect, Output, Proof};
use async_trait::async_trait;
use serde::Serialize;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use crate::{
    DatabaseError, Schema,
    error::CheckError,
    operation::{Invocation, Routine, Template},
    page::MAX_ROWS_BYTES,
    plan::{Change, Operation, Select},
    quota::Ceiling,
    schema::{Column, TableInfo},
    value::{Cell, Kind},
    write::Writing,
};

/// How long a write waits for another program's lock.
pub(crate) const WRITE_LOCK_WAIT: Duration = Duration::from_secs(10);

pub(crate) const ONE_ROW: &str =
    "write one expression over this row's columns, with no subquery or parameter";

#[async_trait]
pub trait Database: Send + Sync + 'static {
    /// As it is now. It is read again only if it has changed.
    async fn schema(&self) -> Result<Arc<Schema>, DatabaseError>;

    /// The columns that an expression over one row reads. Anything more than such an expression is refused.
    async fn columns_read(
        &self,
        table: &TableInfo,
        expression: &str,
        kind: Kind,
    ) -> Result<Vec<String>, CheckError>;

    /// A look at stored values, whoever owns them. They are judged, and shown to nobody.
    async fn sample(&self, statement: String, limit: usize) -> Result<Rows, DatabaseError>;

    /// What the operator should know about how these tenants' tables are reached.
    async fn doubts(&self, _tables: &[String]) -> Vec<Problem> {
        Vec::new()
    }

    /// The columns of a statement's result, without running it.
    async fn describe(&self, statement: &Template, writes: bool) -> Result<Vec<Column>, CheckError>;

    /// Makes the checks and adjustments that this engine needs once for each statement, when a catalog is built.
    async fn prepare_template(&self, statement: &mut Template) -> Result<(), CheckError>;

    /// What would stop an operation that writes, for `ambit check`.
    async fn operation_warnings(&self, _routine: &Routine) -> Vec<String> {
        Vec::new()
    }

    /// What would stop writes to these tables, for `ambit check`.
    async fn warn_of_obstacles(&self, _tables: &[WritableTable<'_>]) -> Vec<Problem> {
        Vec::new()
    }

    /// It tells this database from the app's others, and stays the same when the project or the server moves.
    fn name(&self) -> &str;

    fn has_functions(&self) -> bool;

    fn bind(&self, caller: &Caller) -> Arc<dyn Transport>;
}

/// Rows as one tenant sees them.
///
/// It confines every table of a plan to that tenant. Without a tenant, it refuses a plan that needs one.
#[async_trait]
pub trait Reader: Send + Sync + 'static {
    async fn fetch(&self, select: &Select, until: &Until) -> Result<Rows, Error>;
}

/// A database as one tenant sees it, which confines writes as it does reads.
#[async_trait]
pub trait Transport: Reader {
    fn statement(&self, select: &Select) -> Result<Statement, Error>;

    /// The operator's own statement, which is bound to the caller, and confined no further.
    fn invocation(&self, invocation: &Invocation) -> Statement;

    /// For one that only reads.
    async fn invoke(&self, invocation: Arc<Invocation>, until: Until) -> Result<Rows, Error>;

    /// Fails if the database is sure to refuse this operation's writes, whatever its arguments.
    async fn check_permitted(&self, _routine: &Routine, _until: &Until) -> Result<(), Error> {
        Ok(())
    }

    /// Makes every check of the write that can be made by reading alone.
    async fn foresee(&self, change: Arc<Change>, until: Until) -> Result<Foreseen, Error>;

    /// Makes the changes in one transaction, and rolls that back.
    async fn rehearse(&self, changes: Vec<Arc<Change>>, until: Until) -> Result<(), Error>;

    /// Checks and writes in one transaction.
    async fn apply(&self, writing: Writing, attempt: Attempt, until: Until) -> Result<Output, Error>;

    /// Whether an earlier attempt has committed, once it no longer can.
    async fn prove(&self, attempt: Attempt, until: Until) -> Result<Proof, Error>;
}

pub struct Attempt {
    pub(crate) effect: Effect,
    pub(crate) leaves_receipt: bool,
    /// None of these may be passed once it is written.
    pub(crate) ceilings: Vec<Ceiling>,
}

impl Attempt {
    pub(crate) fn of(call: &CallContext, leaves_receipt: bool) -> Result<Self, Error> {
        Ok(Self {
            effect: call.effect.clone().ok_or_else(|| Error::internal("a write has no effect key"))?,
            leaves_receipt,
            ceilings: Vec::new(),
        })
    }

    /// The last attempt, which may have been made before receipts were turned on.
    pub(crate) fn earlier(call: &CallContext, keeps_receipts: bool) -> Result<Self, Error> {
        Self::of(call, keeps_receipts && call.effect.as_ref().is_some_and(|effect| effect.left_receipt))
    }
}

#[derive(Debug)]
pub struct Foreseen {
    /// The caller's fields, unless the row is new.
    pub(crate) before: Option<Vec<Cell>>,
    pub(crate) cascade: Vec<Reach>,
    /// Of the whole row, and of which others the write would reach.
    pub(crate) state: Digest,
}

/// Other rows that a write takes with it, or changes.
#[derive(Debug, Serialize)]
pub(crate) struct Reach {
    /// `None` for a table that callers are not offered.
    pub(crate) entity: Option<Resource>,
    pub(crate) operation: Operation,
    pub(crate) rows: usize,
}

#[derive(Debug, Serialize)]
pub struct Statement {
    pub(crate) sql: String,
    pub(crate) parameters: Vec<Value>,
}

/// When the work must end.
#[derive(Debug, Clone)]
pub struct Until {
    pub(crate) deadline: Instant,
    pub(crate) stop: CancellationToken,
}

impl Until {
    pub(crate) fn of(call: CallContext) -> Self {
        Self { deadline: call.deadline, stop: call.stop }
    }

    /// For what Ambit asks on its own account, such as the schema.
    pub(crate) fn for_the_host() -> Self {
        Self { deadline: Instant::now() + Duration::from_secs(60), stop: CancellationToken::new() }
    }

    /// `None` if it is over first.
    pub(crate) async fn guard<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        tokio::time::timeout_at(self.deadline.into(), self.stop.run_until_cancelled(work))
            .await
            .ok()
            .flatten()
    }

    pub(crate) fn is_over(&self) -> bool {
        self.stop.is_cancelled() || Instant::now() >= self.deadline
    }
}

#[derive(Debug, Default)]
pub struct Rows {
    pub(crate) rows: Vec<Vec<Cell>>,
    /// Further rows match, beyond the limit or beyond what one result can hold.
    pub(crate) more: bool,
    bytes: usize,
}

impl Rows {
    /// For a further row, which is noted if there is none.
    pub(crate) fn has_room(&mut self, limit: usize) -> bool {
        self.more = self.rows.len() == limit || self.bytes > MAX_ROWS_BYTES;
        !self.more
    }

    pub(crate) fn push(&mut self, cells: Vec<Cell>) {
        self.bytes += cells.iter().map(Cell::size).sum::<usize>();
        self.rows.push(cells);
    }
}

pub struct WritableTable<'a> {
    pub(crate) entity: &'a str,
    pub(crate) quoted: &'a str,
    pub(crate) columns: Vec<&'a String>,
}
