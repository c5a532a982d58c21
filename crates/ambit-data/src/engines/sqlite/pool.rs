//! A pool of connections. They are used on blocking threads, and interrupted at their deadline.

use std::{
    iter, mem,
    num::NonZero,
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use ambit_engine::{FairSemaphore, ShareOwner};
use backon::BlockingRetryable;
use jiff::tz::TimeZone;
use parking_lot::Mutex;
use rusqlite::{Connection, limits::Limit};

use super::connect::{FileIds, Files, LOCK_ATTEMPT, Mode, OpenConnection};
use crate::{
    config::WRITE_LOCK_WAIT,
    error::DatabaseError,
    execute::{Deadline, Failure, Result},
};

const LOCK_WAIT: Duration = Duration::from_secs(5);
pub(super) const STEPS_BETWEEN_CHECKS: i32 = 1000;
const WRITER_WAIT: Duration = Duration::from_millis(2);
const INLINE_STEPS: i32 = 100;
const INLINE_CELL_BYTES: i32 = 64 * 1024;

/// The connections for one file, or for one tenant's.
pub(super) struct Pool {
    files: Files,
    shared: Arc<Connections>,
}

/// All tenants' files share these, so the number of tenants does not count.
struct Connections {
    mode: Mode,
    zone: TimeZone,
    size: usize,
    /// The most recently used is last.
    idle: Mutex<Vec<OpenConnection>>,
    slots: FairSemaphore,
}

impl Pool {
    pub(super) fn new(files: Files, zone: TimeZone, mode: Mode) -> Self {
        let cores = thread::available_parallelism().map_or(1, NonZero::get);
        let size = match mode {
            // A file has one writer at a time, so its tenants take turns.
            Mode::Write if files.shared.is_none() => 1,
            Mode::Read | Mode::Write => (cores * 4).clamp(8, 32),
            // Each query may take much memory and time.
            Mode::Query => cores.clamp(4, 8),
        };
        // The queue needs no bound, because admission already limits the calls that can wait here.
        let slots = FairSemaphore::new(size, usize::MAX);
        Self { files, shared: Connections { mode, zone, size, idle: Mutex::default(), slots }.into() }
    }

    pub(super) fn for_files(&self, files: Files) -> Self {
        Self { files, shared: self.shared.clone() }
    }

    /// Runs a lookup on the async thread, because waking a blocking thread costs more than the lookup. It returns
    /// `None` if the work fails, or would wait for a lock, take more than a few rows or read a long cell.
    pub(super) fn run_inline<T>(&self, work: impl FnOnce(&mut Connection) -> Result<T>) -> Option<T> {
        let mut open = self.take_idle(self.files.identify().ok()?)?;
        if open.has_pending_writer() {
            self.release(open);
            return None;
        }
        let connection = &mut open.connection;
        // A cached statement keeps its count of steps, so the first check may come at once. Only the second interrupts.
        let mut checks = 0..1;
        connection.progress_handler(INLINE_STEPS, Some(move || checks.next().is_none())).ok()?;
        connection.busy_timeout(Duration::ZERO).ok()?;
        let longest = connection.set_limit(Limit::SQLITE_LIMIT_LENGTH, INLINE_CELL_BYTES).ok()?;
        let outcome = work(connection);
        connection.set_limit(Limit::SQLITE_LIMIT_LENGTH, longest).ok()?;
        connection.busy_timeout(LOCK_ATTEMPT).ok()?;
        self.release(open);
        outcome.ok()
    }

    /// Runs `work` on a blocking thread, and repeats it while the file is locked.
    pub(super) async fn run<T: Send + 'static>(
        self: &Arc<Self>,
        share_owner: ShareOwner,
        deadline: Deadline,
        work: impl FnMut(&mut Connection) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let slot = deadline.stop.run_until_cancelled(self.shared.slots.acquire(share_owner)).await.flatten();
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
        let is_reading = self.shared.mode != Mode::Write;
        let give_up_at = Instant::now() + if is_reading { LOCK_WAIT } else { WRITE_LOCK_WAIT };
        let mut may_recover = is_reading;
        let is_worth_retrying = |failure: &Failure| match failure {
            Failure::Database(DatabaseError::Locked) => !deadline.has_passed() && Instant::now() < give_up_at,
            // A writer died during its commit. Opening a connection that may write rolls that back.
            Failure::Database(DatabaseError::ReadOnly) if mem::take(&mut may_recover) => {
                _ = self.files.connect(Mode::Write, &self.shared.zone);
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
        let Connections { mode, zone, .. } = &*self.shared;
        let mut open =
            self.take_idle(self.files.identify()?).map_or_else(|| self.files.connect(*mode, zone), Ok)?;
        if *mode != Mode::Write && open.has_pending_writer() {
            self.release(open);
            thread::sleep(WRITER_WAIT);
            return Err(DatabaseError::Locked.into());
        }
        let deadline = deadline.clone();
        open.connection.progress_handler(STEPS_BETWEEN_CHECKS, Some(move || deadline.has_passed()))?;
        let outcome = work(&mut open.connection);
        if !matches!(outcome, Err(Failure::Database(_))) {
            self.release(open);
        }
        outcome
    }

    fn take_idle(&self, files: FileIds) -> Option<OpenConnection> {
        let mut idle = self.shared.idle.lock();
        let position = idle.iter().rposition(|open| open.files == files);
        // Without tenants' files, any other connection is to a file that has been replaced.
        if position.is_none() && files.shared.is_none() {
            idle.clear();
        }
        Some(idle.remove(position?))
    }

    /// A connection that was interrupted inside its transaction is closed instead, or it would keep its lock.
    fn release(&self, open: OpenConnection) {
        if open.connection.is_autocommit() {
            let mut idle = self.shared.idle.lock();
            idle.push(open);
            let oldest = (idle.len() > self.shared.size).then(|| idle.remove(0));
            drop((idle, oldest));
        }
    }
}
