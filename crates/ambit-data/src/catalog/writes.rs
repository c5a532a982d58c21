//! Which writes an entity takes, and what Ambit adds to them.

use std::sync::Arc;

use ambit_engine::RowOperation;

use crate::{config::Fill, schema::Column};

#[derive(Debug, Default)]
pub(crate) struct WriteRules {
    /// Empty if the entity can only be read.
    pub(crate) operations: Vec<RowOperation>,
    pub(crate) filled: Vec<(Arc<Column>, Fill)>,
    /// The column that a delete sets, in place of removing the row.
    pub(crate) soft_delete: Option<Arc<Column>>,
}

impl WriteRules {
    /// The columns that Ambit sets, whether or not they are fields.
    pub(crate) fn columns(&self) -> impl Iterator<Item = &Arc<Column>> {
        self.filled.iter().map(|(column, _)| column).chain(&self.soft_delete)
    }
}
