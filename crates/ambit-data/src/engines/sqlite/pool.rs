//! A pool of connections. They are used on blocking threads, and interrupted at their deadline.

use std::{
    iter, mem,
    num::NonZero,
    os::unix::fs::MetadataExt,
    path,
    path::{Path, PathBuf},
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use ambit_engine::{FairSemaphore, ShareOwner};
use backon::BlockingRetryable;
use jiff::tz::TimeZone;
use parking_lot::Mutex;
use rusqlite::{Connection, OpenFlags, config::DbConfig, limits::Limit};

use super::{functions, math, pending_writer, pending_writer::FileId};
use crate::{
    config::WRITE_LOCK_WAIT,
    error::DatabaseError,
    execute::{Deadline, Failure, Result},
};

const LOCK_WAIT: Duration = Duration::from_secs(5);
/// SQLite's own wait for a lock cannot be interrupted, so it is kept short and repeated.
const LOCK_ATTEMPT: Duration = Duration::from_millis(50);
pub(super) const STEPS_BETWEEN_CHECKS: i32 = 1000;
const WRITER_WAIT: Duration = Duration::from_millis(2);
const INLINE_STEPS: i32 = 100;
const INLINE_CELL_BYTES: i32 = 64 * 1024;
const CACHED_STATEMENTS: usize = 64;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Mode {
    Read,
    /// For callers' own SQL. It has few connections, because each query may take much memory and time.
    Query,
    /// SQLite allows one writer at a time, so this pool has one connection, and tenants take turns.
    Write,
}

pub(super) struct Pool {
    mode: Mode,
    file: PathBuf,
    zone: TimeZone,
    idle: Mutex<Vec<(FileId, Connection)>>,
    slots: FairSemaphore,
}

impl Pool {
    pub(super) fn new(file: &Path, zone: TimeZone, mode: Mode) -> Self {
        let cores = thread::available_parallelism().map_or(1, NonZero::get);
        let size = match mode {
            Mode::Read => (cores * 4).clamp(8, 32),
            Mode::Query => cores.clamp(4, 8),
            Mode::Write => 1,
        };
        Self {
            mode,
            // SQLite gives some relative names a special meaning, such as `:memory:`.
            file: path::absolute(file).unwrap_or_else(|_| file.into()),
            zone,
            idle: Mutex::default(),
            // The queue needs no bound, because admission already limits the calls that can wait here.
            slots: FairSemaphore::new(size, usize::MAX),
        }
    }

    /// Runs a lookup on the async thread, because waking a blocking thread costs more than the lookup. It returns
    /// `None` if the work fails, or would wait for a lock, take more than a few rows or read a long cell.
    pub(super) fn run_inline<T>(&self, work: impl FnOnce(&mut Connection) -> Result<T>) -> Option<T> {
        let (file, mut connection) = self.idle.lock().pop()?;
        if self.identify() != Ok(file) {
            return None;
        }
        if pending_writer::is_waiting(&self.file, file) {
            self.release(file, connection);
            return None;
        }
        // A cached statement keeps its count of steps, so the first check may come at once. Only the second interrupts.
        let mut checks = 0..1;
        connection.progress_handler(INLINE_STEPS, Some(move || checks.next().is_none())).ok()?;
        connection.busy_timeout(Duration::ZERO).ok()?;
        let longest = connection.set_limit(Limit::SQLITE_LIMIT_LENGTH, INLINE_CELL_BYTES).ok()?;
        let outcome = work(&mut connection);
        connection.set_limit(Limit::SQLITE_LIMIT_LENGTH, longest).ok()?;
        connection.busy_timeout(LOCK_ATTEMPT).ok()?;
        self.release(file, connection);
        outcome.ok()
    }

    /// Runs `work` on a blocking thread, and repeats it while the file is locked.
    pub(super) async fn run<T: Send + 'static>(
        self: &Arc<Self>,
        share_owner: ShareOwner,
        deadline: Deadline,
        work: impl FnMut(&mut Connection) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let slot = deadline.stop.run_until_cancelled(self.slots.acquire(share_owner)).await.flatten();
        let slot = slot.ok_or(DatabaseError::Interrupted)?;
        let pool = self.clone();
        let working = tokio::task::spawn_blocking(move || {
            let _slot = slot;
            pool.retry_while_locked(&deadline, work)
        });
        working.await.map_err(|panic| DatabaseError::Other(panic.to_string()))?
    }

    fn retry_while_locked<T>(
        &self,
        deadline: &Deadline,
        mut work: impl FnMut(&mut Connection) -> Result<T>,
    ) -> Result<T> {
        let give_up_at = Instant::now() + if self.mode != Mode::Write { LOCK_WAIT } else { WRITE_LOCK_WAIT };
        let mut may_recover = self.mode != Mode::Write;
        let is_worth_retrying = |failure: &Failure| match failure {
            Failure::Database(DatabaseError::Locked) => !deadline.has_passed() && Instant::now() < give_up_at,
            // A writer died during its commit. Opening a connection that may write rolls that back.
            Failure::Database(DatabaseError::ReadOnly) if mem::take(&mut may_recover) => {
                _ = self.connect(Mode::Write);
                true
            }
            _ => false,
        };
        // SQLite has already waited, so there is no pause.
        let attempt = || self.attempt(deadline, &mut work);
        attempt.retry(iter::repeat(Duration::ZERO)).sleep(thread::sleep).when(is_worth_retrying).call()
    }

    /// After a database error the connection is closed, so that the next attempt finds the file as it is then.
    fn attempt<T>(&self, deadline: &Deadline, work: impl FnOnce(&mut Connection) -> Result<T>) -> Result<T> {
        let file = self.identify()?;
        if self.mode != Mode::Write && pending_writer::is_waiting(&self.file, file) {
            thread::sleep(WRITER_WAIT);
            return Err(DatabaseError::Locked.into());
        }
        // A connection to a file that has since been replaced would go on reading the old one.
        let idle = self.idle.lock().pop().filter(|(opened, _)| *opened == file);
        let mut connection =
            idle.map_or_else(|| self.connect(self.mode), |(_, connection)| Ok(connection))?;
        let deadline = deadline.clone();
        connection.progress_handler(STEPS_BETWEEN_CHECKS, Some(move || deadline.has_passed()))?;
        let outcome = work(&mut connection);
        if !matches!(outcome, Err(Failure::Database(_))) {
            self.release(file, connection);
        }
        outcome
    }

    /// A connection that was interrupted inside its transaction is closed instead, or it would keep its lock.
    fn release(&self, file: FileId, connection: Connection) {
        if connection.is_autocommit() {
            self.idle.lock().push((file, connection));
        }
    }

    pub(super) fn identify(&self) -> Result<FileId, DatabaseError> {
        match self.file.metadata() {
            Ok(found) if found.is_file() => Ok((found.dev(), found.ino())),
            Ok(found) if found.is_dir() => Err(DatabaseError::Folder),
            Ok(_) => Err(DatabaseError::NotADatabase),
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => Err(DatabaseError::Missing),
            Err(error) => Err(DatabaseError::Other(error.to_string())),
        }
    }

    fn connect(&self, mode: Mode) -> Result<Connection, DatabaseError> {
        let access = if mode != Mode::Write {
            OpenFlags::SQLITE_OPEN_READ_ONLY
        } else {
            OpenFlags::SQLITE_OPEN_READ_WRITE
        };
        let connection = Connection::open_with_flags(&self.file, access | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
        connection.busy_timeout(LOCK_ATTEMPT)?;
        connection.execute_batch(match mode {
            Mode::Read => "PRAGMA query_only = ON",
            // In memory, what a query sorts counts against its limit. On disk, nothing would bound it.
            Mode::Query => "PRAGMA query_only = ON; PRAGMA temp_store = MEMORY",
            Mode::Write => {
                "PRAGMA foreign_keys = ON; PRAGMA synchronous = EXTRA; SELECT count(*) FROM sqlite_schema"
            }
        })?;
        // Without this setting, a statement is compiled again whenever a bound value changes.
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
        connection.set_prepared_statement_cache_capacity(CACHED_STATEMENTS);
        functions::register(&connection, &self.zone)?;
        math::register(&connection)?;
        Ok(connection)
    }
}
