//! Begins transactions, and runs reads. Every setting is local to its transaction, so none stays on a pooled
//! connection.

use std::sync::{Arc, atomic::Ordering::Relaxed};

use ambit_core::{Caller, Error};
use futures_util::{
    FutureExt,
    future::{OptionFuture, join4, try_join3},
};

use super::{
    dialect::{PostgresDialect, SYNTAX, zone_name},
    errors::sql_error,
    pool::{Pool, PooledConnection},
    wire::{self, Client, Location},
};
use crate::{
    config::{RowSecurity, Separation},
    error::DatabaseError,
    execute::{Deadline, Failure, Result, Rows, SchemaCache, retry_while_locked},
    sql::{Fragment, SqlContext, list, parameter, sql},
    value::Cell,
};

/// The server ends a transaction that its client has abandoned after this long. Then its outcome is known.
const IDLE_MS: u32 = 10_000;
/// A caller's statement waits this long for a lock, and is then retried.
const LOCK_MS: u32 = 100;
/// PostgreSQL cuts a longer name to this many bytes.
const MAX_NAME_BYTES: usize = 63;

/// After this statement, only a lost connection can make the commit fail.
pub(super) const CHECK_DEFERRED: &str = "SET CONSTRAINTS ALL IMMEDIATE";

#[derive(Clone, Copy)]
pub(super) enum TransactionMode {
    Read,
    /// All of its reads see one state of the database.
    Preview,
    /// Like a preview, and it fails if it would touch a row that has changed since it began.
    Write,
    /// For a write with a quota, whose count must see the rows of the write that held the lock before it.
    CountedWrite,
}

impl TransactionMode {
    fn begin(self) -> &'static str {
        match self {
            Self::Read => "BEGIN READ ONLY",
            Self::Preview => "BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY",
            Self::Write => "BEGIN ISOLATION LEVEL REPEATABLE READ",
            Self::CountedWrite => "BEGIN ISOLATION LEVEL READ COMMITTED",
        }
    }
}

/// What all sessions on one database share.
pub(super) struct Server {
    pub(super) database: String,
    pub(super) pool: Arc<Pool>,
    pub(super) dialect: PostgresDialect,
    pub(super) row_security: Option<RowSecurity>,
    pub(super) separation: Option<Separation>,
    /// The schema as the connecting role sees it.
    pub(super) schema: SchemaCache,
    /// The schema as the role of the last write saw it.
    pub(super) writers_schema: SchemaCache,
}

/// The server as one caller uses it. Without a caller, it is for Ambit's own queries.
#[derive(Clone)]
pub(super) struct Session {
    pub(super) server: Arc<Server>,
    pub(super) caller: Option<Caller>,
    pub(super) location: Location,
}

/// One statement in a read-only transaction.
pub(super) struct Read<'a> {
    pub(super) statement: &'a Fragment,
    pub(super) limit: usize,
    /// Further calls of `set_config`, which come after the session's own.
    pub(super) settings: Option<Fragment>,
    /// Whether the statement's errors are the caller's to read.
    pub(super) is_callers_sql: bool,
    /// A second statement for the same round trip.
    pub(super) follow_up: Option<Fragment>,
}

impl<'a> Read<'a> {
    pub(super) fn new(statement: &'a Fragment, limit: usize) -> Self {
        Self { statement, limit, settings: None, is_callers_sql: false, follow_up: None }
    }
}

/// The results of a read, and of the statement that follows it in the same transaction.
pub(super) struct ReadResults {
    pub(super) rows: Rows,
    pub(super) follow_up: Vec<Cell>,
}

impl Session {
    pub(super) fn without_caller(&self) -> Self {
        Self { caller: None, ..self.clone() }
    }

