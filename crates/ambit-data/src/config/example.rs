//! `[[examples]]`, as it was written.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A question with the SQL that answers it, for models to learn from.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Example {
    pub(crate) question: String,
    /// A query as `data_sql` takes it.
    pub(crate) sql: String,
}
