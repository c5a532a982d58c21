//! SQL that the operator wrote in the configuration.

use std::ops::Range;

use serde::Deserialize;

/// The only run-time text that may enter a statement as SQL. It can only be deserialized from the configuration, or
/// put together from pieces that were and from constants.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Deserialize)]
#[serde(transparent)]
pub struct OperatorSql(String);

impl OperatorSql {
    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }

    /// Ambit's own text, to go between pieces of the operator's.
    pub(crate) fn constant(text: &'static str) -> Self {
        Self(text.into())
    }

    pub(crate) fn push(&mut self, more: &Self) {
        self.0.push_str(&more.0);
    }

    pub(crate) fn slice(&self, bytes: Range<usize>) -> Self {
        Self(self.0.get(bytes).unwrap_or_default().into())
    }
}