    pub(super) fn sql_context(&self) -> Result<SqlContext<'_>, Error> {
        let caller =
            self.caller.as_ref().ok_or_else(|| Error::internal("a plan was run without a caller"))?;
        Ok(SqlContext { dialect: &self.server.dialect, caller })
    }

    pub(super) async fn acquire(&self, deadline: &Deadline) -> Result<PooledConnection, DatabaseError> {
        self.server.pool.acquire(self.caller.as_ref(), &self.location, deadline).await
    }

    /// Takes a connection from the pool, and begins a transaction on it.
    pub(super) async fn open(&self, mode: TransactionMode, deadline: &Deadline) -> Result<PooledConnection> {
        let connection = self.acquire(deadline).await?;
        connection.run(deadline, self.begin(connection.client(), mode, None, deadline)?).await?;
        Ok(connection)
    }

    /// The future sends all of its statements when it is first polled, so that others can be pipelined behind them.
    fn begin(
        &self,
        client: &Client,
        mode: TransactionMode,
        more_settings: Option<Fragment>,
        deadline: &Deadline,
    ) -> Result<impl Future<Output = Result<()>>> {
        let settings =
            sql!("SELECT {calls}", calls = list(self.settings(deadline)?.into_iter().chain(more_settings)));
        Ok(async move {
            let reset = async {
                if client.session_timeout.load(Relaxed) != 0 {
                    client.batch_execute("RESET ALL").await?;
                    client.session_timeout.store(0, Relaxed);
                }
                Ok(())
            };
            let begin = async { Ok(client.batch_execute(mode.begin()).await?) };
            try_join3(reset, begin, wire::execute(client, &settings)).await.map(drop)
        })
    }

    pub(super) fn common_settings(&self, statement_ms: u128) -> Vec<(&str, String)> {
        let mut settings = vec![
            ("statement_timeout", statement_ms.clamp(1, i32::MAX as u128).to_string()),
            ("idle_in_transaction_session_timeout", IDLE_MS.to_string()),
            ("DateStyle", "ISO".into()),
            ("IntervalStyle", "postgres".into()),
            ("extra_float_digits", "1".into()),
            ("TimeZone", zone_name(&self.server.dialect.zone)),
        ];
        settings.extend(self.caller.as_ref().map(|_| ("lock_timeout", LOCK_MS.to_string())));
        settings
    }

    fn settings(&self, deadline: &Deadline) -> Result<Vec<Fragment>> {
        let mut settings = self.common_settings(deadline.remaining().as_millis());
        if let (Some(security), Some(caller)) = (&self.server.row_security, &self.caller) {
            settings.extend(
                security
                    .settings
                    .iter()
                    .map(|(name, value)| (name.0.as_str(), value.fill(caller.identity()))),
            );
            match security.role.as_ref().map(|role| role.fill(caller.identity())) {
                // To the server, `none` means no role at all, and a name that is cut could be another role's.
                Some(role) if role == "none" || role.len() > MAX_NAME_BYTES => {
                    return Err(DatabaseError::Privilege("this caller has no role".into()).into());
                }
                role => settings.extend(role.map(|role| ("role", role))),
            }
        }
        let calls = settings.into_iter().map(|(name, value)| {
            sql!("set_config({name}, {value}, true)", name = parameter(name), value = parameter(&*value))
        });
        // The operator's SQL, and the app's triggers, find the tenant's tables as the app does.
        let search_path = self.location.schema.as_deref().map(|schema| {
            sql!(
                "set_config('search_path', concat_ws(',', quote_ident({schema}), nullif(current_setting('search_path'), '')), true)",
                schema = parameter(schema)
            )
        });
        Ok(calls.chain(search_path).collect())
    }

    /// Runs several statements in one read-only transaction.
    pub(super) async fn read_with<T>(
        &self,
        deadline: &Deadline,
        work: impl AsyncFnOnce(&Client) -> Result<T>,
    ) -> Result<T> {
        let connection = self.open(TransactionMode::Read, deadline).await?;
        let found = connection.run(deadline, Box::pin(work(connection.client()))).await?;
        connection.finish("COMMIT", deadline).await?;
        Ok(found)
    }

    /// Runs one statement in a read-only transaction, all in one round trip.
    pub(super) async fn read(&self, deadline: &Deadline, statement: &Fragment, limit: usize) -> Result<Rows> {
        Ok(self.read_pipelined(&Read::new(statement, limit), deadline).await?.rows)
    }

    pub(super) async fn read_pipelined(&self, read: &Read<'_>, deadline: &Deadline) -> Result<ReadResults> {
        let statement = &SYNTAX.render_in(self.location.schema.as_deref(), read.statement);
        let failure = |error: tokio_postgres::Error| {
            let in_query = error
                .as_db_error()
                .filter(|_| read.is_callers_sql)
                .and_then(|reported| sql_error(reported, statement));
            in_query.map_or_else(|| error.into(), Failure::InQuery)
        };
        let read_on = |connection: PooledConnection| async move {
            let client = connection.client();
            let pipeline = join4(
                self.begin(client, TransactionMode::Read, read.settings.clone(), deadline)?,
                wire::fetch_rendered(client, statement, read.limit),
                OptionFuture::from(read.follow_up.as_ref().map(|statement| wire::query(client, statement))),
                client.batch_execute("COMMIT"),
            );
            let (begun, rows, cells, ended) = match connection.run(deadline, Box::pin(pipeline.map(Ok))).await
            {
                Ok(results) => results,
                Err(interrupted) if read.is_callers_sql => {
                    connection.close_when_idle();
                    return Err(interrupted);
                }
                Err(interrupted) => return Err(interrupted),
            };
            if ended.is_ok() {
                connection.release();
            }
            begun?;
            Ok(ReadResults {
                rows: rows.map_err(failure)?,
                follow_up: cells.transpose()?.unwrap_or_default().concat(),
            })
        };
        let attempt = || async {
            let connection = self.acquire(deadline).await?;
            let was_idle = connection.is_reused;
            match Box::pin(read_on(connection)).await {
                // The server may have closed the connection while it was idle, and a new one may work.
                Err(Failure::Database(DatabaseError::Unreachable(_))) if was_idle => {
                    self.server.pool.connections.forget_idle();
                    Box::pin(read_on(self.acquire(deadline).await?)).await
                }
                results => results,
            }
        };
        retry_while_locked(deadline, attempt).await
    }
}
