//! `[[entities.NAME.access]]`, as it was written.

use ambit_core::Role;
use ambit_engine::RowOperation;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::schema::OperatorSql;

/// Lets some callers reach some of their tenant's rows.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub(crate) struct AccessSpec {
    /// It is for callers with any of these roles. By default it is for every caller.
    pub(crate) roles: Option<Vec<Role>>,
    /// SQL over the table's row, with `{caller.tenant}`, `{caller.user}` and `{caller.attributes.NAME}`. By default
    /// it holds for every row.
    #[serde(rename = "where")]
    #[schemars(with = "Option<String>")]
    pub(crate) condition: Option<OperatorSql>,
    /// By default it is for all four.
    #[serde(rename = "for", default = "RowAction::all")]
    pub(crate) actions: Vec<RowAction>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum RowAction {
    Read,
    Create,
    Update,
    Delete,
}

impl From<RowOperation> for RowAction {
    fn from(operation: RowOperation) -> Self {
        match operation {
            RowOperation::Create => Self::Create,
            RowOperation::Update => Self::Update,
            RowOperation::Delete => Self::Delete,
        }
    }
}

impl RowAction {
    fn all() -> Vec<Self> {
        vec![Self::Read, Self::Create, Self::Update, Self::Delete]
    }

    /// What a row must allow for this write. Nobody changes a row that they cannot read.
    pub(crate) fn needed_for(operation: RowOperation) -> &'static [Self] {
        match operation {
            RowOperation::Create => &[Self::Create],
            RowOperation::Update => &[Self::Read, Self::Update],
            RowOperation::Delete => &[Self::Read, Self::Delete],
        }
    }
}
