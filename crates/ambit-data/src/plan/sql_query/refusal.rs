//! Errors that tell a model where its query is wrong, and what to write instead.

use std::fmt;

use ambit_core::{
    Error, ErrorCode, Reason,
    spelling::{hint, nearest},
    text::abridged,
};
use serde_json::json;
use sqlparser::tokenizer::Span;

const SQL_REFUSED: Reason = Reason::new(ErrorCode::BadRequest, "sql_refused");
pub(crate) const SQL_FAILED: Reason = Reason::new(ErrorCode::BadRequest, "sql_failed");

/// A place in the caller's query. Both numbers count from one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Position {
    pub(crate) line: u64,
    pub(crate) column: u64,
}

impl Position {
    pub(super) const START: Self = Self { line: 1, column: 1 };

    pub(super) fn of(span: Span) -> Option<Self> {
        (span.start.line > 0).then_some(Self { line: span.start.line, column: span.start.column })
    }

    /// The error for something that is not allowed here.
    pub(super) fn refuse(self, message: impl fmt::Display) -> Error {
        Error::new(SQL_REFUSED, format!("At {self}: {message}"))
            .with_details(json!({ "line": self.line, "column": self.column }))
    }

    /// The error for text that is no SQL, as opposed to SQL that is not allowed.
    pub(super) fn misspelt(self, message: impl fmt::Display) -> Error {
        self.refuse(message).with_details(json!({ "line": self.line, "column": self.column, "syntax": true }))
    }

    /// The error for a name that is none of `known`.
    pub(super) fn unknown(self, message: impl fmt::Display, typed: &str, known: &[&str]) -> Error {
        let known = || known.iter().copied();
        self.refuse(format_args!("{message}{}", hint(typed, known()))).with_details(
            json!({ "line": self.line, "column": self.column, "name": abridged(typed, 128), "suggestions": nearest(typed, known()) }),
        )
    }
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "line {}, column {}", self.line, self.column)
    }
}

pub(super) fn with_advice(refusal: &Error, advice: &str) -> Error {
    let advised = Error::new(SQL_REFUSED, format!("{} {advice}", refusal.message()));
    advised.with_details(refusal.details().cloned().unwrap_or_default())
}
