//! What the operator declares: `[database]` and `[entities]`, as they were written.

use std::{collections::BTreeSet, num::NonZeroU32, time::Duration};

use ambit_core::{
    CallerText, DataClass, Role, Scope,
    tool::{Risk, Security},
};
use indexmap::IndexMap;
use jiff::tz::TimeZone;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use crate::{DatabaseUrl, schema::TimeUnit, transport::WRITE_LOCK_WAIT, value::Kind};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
const DEFAULT_DATA_CLASS: &str = "database";

/// The entities, by name.
pub(crate) type Specs = IndexMap<String, EntitySpec>;

#[derive(Debug, Clone, PartialEq, Eq, Deserialize, JsonSchema)]
pub struct DatabaseSpec {
    pub url: DatabaseUrl,
    /// The zone of timestamps that are stored without one.
    #[serde(default = "utc", with = "jiff::fmt::serde::tz::required")]
    #[schemars(with = "String")]
    pub time_zone: TimeZone,
    /// The entities that are offered, by their own or their table's name. An empty list narrows nothing.
    #[serde(default)]
    pub grants: Vec<String>,
    pub timeout_ms: Option<NonZeroU32>,
    pub data_classes: Option<Vec<DataClass>>,
    /// Each write leaves proof of itself, in a table of Ambit's own.
    #[serde(default)]
    pub receipts: bool,
    pub(crate) max_connections: Option<NonZeroU32>,
    pub(crate) row_security: Option<RowSecurity>,
}

impl DatabaseSpec {
    /// Of a tool on this database. A write may also have to wait for a lock.
    pub(crate) fn security(&self, risk: Risk) -> Security {
        let classes = self.data_classes.clone().unwrap_or_else(|| Vec::from_iter(DEFAULT_DATA_CLASS.parse()));
        let time = self.timeout_ms.map_or(DEFAULT_TIMEOUT, |ms| Duration::from_millis(ms.get().into()));
        let timeout = if risk.changes_state() { time + WRITE_LOCK_WAIT } else { time };
        Security { data_classes: classes.into_iter().collect(), timeout, ..Security::new(risk) }
    }

    /// With every default.
    pub fn new(url: DatabaseUrl) -> Self {
        let (grants, timeout_ms, data_classes, receipts, max_connections, row_security) = Default::default();
        Self {
            url,
            time_zone: utc(),
            grants,
            timeout_ms,
            data_classes,
            receipts,
            max_connections,
            row_security,
        }
    }
}

/// What each of a caller's transactions begins with, for PostgreSQL's own policies to read.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize, JsonSchema)]
pub(crate) struct RowSecurity {
    pub(crate) role: Option<CallerText>,
    #[serde(default)]
    pub(crate) settings: IndexMap<SettingName, CallerText>,
}

/// Only an application's own settings, which have a dot, and so none that Ambit relies on.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub(crate) struct SettingName(pub(crate) String);

impl TryFrom<String> for SettingName {
    type Error = &'static str;

    fn try_from(name: String) -> Result<Self, Self::Error> {
        name.contains('.')
            .then_some(Self(name))
            .ok_or("write a name with a dot, in quotes, such as \"app.tenant\"")
    }
}

fn utc() -> TimeZone {
    TimeZone::UTC
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
pub struct EntitySpec {
    /// The entity's own name, if left out.
    pub(crate) table: Option<String>,
    pub(crate) description: Option<String>,
    pub(crate) tenant: Option<TenantSpec>,
    #[serde(default)]
    pub(crate) shared: bool,
    #[serde(default)]
    pub(crate) fields: Vec<String>,
    /// For a view, or a table without a primary key.
    pub(crate) key: Option<Vec<String>>,
    #[serde(default)]
    pub(crate) search: Vec<String>,
    #[serde(default)]
    pub(crate) writable: Vec<String>,
    /// Columns that are named like a reference, and refer to no row of this database.
    #[serde(default)]
    pub(crate) not_references: Vec<String>,
    #[serde(default)]
    pub(crate) types: IndexMap<String, Kind>,
    /// For a column, the name of its field.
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
    #[serde(default)]
    pub(crate) filter: IndexMap<String, Value>,
    #[serde(default)]
    pub(crate) computed: IndexMap<String, ComputedSpec>,
    #[serde(default)]
    pub(crate) relations: IndexMap<String, RelationSpec>,
    /// Columns that are searched, and never shown.
    #[serde(skip)]
    pub(crate) search_unseen: Vec<String>,
    /// Only the tools of an app's contract write it, because they always wait for a person.
    #[serde(skip)]
    pub(crate) is_contracts: bool,
}

/// What a caller must hold to use an entity. A write needs `read` too.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct Scopes {
    pub(crate) read: BTreeSet<Scope>,
    pub(crate) create: BTreeSet<Scope>,
    pub(crate) update: BTreeSet<Scope>,
    pub(crate) delete: BTreeSet<Scope>,
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(untagged, deny_unknown_fields, expecting = "write a column's name, or `{ via = \"RELATION\" }`")]
pub(crate) enum TenantSpec {
    Column(String),
    Via { via: String },
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub(crate) struct ComputedSpec {
    pub(crate) sql: String,
    #[serde(rename = "type")]
    pub(crate) kind: Kind,
    pub(crate) scale: Option<u8>,
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub(crate) struct RelationSpec {
    pub(crate) to: String,
    /// Each column here, and the target's column that it equals.
    pub(crate) on: IndexMap<String, String>,
}
