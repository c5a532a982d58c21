//! Translates SQLite's errors.

use rusqlite::{ErrorCode, ffi};

use crate::{
    error::{CheckError, DatabaseError},
    execute::{Failure, Violation, ViolationKind},
};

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

impl From<rusqlite::Error> for Failure {
    fn from(error: rusqlite::Error) -> Self {
        let rusqlite::Error::SqliteFailure(
            ffi::Error { code: ffi::ErrorCode::ConstraintViolation, extended_code },
            Some(words),
        ) = error
        else {
            return Self::Database(error.into());
        };
        let kind = match extended_code {
            ffi::SQLITE_CONSTRAINT_UNIQUE
            | ffi::SQLITE_CONSTRAINT_PRIMARYKEY
            | ffi::SQLITE_CONSTRAINT_ROWID => ViolationKind::Unique,
            ffi::SQLITE_CONSTRAINT_NOTNULL => ViolationKind::NotNull,
            ffi::SQLITE_CONSTRAINT_FOREIGNKEY => ViolationKind::ForeignKey,
            ffi::SQLITE_CONSTRAINT_DATATYPE => ViolationKind::Type,
            _ => ViolationKind::Rule,
        };
        Self::Violated(Violation {
            kind,
            subject: words.split_once(": ").unwrap_or_default().1.into(),
            cause: words,
        })
    }
}

impl From<rusqlite::Error> for CheckError {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            Some(ErrorCode::AuthorizationForStatementDenied) => Self::mistake(message(error)),
            None | Some(ErrorCode::Unknown) => Self::mismatch(message(error)),
            Some(_) => DatabaseError::from(error).into(),
        }
    }
}

/// SQLite's own message, without the text of the statement.
pub(super) fn message(error: rusqlite::Error) -> String {
    match error {
        rusqlite::Error::SqlInputError { msg, .. } => msg,
        other => other.to_string(),
    }
}
