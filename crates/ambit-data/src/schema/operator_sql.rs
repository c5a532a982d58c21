//! SQL that the operator wrote in the configuration.

use std::ops::Range;

use serde::Deserialize;

/// The only run-time text that may enter a statement as SQL. It has no constructor: it can only be deserialized
/// from the configuration, or cut from a piece that was.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Deserialize)]
#[serde(transparent)]
pub struct OperatorSql(String);

impl OperatorSql {
    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }

    pub(crate) fn slice(&self, bytes: Range<usize>) -> Self {
        Self(self.0.get(bytes).unwrap_or_default().into())
    }
}
