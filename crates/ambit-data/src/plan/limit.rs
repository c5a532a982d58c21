//! Bounds on the size of a request and of its result.

use ambit_core::{Error, Reason};

pub(crate) const MAX_ROWS: usize = 200;

/// A number of rows, and whether the caller asked for more than that.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Limit {
    pub(crate) rows: usize,
    pub(crate) clamped: bool,
    /// Whether the number is the caller's own choice, as in a top five.
    pub(crate) is_chosen: bool,
}

impl Limit {
    pub(super) fn new(asked: Option<f64>, default: usize) -> Self {
        let rows = asked.map_or(default, |asked| asked as usize);
        let clamped = rows > MAX_ROWS;
        Self { rows: rows.min(MAX_ROWS), clamped, is_chosen: asked.is_some() && !clamped }
    }
}

pub(super) fn at_most(limit: usize, count: usize, what: &str) -> Result<(), Error> {
    if count <= limit {
        return Ok(());
    }
    let message = format!("A call may have at most {limit} {what}. Split it into smaller calls.");
    Err(Error::new(Reason::ARGUMENTS_TOO_LARGE, message))
}
