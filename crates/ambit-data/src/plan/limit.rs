//! Bounds on the size of a request and of its result.

use ambit_core::{Error, Reason};

pub(super) const MAX_ROWS: usize = 200;

/// A number of rows, and whether the caller asked for more than that.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Limit {
    pub(crate) rows: usize,
    pub(crate) clamped: bool,
}

impl Limit {
    pub(super) fn new(asked: Option<f64>, default: usize) -> Self {
        let asked = asked.map_or(default, |asked| asked as usize);
        Self { rows: asked.min(MAX_ROWS), clamped: asked > MAX_ROWS }
    }
}

pub(super) fn at_most(limit: usize, count: usize, what: &str) -> Result<(), Error> {
    if count <= limit {
        return Ok(());
    }
    let message = format!("A call may have at most {limit} {what}. Split it into smaller calls.");
    Err(Error::new(Reason::ARGUMENTS_TOO_LARGE, message))
}
