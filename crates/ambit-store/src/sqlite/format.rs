//! Opens a journal file, and migrates it to the current format.

use std::{
    iter,
    path::Path,
    thread,
    time::{Duration, Instant},
};

use backon::BlockingRetryable;
use rusqlite::{Connection, ErrorCode, OpenFlags, TransactionBehavior, config::DbConfig};

use crate::error::StoreError;

/// "Ambt". It keeps Ambit from writing its tables into some other database.
const APPLICATION_ID: u32 = 0x416d_6274;
/// Entry `n` takes format `n` to format `n + 1`. Released entries never change.
const MIGRATIONS: &[&str] = &[include_str!("v1.sql"), include_str!("v2.sql")];
const FORMAT: u32 = MIGRATIONS.len() as u32;
const CACHED_STATEMENTS: usize = 32;
pub(super) const LOCK_WAIT: Duration = Duration::from_secs(5);

pub(super) fn connect(file: &Path) -> Result<Connection, StoreError> {
    let flags =
        OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_CREATE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let connection = Connection::open_with_flags(file, flags)?;
    connection.busy_timeout(LOCK_WAIT)?;
    connection.set_prepared_statement_cache_capacity(CACHED_STATEMENTS);
    // Without this setting, a statement is compiled again whenever a bound value changes.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
    connection
        .execute_batch("PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA secure_delete = ON")?;
    Ok(connection)
}

pub(super) fn migrate(connection: &mut Connection) -> Result<(), StoreError> {
    if format_of(connection)? == FORMAT {
        // A backup from `VACUUM INTO` is not in WAL mode.
        return Ok(enter_wal_mode(connection)?);
    }
    enter_wal_mode(connection)?;
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    // Another process may have migrated while this one waited for the lock.
    for migration in MIGRATIONS.iter().skip(format_of(&transaction)? as usize) {
        transaction.execute_batch(migration)?;
    }
    transaction.pragma_update(None, "application_id", APPLICATION_ID)?;
    transaction.pragma_update(None, "user_version", FORMAT)?;
    Ok(transaction.commit()?)
}

fn format_of(connection: &Connection) -> Result<u32, StoreError> {
    let (application, version, empty): (i64, i64, bool) = connection.query_row(
        "SELECT application_id, user_version, NOT EXISTS (SELECT 1 FROM sqlite_schema)
         FROM pragma_application_id, pragma_user_version",
        [],
        |row| row.try_into(),
    )?;
    match u32::try_from(version) {
        Ok(0) if empty => Ok(0),
        Ok(found @ ..=FORMAT) if application == i64::from(APPLICATION_ID) => Ok(found),
        Ok(found) if application == i64::from(APPLICATION_ID) => {
            Err(StoreError::NewerFormat { found, supported: FORMAT })
        }
        _ => Err(StoreError::NotAJournal),
    }
}

/// SQLite does not use the busy timeout for this change, so processes that start together must retry.
fn enter_wal_mode(connection: &Connection) -> rusqlite::Result<()> {
    let deadline = Instant::now() + LOCK_WAIT;
    let delays = iter::repeat(Duration::from_millis(5));
    (|| connection.pragma_update(None, "journal_mode", "WAL"))
        .retry(delays)
        .sleep(thread::sleep)
        .when(|error| error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy) && Instant::now() < deadline)
        .call()
}
