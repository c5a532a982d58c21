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
    /// The columns that Ambit sets in a statement of this kind, whether or not they are fields.
    pub(crate) fn columns_of(&self, statement: RowOperation) -> impl Iterator<Item = &Arc<Column>> {
        let is_set = move |fill: Fill| match statement {
            RowOperation::Create => fill != Fill::Deleter,
            RowOperation::Update => !matches!(fill, Fill::CreateTime | Fill::Creator),
            RowOperation::Delete => false,
        };
        let mark = self.soft_delete.iter().filter(move |_| statement == RowOperation::Update);
        self.filled.iter().filter(move |(_, fill)| is_set(*fill)).map(|(column, _)| column).chain(mark)
    }
}
