//! Opens a connection to one file, and attaches the shared file if each tenant has its own.

use std::{
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::Duration,
};

use jiff::tz::TimeZone;
use rusqlite::{Connection, OpenFlags, config::DbConfig};
use url::Url;

use super::{
    functions, math,
    pending_writer::{FileId, Watch},
};
use crate::error::DatabaseError;

/// The schema of the shared tables.
pub(super) const SHARED: &str = "shared";
/// SQLite's own wait for a lock cannot be interrupted, so it is kept short and repeated.
pub(super) const LOCK_ATTEMPT: Duration = Duration::from_millis(50);
const CACHED_STATEMENTS: usize = 64;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Mode {
    Read,
    /// For callers' own SQL.
    Query,
    Write,
}

/// The paths are absolute, because SQLite gives some relative names a special meaning, such as `:memory:`.
#[derive(Clone)]
pub(super) struct Files {
    pub(super) main: PathBuf,
    /// It is only read.
    pub(super) shared: Option<PathBuf>,
}

/// A connection to a file that has since been replaced would go on reading the old one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct FileIds {
    pub(super) main: FileId,
    pub(super) shared: Option<FileId>,
}

pub(super) struct OpenConnection {
    pub(super) connection: Connection,
    pub(super) files: FileIds,
    watches: Vec<Watch>,
}

impl OpenConnection {
    pub(super) fn has_pending_writer(&self) -> bool {
        self.watches.iter().any(Watch::has_pending_writer)
    }
}

impl Files {
    pub(super) fn identify(&self) -> Result<FileIds, DatabaseError> {
        Ok(FileIds { main: identify(&self.main)?, shared: self.shared.as_deref().map(identify).transpose()? })
    }

    pub(super) fn connect(&self, mode: Mode, zone: &TimeZone) -> Result<OpenConnection, DatabaseError> {
        let files = self.identify()?;
        let shared = self.shared.as_deref().zip(files.shared);
        let watches = Vec::from_iter(
            [(&*self.main, files.main)].into_iter().chain(shared).map(|(path, id)| Watch::of(path, id)),
        );
        let access = match mode {
            Mode::Read | Mode::Query => OpenFlags::SQLITE_OPEN_READ_ONLY,
            Mode::Write => OpenFlags::SQLITE_OPEN_READ_WRITE,
        };
        let connection = Connection::open_with_flags(
            &self.main,
            access | OpenFlags::SQLITE_OPEN_NO_MUTEX | OpenFlags::SQLITE_OPEN_URI,
        )?;
        connection.busy_timeout(LOCK_ATTEMPT)?;
        if let Some(url) = self.shared.as_ref().and_then(|path| Url::from_file_path(path).ok()) {
            connection.execute("ATTACH ? AS ?", (format!("{url}?mode=ro"), SHARED))?;
        }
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
        functions::register(&connection, zone)?;
        math::register(&connection)?;
        Ok(OpenConnection { connection, files, watches })
    }
}

pub(super) fn identify(file: &Path) -> Result<FileId, DatabaseError> {
    match file.metadata() {
        Ok(found) if found.is_file() => Ok((found.dev(), found.ino())),
        Ok(found) if found.is_dir() => Err(DatabaseError::Folder),
        Ok(_) => Err(DatabaseError::NotADatabase),
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Err(DatabaseError::Missing),
        Err(error) => Err(DatabaseError::Other(error.to_string())),
    }
}
