//! `[entities.NAME]`, as it was written.

use std::collections::BTreeSet;

use ambit_core::{Role, Scope};
use ambit_engine::RowOperation;
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::access::AccessSpec;
use crate::{
    schema::OperatorSql,
    value::{Kind, TimeUnit},
};

/// The entities, by name.
pub(crate) type EntitySpecs = IndexMap<String, EntitySpec>;

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
pub struct EntitySpec {
    /// The table or view. It defaults to the entity's name.
    pub(crate) table: Option<String>,
    pub(crate) description: Option<String>,
    pub(crate) tenant: Option<TenantSpec>,
    #[serde(default)]
    pub(crate) shared: bool,
    /// Who may reach which of the tenant's rows. With no entry, everyone may reach all.
    #[serde(default)]
    pub(crate) access: Vec<AccessSpec>,
    #[serde(default)]
    pub(crate) fields: Vec<String>,
    /// The columns that identify a row. Only a view, or a table without a primary key, needs this.
    pub(crate) key: Option<Vec<String>>,
    #[serde(default)]
    pub(crate) search: Vec<String>,
    #[serde(default)]
    pub(crate) writable: Vec<String>,
    /// The writes that it takes. With `writable`, the default is all three.
    pub(crate) operations: Option<Vec<RowOperation>>,
    /// Maps a column to what Ambit writes into it, as the app would.
    #[serde(default)]
    pub(crate) fill: IndexMap<String, Fill>,
    /// The column that a delete sets, in place of removing the row.
    pub(crate) soft_delete: Option<String>,
    /// Columns that are named like a reference, and refer to no row of this database.
    #[serde(default)]
    pub(crate) not_references: Vec<String>,
    #[serde(default)]
    pub(crate) types: IndexMap<String, Kind>,
    /// Maps a column to the name that callers see for it.
    #[serde(default)]
    pub(crate) rename: IndexMap<String, String>,
    #[serde(default)]
    pub(crate) descriptions: IndexMap<String, String>,
    #[serde(default)]
    pub(crate) scopes: Scopes,
    /// Columns that hold a time as a count since 1970.
    #[serde(default)]
    pub(crate) unix_time: IndexMap<String, TimeUnit>,
    #[serde(default)]
    pub(crate) roles: IndexMap<String, Vec<Role>>,
    /// Fields that hold text which outsiders wrote, such as a ticket's body.
    #[serde(default)]
    pub(crate) untrusted: Vec<String>,
    /// Fields that rules should know a run has read.
    #[serde(default)]
    pub(crate) sensitive: Vec<String>,
    /// Maps a column to the value that it must have, a list of such values, `{ not_in = [...] }` or
    /// `{ is_null = true }`.
    #[serde(default)]
    pub(crate) filter: IndexMap<String, Value>,
    /// How a row is named to people, with fields in braces, such as "Invoice {number}".
    pub(crate) title: Option<String>,
    /// For each field that stores codes, the label of each code. Tools read, filter and write the label.
    #[serde(default)]
    pub(crate) labels: IndexMap<String, IndexMap<String, String>>,
    #[serde(default)]
    pub(crate) money: IndexMap<String, MoneySpec>,
    #[serde(default)]
    pub(crate) measures: IndexMap<String, MeasureSpec>,
    #[serde(default)]
    pub(crate) computed: IndexMap<String, ComputedSpec>,
    #[serde(default)]
    pub(crate) relations: IndexMap<String, RelationSpec>,
    /// Columns that are searched, and never shown.
    #[serde(skip)]
    pub(crate) hidden_search_columns: Vec<String>,
    /// Whether it comes from an app's contract. Only the contract's tools may then write it, because they always wait
    /// for a person's approval.
    #[serde(skip)]
    pub(crate) is_from_contract: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub(crate) enum Fill {
    CreateTime,
    UpdateTime,
    Creator,
    Updater,
    Deleter,
    Version,
}

impl EntitySpec {
    /// Whether the file lets callers write it.
    pub(crate) fn is_written(&self) -> bool {
        self.operations.as_ref().map_or(!self.writable.is_empty(), |operations| !operations.is_empty())
    }
    /// The relation that `via` names.
    pub(crate) fn owner_relation(&self) -> Option<&RelationSpec> {
        if let Some(TenantSpec::Via { via }) = &self.tenant { self.relations.get(via) } else { None }
    }

    /// The SQL of its `tenant` and `access`.
    pub(crate) fn conditions(&self) -> impl Iterator<Item = &OperatorSql> {
        let of_tenant =
            if let Some(TenantSpec::Where { condition }) = &self.tenant { Some(condition) } else { None };
        of_tenant.into_iter().chain(self.access.iter().filter_map(|entry| entry.condition.as_ref()))
    }
}

impl RelationSpec {
    /// The columns of its own entity that it reads.
    pub(crate) fn own_columns(&self) -> impl Iterator<Item = &String> {
        self.on.keys().chain(self.filter.keys())
    }
}

/// The scopes that a caller needs to use an entity. A write needs those of `read` too.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct Scopes {
    pub(crate) read: BTreeSet<Scope>,
    pub(crate) create: BTreeSet<Scope>,
    pub(crate) update: BTreeSet<Scope>,
    pub(crate) delete: BTreeSet<Scope>,
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(
    untagged,
    deny_unknown_fields,
    expecting = "write a column's name, `{ via = \"RELATION\" }` or `{ where = \"CONDITION\" }`"
)]
pub(crate) enum TenantSpec {
    Column(String),
    Via {
        via: String,
    },
    /// For rows that belong to several tenants. They cannot be written.
    Where {
        #[serde(rename = "where")]
        #[schemars(with = "String")]
        condition: OperatorSql,
    },
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub(crate) struct ComputedSpec {
    #[schemars(with = "String")]
    pub(crate) sql: OperatorSql,
    #[serde(rename = "type")]
    pub(crate) kind: Kind,
    pub(crate) scale: Option<u8>,
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub(crate) struct RelationSpec {
    pub(crate) to: String,
    /// Maps each column of this entity to the target's column that it equals.
    pub(crate) on: IndexMap<String, String>,
    /// For a polymorphic association: the value that this entity's type column must have.
    #[serde(default)]
    pub(crate) filter: IndexMap<String, Value>,
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub(crate) struct MoneySpec {
    /// The number of the stored digits that come after the decimal point. For cents it is 2.
    #[serde(default)]
    pub(crate) scale: u8,
    pub(crate) currency: Option<String>,
    /// The field that holds each row's currency.
    pub(crate) currency_field: Option<String>,
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub(crate) struct MeasureSpec {
    /// An aggregate over the entity's fields, such as "sum(total_cents) / 100.0".
    pub(crate) sql: String,
    pub(crate) description: Option<String>,
}
