//! Connections, used off the async threads and interrupted when their time is up.

use std::{
    mem,
    num::NonZero,
    os::unix::fs::MetadataExt,
    path::{self, Path, PathBuf},
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use ambit_engine::{FairSemaphore, ShareOwner};
use jiff::tz::TimeZone;
use parking_lot::Mutex;
use rusqlite::{Connection, ErrorCode, OpenFlags, config::DbConfig, limits::Limit};

use super::{functions, pending_writer};
use crate::{
    DatabaseError,
    transport::{Until, WRITE_LOCK_WAIT},
};

const LOCK_WAIT: Duration = Duration::from_secs(5);
/// SQLite's own wait cannot be interrupted, so it is short and is repeated.
const LOCK_ATTEMPT: Duration = Duration::from_millis(50);
pub(super) const STEPS_BETWEEN_CHECKS: i32 = 1000;
const WRITER_WAIT: Duration = Duration::from_millis(2);
const STEPS_AT_ONCE: i32 = 100;
const CELL_BYTES_AT_ONCE: i32 = 64 * 1024;
const CACHED_STATEMENTS: usize = 64;

/// A device and an inode.
pub(super) type FileId = (u64, u64);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Mode {
    Read,
    /// SQLite takes one writer at a time, so there is one connection, for which tenants take turns.
    Write,
}

pub(super) struct Pool {
    mode: Mode,
    file: PathBuf,
    pub(super) zone: TimeZone,
    idle: Mutex<Vec<(FileId, Connection)>>,
    slots: FairSemaphore,
}

impl Pool {
    pub(super) fn new(file: &Path, zone: TimeZone, mode: Mode) -> Self {
        let readers = (thread::available_parallelism().map_or(1, NonZero::get) * 4).clamp(8, 32);
        Self {
            mode,
            // To SQLite, some relative names are no files at all, such as `:memory:`.
            file: path::absolute(file).unwrap_or_else(|_| file.into()),
            zone,
            idle: Mutex::default(),
            // The engine has bounded the calls that can wait here.
            slots: FairSemaphore::new(if mode == Mode::Read { readers } else { 1 }, usize::MAX),
        }
    }

    /// Does a lookup on this thread, since waking another costs more than it does. It gives `None` as soon as the
    /// work would wait for a lock, take more than a few rows or read a long cell, or if it fails.
    pub(super) fn at_once<T, E>(&self, work: impl FnOnce(&mut Connection) -> Result<T, E>) -> Option<T> {
        let (file, mut connection) = self.idle.lock().pop()?;
        if self.identify() != Ok(file) {
            return None;
        }
        if pending_writer::is_waiting(&self.file, file) {
            self.give_back(file, connection);
            return None;
        }
        // A statement counts on from its last use, so the first check may come at any step.
        let mut checks = 0..1;
        connection.progress_handler(STEPS_AT_ONCE, Some(move || checks.next().is_none())).ok()?;
        connection.busy_timeout(Duration::ZERO).ok()?;
        let longest = connection.set_limit(Limit::SQLITE_LIMIT_LENGTH, CELL_BYTES_AT_ONCE).ok()?;
        let outcome = work(&mut connection);
        connection.set_limit(Limit::SQLITE_LIMIT_LENGTH, longest).ok()?;
        connection.busy_timeout(LOCK_ATTEMPT).ok()?;
        self.give_back(file, connection);
        outcome.ok()
    }

    /// `work` is repeated while the file is locked.
    pub(super) async fn run<T: Send + 'static, E: Into<DatabaseError>>(
        self: &Arc<Self>,
        lane: ShareOwner,
        until: Until,
        mut work: impl FnMut(&mut Connection) -> Result<T, E> + Send + 'static,
    ) -> Result<T, DatabaseError> {
        let slot = until.stop.run_until_cancelled(self.slots.acquire(lane)).await.flatten();
        let slot = slot.ok_or(DatabaseError::Interrupted)?;
        let pool = self.clone();
        let working = tokio::task::spawn_blocking(move || {
            let (_slot, started) = (slot, Instant::now());
            let mut may_recover = true;
            let patience = if pool.mode == Mode::Read { LOCK_WAIT } else { WRITE_LOCK_WAIT };
            loop {
                match pool.attempt(&until, &mut work) {
                    Err(DatabaseError::Locked) if !until.is_over() && started.elapsed() < patience => {}
                    // A writer died in its commit. Any connection that may write rolls that back, by reading.
                    Err(DatabaseError::ReadOnly)
                        if pool.mode == Mode::Read && mem::replace(&mut may_recover, false) =>
                    {
                        _ = pool.connect(Mode::Write)
                    }
                    outcome => return outcome,
                }
            }
        });
        working.await.map_err(|panic| DatabaseError::Other(panic.to_string()))?
    }

    /// A connection that fails is closed, so the next read finds the file as it is then.
    fn attempt<T, E: Into<DatabaseError>>(
        &self,
        until: &Until,
        work: impl FnOnce(&mut Connection) -> Result<T, E>,
    ) -> Result<T, DatabaseError> {
        let file = self.identify()?;
        if self.mode == Mode::Read && pending_writer::is_waiting(&self.file, file) {
            thread::sleep(WRITER_WAIT);
            return Err(DatabaseError::Locked);
        }
        // An open connection would go on reading a file that has been replaced.
        let idle = self.idle.lock().pop().filter(|(opened, _)| *opened == file);
        let mut connection =
            idle.map_or_else(|| self.connect(self.mode), |(_, connection)| Ok(connection))?;
        let until = until.clone();
        connection.progress_handler(STEPS_BETWEEN_CHECKS, Some(move || until.is_over()))?;
        let outcome = work(&mut connection).map_err(Into::into)?;
        self.give_back(file, connection);
        Ok(outcome)
    }

    /// One that was interrupted within its transaction is closed, or it would keep its lock.
    fn give_back(&self, file: FileId, connection: Connection) {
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
        let access = if mode == Mode::Read {
            OpenFlags::SQLITE_OPEN_READ_ONLY
        } else {
            OpenFlags::SQLITE_OPEN_READ_WRITE
        };
        let connection = Connection::open_with_flags(&self.file, access | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
        connection.busy_timeout(LOCK_ATTEMPT)?;
        connection.execute_batch(match mode {
            Mode::Read => "PRAGMA query_only = ON",
            Mode::Write => {
                "PRAGMA foreign_keys = ON; PRAGMA synchronous = EXTRA; SELECT count(*) FROM sqlite_schema"
            }
        })?;
        // Otherwise a statement is compiled again whenever a bound value changes.
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
        connection.set_prepared_statement_cache_capacity(CACHED_STATEMENTS);
        functions::register(&connection, &self.zone)?;
        Ok(connection)
    }
}

impl From<rusqlite::Error> for DatabaseError {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => Self::Locked,
            Some(ErrorCode::OperationInterrupted) => Self::Interrupted,
            Some(ErrorCode::ReadOnly) => match error.sqlite_error().map(|cause| cause.extended_code) {
                Some(rusqlite::ffi::SQLITE_READONLY_DIRECTORY) => Self::FolderReadOnly,
                _ => Self::ReadOnly,
            },
            Some(ErrorCode::NotADatabase) => Self::NotADatabase,
            Some(ErrorCode::DatabaseCorrupt) => Self::Corrupt,
            Some(ErrorCode::CannotOpen) => {
                Self::Other("the file cannot be opened; check its permissions, and its folder's".into())
            }
            _ => match message(error) {
                gone if gone.starts_with("no such table") || gone.starts_with("no such column") => {
                    Self::Changed(gone)
                }
                other => Self::Other(other),
            },
        }
    }
}

/// SQLite's own words, without the statement.
pub(super) fn message(error: rusqlite::Error) -> String {
    match error {
        rusqlite::Error::SqlInputError { msg, .. } => msg,
        other => other.to_string(),
    }
}
