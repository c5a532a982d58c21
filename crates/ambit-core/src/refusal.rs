//! Errors that several crates return, so that the wording is the same everywhere.

use crate::error::{Error, Reason};

pub fn tenant_required() -> Error {
    Error::new(Reason::TENANT_REQUIRED, "This belongs to tenants, and the caller has none. Call as a tenant.")
}

pub fn unknown_run() -> Error {
    Error::new(Reason::UNKNOWN_RUN, "There is no such run.")
}

/// Turns a failure into `outcome_unknown`, for a write that may have taken effect.
pub fn in_doubt(failure: &Error) -> Error {
    Error::new(Reason::OUTCOME_UNKNOWN, failure.message())
        .with_cause(failure.cause().unwrap_or(failure.message()))
}
