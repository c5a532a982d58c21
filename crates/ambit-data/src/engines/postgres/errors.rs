//! Translates PostgreSQL's errors. Their details, and some of their messages, repeat stored values, so those are
//! dropped unless the statement is a caller's own SQL, which sees only that caller's values.

use std::{error::Error as _, io};

use ambit_core::text::abridged;
use ambit_postgres::{ConnectError, with_causes};
use tokio_postgres::error::{DbError, ErrorPosition, SqlState};

use super::size_checks::TOO_LARGE;
use crate::{
    error::DatabaseError,
    execute::{Failure, SqlError, Violation, ViolationKind},
    sql::Statement,
};

const MAX_DETAIL_BYTES: usize = 300;

impl From<ConnectError> for DatabaseError {
    fn from(error: ConnectError) -> Self {
        match error {
            ConnectError::TimedOut => Self::Unreachable(error.to_string()),
            ConnectError::Unverified(_) => Self::Refused(error.to_string()),
            ConnectError::Failed(error) => error.into(),
        }
    }
}

impl From<tokio_postgres::Error> for DatabaseError {
    fn from(error: tokio_postgres::Error) -> Self {
        let Some(reported) = error.as_db_error() else {
            let cause = error.source().and_then(|cause| cause.downcast_ref::<io::Error>());
            let is_lost =
                error.is_closed() || cause.is_some_and(|cause| cause.kind() != io::ErrorKind::InvalidData);
            return if is_lost {
                Self::Unreachable(with_causes(&error))
            } else {
                Self::Refused(with_causes(&error))
            };
        };
        let code = reported.code().code();
        let message = reported.message().to_owned();
        match code {
            "57014" => Self::Interrupted,
            "55P03" => Self::Locked,
            "40001" | "40P01" => Self::Contended,
            "25006" => Self::ReadOnly,
            "42501" => Self::Privilege(message),
            "42P01" | "42703" | "3F000" => Self::Changed(message),
            // PgBouncer uses this one code for all of its errors.
            "08P01" if ["authentication failed", "no such"].iter().any(|words| message.contains(words)) => {
                Self::Refused(message)
            }
            _ if code == "3D000" || code.starts_with("28") => Self::Refused(message),
            _ if ["08", "57P", "25P03", "53300"].iter().any(|class| code.starts_with(class)) => {
                Self::Unreachable(message)
            }
            _ if code.starts_with("22") => Self::Other(format!("SQLSTATE {code}")),
            _ => Self::Other(format!("{message} (SQLSTATE {code})")),
        }
    }
}

/// A violation's subject is the name of its column, or else of its constraint.
impl From<tokio_postgres::Error> for Failure {
    fn from(error: tokio_postgres::Error) -> Self {
        let Some(reported) = error.as_db_error() else { return Self::Database(error.into()) };
        let kind = match reported.code() {
            &SqlState::UNIQUE_VIOLATION => ViolationKind::Unique,
            &SqlState::NOT_NULL_VIOLATION => ViolationKind::NotNull,
            &SqlState::FOREIGN_KEY_VIOLATION => ViolationKind::ForeignKey,
            other if other.code().starts_with("22") => ViolationKind::Type,
            &SqlState::FEATURE_NOT_SUPPORTED => ViolationKind::Unsupported,
            other if ["23", "P0"].iter().any(|class| other.code().starts_with(class)) => ViolationKind::Rule,
            _ => return Self::Database(error.into()),
        };
        let subject = reported.column().or(reported.constraint()).unwrap_or_default().to_owned();
        Self::Violated(Violation {
            kind,
            cause: format!("SQLSTATE {} {subject}", reported.code().code()),
            subject,
        })
    }
}

/// `None` if the fault is not in the caller's query.
pub(super) fn sql_error(reported: &DbError, statement: &Statement) -> Option<SqlError> {
    let code = reported.code().code();
    if reported.message().contains(TOO_LARGE) || ["53200", "53400", "54000"].contains(&code) {
        return Some(SqlError::TooLarge);
    }
    // Every table and column was resolved by Ambit, so one that is missing has been dropped.
    let is_about_the_schema = ["42501", "42P01", "42703"].contains(&code);
    if is_about_the_schema || !["0A", "21", "22", "42", "54"].iter().any(|class| code.starts_with(class)) {
        return None;
    }
    let offset = match reported.position() {
        Some(ErrorPosition::Original(characters)) => {
            statement.text().char_indices().nth((*characters as usize).saturating_sub(1))
        }
        _ => None,
    };
    let more = [reported.detail(), reported.hint()]
        .into_iter()
        .flatten()
        .map(|text| abridged(text, MAX_DETAIL_BYTES));
    Some(SqlError::Rejected {
        reason: abridged(reported.message(), MAX_DETAIL_BYTES).replace("pg_catalog.", ""),
        details: Vec::from_iter(more).join(" "),
        at: offset.and_then(|(offset, _)| statement.position_of(offset)),
        may_show_a_value: code.starts_with("22"),
    })
}
