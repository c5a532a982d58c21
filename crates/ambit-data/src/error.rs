//! The errors of opening and using a database, and of checking SQL against it.

use ambit_core::{Error, ErrorCode, Reason};

pub(crate) const DATABASE_MISSING: Reason = Reason::new(ErrorCode::UpstreamError, "database_missing");
pub(crate) const SCHEMA_CHANGED: Reason = Reason::new(ErrorCode::UpstreamError, "schema_changed");

/// Why a database cannot be used. The text is for the operator.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum DatabaseError {
    #[error("the file does not exist")]
    Missing,
    #[error("{0} does not exist")]
    TenantMissing(String),
    #[error("it is a folder, not a database file")]
    Folder,
    #[error("the file is not a SQLite database, or is encrypted")]
    NotADatabase,
    #[error("the file is corrupt; `PRAGMA integrity_check` shows where")]
    Corrupt,
    #[error("the database is locked by another program; try again when its transaction ends")]
    Locked,
    #[error("the server cannot be reached: {0}")]
    Unreachable(String),
    #[error("the server refuses the connection: {0}")]
    Refused(String),
    #[error("the role lacks a privilege: {0}")]
    Privilege(String),
    /// The transaction conflicted with another, and can be retried.
    #[error("other transactions keep changing the same rows")]
    Contended,
    #[error("it cannot be written")]
    ReadOnly,
    #[error("its folder cannot be written, which SQLite needs for a write, and in WAL mode for a read too")]
    FolderReadOnly,
    #[error("the work was interrupted")]
    Interrupted,
    #[error("the database no longer matches the configuration: {0}")]
    Changed(String),
    #[error("{0}")]
    Other(String),
}

impl DatabaseError {
    /// Whether the error may go away without any action by the operator.
    pub fn is_transient(&self) -> bool {
        matches!(self, Self::Locked | Self::Contended | Self::Unreachable(_) | Self::Interrupted)
    }
}

#[doc(hidden)]
impl From<DatabaseError> for Error {
    fn from(error: DatabaseError) -> Self {
        let failed = |reason| Reason::new(ErrorCode::UpstreamError, reason);
        let (reason, message) = match error {
            DatabaseError::Locked | DatabaseError::Contended => (
                Reason::new(ErrorCode::Busy, "database_locked"),
                "The database is locked by another program. Try again shortly.",
            ),
            DatabaseError::Unreachable(_) => {
                (failed("database_unreachable"), "The database cannot be reached. Try again shortly.")
            }
            DatabaseError::Refused(_) => {
                (failed("database_refused"), "The database refuses Ambit's connection. Tell the operator.")
            }
            DatabaseError::Privilege(_) => (
                failed("database_privilege"),
                "Ambit's role in the database lacks a privilege for this. Tell the operator.",
            ),
            DatabaseError::ReadOnly | DatabaseError::FolderReadOnly => {
                (failed("database_read_only"), "The database cannot be written. Tell the operator.")
            }
            DatabaseError::Interrupted => {
                (Reason::TIMEOUT, "The call ran past its time limit. Ask for less.")
            }
            DatabaseError::Missing | DatabaseError::TenantMissing(_) | DatabaseError::Folder => {
                (DATABASE_MISSING, "The database file is missing. Tell the operator.")
            }
            DatabaseError::Corrupt | DatabaseError::NotADatabase => {
                (failed("database_corrupt"), "The database file is corrupt. Tell the operator.")
            }
            DatabaseError::Changed(_) => (
                SCHEMA_CHANGED,
                "A table or column is gone from the database, or has another type. Try again shortly. \
                 If this goes on, ask the operator to run `ambit check`.",
            ),
            DatabaseError::Other(_) => {
                (failed("database_error"), "The database could not answer. The operator's log has the cause.")
            }
        };
        Self::new(reason, message).with_cause(error)
    }
}

/// Why some of the operator's SQL cannot be used.
#[derive(Debug, Clone, thiserror::Error)]
pub enum Rejection {
    /// Ambit does not allow such SQL, on any schema.
    #[error("{0}")]
    Mistake(String),
    /// The database rejects it, as it may after a migration.
    #[error("{0}")]
    Mismatch(String),
}

/// Why a check of the operator's SQL did not pass.
#[derive(Debug, thiserror::Error)]
pub enum CheckError {
    #[error(transparent)]
    Rejected(#[from] Rejection),
    /// The database could not be asked, so nothing is known about the SQL.
    #[error(transparent)]
    Database(#[from] DatabaseError),
}

impl CheckError {
    pub(crate) fn mistake(why: impl Into<String>) -> Self {
        Rejection::Mistake(why.into()).into()
    }

    pub(crate) fn mismatch(why: impl Into<String>) -> Self {
        Rejection::Mismatch(why.into()).into()
    }

    /// Puts some words before a rejection's own.
    pub(crate) fn prefixed(mut self, prefix: &str) -> Self {
        if let Self::Rejected(Rejection::Mistake(why) | Rejection::Mismatch(why)) = &mut self {
            why.insert_str(0, prefix);
        }
        self
    }
}
