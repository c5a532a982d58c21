//! Group commit: one thread takes every append that is waiting, and syncs them together.

use std::{
    sync::Arc,
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use rusqlite::{Connection, TransactionBehavior, params};
use tokio::sync::{mpsc, oneshot};

use super::{file::FileIdentity, format::LOCK_WAIT, usage::count_usage};
use crate::{error::StoreError, journal::Append};

const QUEUE_LENGTH: usize = 1024;
const MAX_BATCH: usize = 256;
const VERSION_TIME: Duration = Duration::from_millis(50);

/// Truncating the log blocks all commits, so it does not wait long for a reader such as a backup.
const TRUNCATE_WAIT: Duration = Duration::from_millis(25);
const TRUNCATE_EVERY: Duration = Duration::from_secs(1);

type Job = (Append, oneshot::Sender<Result<(), StoreError>>);

enum Written {
    Stored,
    Conflict,
}

pub(super) struct Writer {
    // Dropped first, which ends the thread.
    queue: mpsc::Sender<Job>,
    _thread: JoinOnDrop,
    connection: Arc<Mutex<Connection>>,
    version: tokio::sync::Mutex<Option<(Instant, i64)>>,
}

/// Waits for the connection to close, so that the journal is one whole file when the process exits.
struct JoinOnDrop(Option<JoinHandle<()>>);

impl Drop for JoinOnDrop {
    fn drop(&mut self) {
        if self.0.take().is_some_and(|thread| thread.join().is_err()) {
            tracing::error!("the journal's writer panicked");
        }
    }
}

impl Writer {
    pub(super) fn start(connection: Connection, identity: Arc<FileIdentity>) -> Result<Self, StoreError> {
        let (queue, mut waiting) = mpsc::channel(QUEUE_LENGTH);
        let connection = Arc::new(Mutex::new(connection));
        let shared = connection.clone();
        let work = move || {
            let mut batch: Vec<Job> = Vec::new();
            // When to empty the log next, while it holds erased payloads.
            let mut truncate_at = None;
            while waiting.blocking_recv_many(&mut batch, MAX_BATCH) > 0 {
                let mut connection = shared.lock();
                let outcomes = match commit(&mut connection, &batch, &identity) {
                    Ok(written) => Vec::from_iter(written.into_iter().map(|written| match written {
                        Written::Stored => Ok(()),
                        Written::Conflict => Err(StoreError::Conflict),
                    })),
                    Err(error) => vec![Err(error); batch.len()],
                };
                if batch.iter().any(|(append, _)| append.erases) {
                    truncate_at.get_or_insert_with(Instant::now);
                }
                if truncate_at.is_some_and(|at| at <= Instant::now()) {
                    truncate_at =
                        (truncate_log(&connection) != Ok(true)).then(|| Instant::now() + TRUNCATE_EVERY);
                }
                drop(connection);
                for ((_, reply), outcome) in batch.drain(..).zip(outcomes) {
                    // The caller may have stopped waiting.
                    let _ = reply.send(outcome);
                }
            }
        };
        let thread = thread::Builder::new()
            .name("ambit-journal".into())
            .spawn(work)
            .map_err(StoreError::unavailable)?;
        Ok(Self { queue, _thread: JoinOnDrop(Some(thread)), connection, version: None.into() })
    }

    pub(super) async fn append(&self, append: Append) -> Result<(), StoreError> {
        let (reply, outcome) = oneshot::channel();
        self.queue.send((append, reply)).await.map_err(StoreError::unavailable)?;
        outcome.await.map_err(StoreError::unavailable)?
    }

    /// A number that changes when another process commits. It is read on the writing connection, whose own commits
    /// do not change it.
    pub(super) async fn external_data_version(&self) -> Result<i64, StoreError> {
        let mut cached = self.version.lock().await;
        if let Some((_, version)) = cached.filter(|(at, _)| at.elapsed() < VERSION_TIME) {
            return Ok(version);
        }
        let connection = self.connection.clone();
        let ask = move || connection.lock().pragma_query_value(None, "data_version", |row| row.get(0));
        let version = tokio::task::spawn_blocking(ask).await.map_err(StoreError::unavailable)??;
        Ok(cached.insert((Instant::now(), version)).1)
    }
}

fn commit(
    connection: &mut Connection,
    batch: &[Job],
    identity: &FileIdentity,
) -> Result<Vec<Written>, StoreError> {
    identity.check(connection)?;
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let outcomes =
        batch.iter().map(|(append, _)| write(&transaction, append)).collect::<Result<Vec<_>, _>>()?;
    transaction.commit()?;
    identity.check(connection).map_err(|lost| StoreError::Unconfirmed(lost.to_string()))?;
    Ok(outcomes)
}

/// `false` if a reader kept the log from being emptied.
fn truncate_log(connection: &Connection) -> rusqlite::Result<bool> {
    connection.busy_timeout(TRUNCATE_WAIT)?;
    let is_blocked = connection.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get::<_, bool>(0));
    connection.busy_timeout(LOCK_WAIT)?;
    Ok(!is_blocked?)
}

