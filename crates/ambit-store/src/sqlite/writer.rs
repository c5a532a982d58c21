//! Group commit: one thread takes every append that is waiting, and syncs them together.

use std::{
    sync::Arc,
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use rusqlite::{Connection, TransactionBehavior};
use tokio::sync::{mpsc, oneshot};

use super::{
    append::{PreparedAppend, Written},
    file::FileIdentity,
    format::LOCK_WAIT,
};
use crate::{error::StoreError, journal::Append};

const QUEUE_LENGTH: usize = 1024;
const MAX_BATCH: usize = 256;
/// With this many calls at once, the processors have other work. A pause after each commit then makes for fewer and larger
/// commits. An agent's run would only be slowed, because its steps wait for each other.
const MANY_CALLS: usize = 10;
const PAUSE_WHEN_BUSY: Duration = Duration::from_micros(800);
const VERSION_TIME: Duration = Duration::from_millis(50);

/// Truncating the log blocks all commits, so it does not wait long for a reader such as a backup.
const TRUNCATE_WAIT: Duration = Duration::from_millis(25);
const TRUNCATE_EVERY: Duration = Duration::from_secs(1);

type Job = (PreparedAppend, oneshot::Sender<Result<(), StoreError>>);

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
        let (queue, waiting) = mpsc::channel(QUEUE_LENGTH);
        let connection = Arc::new(Mutex::new(connection));
        let shared = connection.clone();
        let thread = thread::Builder::new()
            .name("ambit-journal".into())
            .spawn(move || write_batches(waiting, &shared, &identity))
            .map_err(StoreError::unavailable)?;
        Ok(Self { queue, _thread: JoinOnDrop(Some(thread)), connection, version: None.into() })
    }

    pub(super) async fn append(&self, append: Append) -> Result<(), StoreError> {
        let (reply, outcome) = oneshot::channel();
        self.queue.send((PreparedAppend::new(append), reply)).await.map_err(StoreError::unavailable)?;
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

fn write_batches(mut waiting: mpsc::Receiver<Job>, connection: &Mutex<Connection>, identity: &FileIdentity) {
    let mut batch = Vec::new();
    // When to empty the log next, while it holds erased payloads.
    let mut truncate_at = None;
    while waiting.blocking_recv_many(&mut batch, MAX_BATCH) > 0 {
        let mut connection = connection.lock();
        let outcomes = match commit(&mut connection, &batch, identity) {
            Ok(written) => Vec::from_iter(written.into_iter().map(|written| match written {
                Written::Stored => Ok(()),
                Written::Conflict => Err(StoreError::Conflict),
            })),
            Err(error) => vec![Err(error); batch.len()],
        };
        if batch.iter().any(|(prepared, _)| prepared.append.erases) {
            truncate_at.get_or_insert_with(Instant::now);
        }
        if truncate_at.is_some_and(|at| at <= Instant::now()) {
            truncate_at = (truncate_log(&connection) != Ok(true)).then(|| Instant::now() + TRUNCATE_EVERY);
        }
        drop(connection);
        let is_busy_with_calls = batch.len() + waiting.len() >= MANY_CALLS
            && batch.iter().all(|(prepared, _)| prepared.is_compact());
        for ((_, reply), outcome) in batch.drain(..).zip(outcomes) {
            // The caller may have stopped waiting.
            let _ = reply.send(outcome);
        }
        if is_busy_with_calls && waiting.len() < MAX_BATCH {
            thread::sleep(PAUSE_WHEN_BUSY);
        }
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
        batch.iter().map(|(append, _)| append.write(&transaction)).collect::<Result<Vec<_>, _>>()?;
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
