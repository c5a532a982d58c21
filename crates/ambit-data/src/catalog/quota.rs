//! Quotas: caps on how many rows a tenant may have, or may create in a month. A contract calls them limits.

use std::{collections::HashMap, sync::Arc};

use schemars::JsonSchema;
use serde::Deserialize;

use super::{operation::CheckedOperation, table::Table};
use crate::schema::Column;

#[derive(Debug, Clone, Copy, Deserialize, JsonSchema)]
#[serde(try_from = "i64")]
#[schemars(with = "i64")]
pub(crate) enum Cap {
    Unlimited,
    AtMost(i64),
}

impl TryFrom<i64> for Cap {
    type Error = &'static str;

    fn try_from(cap: i64) -> Result<Self, Self::Error> {
        match cap {
            -1 => Ok(Self::Unlimited),
            0.. => Ok(Self::AtMost(cap)),
            _ => Err("a cap is zero or more, or -1 for none"),
        }
    }
}

#[derive(Debug, Default)]
pub(crate) struct Quotas {
    pub(crate) all: Vec<Arc<Quota>>,
    pub(crate) plans: Option<Arc<Plans>>,
    pub(crate) unenforceable: Vec<UnenforceableQuota>,
}

/// A limit that no longer matches the schema. Whatever would count against it is refused.
#[derive(Debug)]
pub(crate) struct UnenforceableQuota {
    pub(crate) key: String,
    /// The tables whose rows it may have counted.
    pub(crate) tables: Vec<String>,
}

#[derive(Debug)]
pub(crate) struct Quota {
    pub(crate) key: String,
    /// The rows that count against it.
    pub(crate) rows: Arc<Table>,
    /// For a monthly cap, the column that says when a row was created.
    pub(crate) month: Option<Arc<Column>>,
    /// The cap for a tenant whose plan sets none.
    pub(crate) cap: Option<Cap>,
}

#[derive(Debug)]
pub(crate) struct Plans {
    /// The operator's statement that returns the id of the tenant's billing plan.
    pub(crate) lookup: Arc<CheckedOperation>,
    /// The caps by the plan's id, and then by the quota's key.
    pub(crate) caps: HashMap<String, HashMap<String, Cap>>,
}