/// A conflict writes nothing, and does not affect the rest of the batch. Any other failure fails the whole batch.
fn write(
    connection: &Connection,
    Append { header, segment, erases, requests, conversation_position, notices, usage }: &Append,
) -> rusqlite::Result<Written> {
    let run = header.run.as_str();
    let status = header.status.to_string();
    let chain = header.chain.as_bytes();
    let first = segment.first.cast_signed();
    let length = header.length.cast_signed();
    let driver = header.driver.map(|driver| driver.0);
    let due_ms = header.due_ms;
    for request in requests {
        if connection.prepare_cached("SELECT 1 FROM requests WHERE key = ?")?.exists([request.key])? {
            return Ok(Written::Conflict);
        }
    }
    let slot = conversation_position.map(|at| (at.conversation, at.position.cast_signed()));
    if let Some(slot) = slot
        && connection
            .prepare_cached("SELECT 1 FROM messages WHERE conversation = ? AND position = ?")?
            .exists(slot)?
    {
        return Ok(Written::Conflict);
    }
    let advanced = if first == 0 {
        let tenant = header.tenant.as_ref().map(|tenant| tenant.as_str());
        connection
            .prepare_cached("INSERT INTO runs VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING")?
            .execute(params![
                run,
                tenant,
                header.owner,
                status,
                length,
                chain,
                driver,
                due_ms,
                header.key.0,
                header.tag
            ])?
    } else {
        connection
            .prepare_cached(
                "UPDATE runs SET status = ?, length = ?, chain = ?, driver = ?, due_ms = ?, key = ?, tag = ?
                 WHERE id = ? AND length = ?",
            )?
            .execute(params![status, length, chain, driver, due_ms, header.key.0, header.tag, run, first])?
    };
    if advanced == 0 {
        return Ok(Written::Conflict);
    }
    connection.prepare_cached("INSERT INTO events VALUES (?, ?, ?)")?.execute(params![
        run,
        first,
        segment.events
    ])?;
    if let Some(sealed) = &segment.payloads {
        connection
            .prepare_cached("INSERT INTO payloads VALUES (?, ?, ?)")?
            .execute(params![run, first, sealed])?;
    }
    if let Some((conversation, position)) = slot {
        connection.prepare_cached("INSERT INTO messages VALUES (?, ?, ?)")?.execute((
            conversation,
            position,
            run,
        ))?;
    }
    for request in requests {
        connection.prepare_cached("INSERT INTO requests VALUES (?, ?, ?)")?.execute((
            request.key,
            request.fingerprint,
            run,
        ))?;
    }
    for notice in notices {
        connection.prepare_cached("INSERT INTO notices VALUES (?, ?, 0, 0)")?.execute(notice.to_stored())?;
    }
    if let Some(usage) = usage {
        count_usage(connection, header, usage)?;
    }
    if *erases {
        connection.prepare_cached("DELETE FROM payloads WHERE run = ?")?.execute([run])?;
    }
    Ok(Written::Stored)
}
