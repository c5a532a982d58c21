//! What checking the configuration against the database has found so far.

use std::fmt::Display;

use ambit_core::{KeyPath, Problem};
use ambit_engine::Dropped;

use crate::error::Rejection;

#[derive(Default)]
pub(crate) struct Findings {
    /// Warnings, and mistakes that no schema would make right.
    pub(crate) problems: Vec<Problem>,
    /// Places where the file and the schema disagree, as they do after a migration.
    pub(crate) mismatches: Vec<Problem>,
    pub(crate) dropped: Vec<Dropped>,
}

impl Findings {
    pub(crate) fn mistake(&mut self, at: &KeyPath, message: impl Display) {
        self.problems.push(at.error(message));
    }

    pub(crate) fn mismatch(&mut self, at: &KeyPath, message: impl Display) {
        self.mismatches.push(at.error(message));
    }

    /// Records a rejection as the mistake or mismatch that it is.
    pub(crate) fn accept<T>(&mut self, at: &KeyPath, checked: Result<T, Rejection>) -> Option<T> {
        match checked {
            Ok(value) => return Some(value),
            Err(Rejection::Mistake(why)) => self.mistake(at, why),
            Err(Rejection::Mismatch(why)) => self.mismatch(at, why),
        }
        None
    }

    pub(crate) fn leave_out(&mut self, name: impl Display, reason: impl Display) {
        self.dropped.push(Dropped { name: name.to_string(), reason: reason.to_string() });
    }
}
