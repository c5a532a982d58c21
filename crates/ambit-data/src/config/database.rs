//! `[database]`, as it was written.

use std::{
    num::{NonZeroU16, NonZeroU32},
    time::Duration,
};

use ambit_core::{
    CallerText, DataClass,
    tool::{Risk, Security},
};
use indexmap::IndexMap;
use jiff::tz::TimeZone;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{per_tenant::PerTenantSpec, url::DatabaseUrl};

/// How long a write waits for another program's lock.
pub(crate) const WRITE_LOCK_WAIT: Duration = Duration::from_secs(10);

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
const DEFAULT_SQL_MEMORY_MIB: u16 = 128;
const DEFAULT_MAX_CHANGE_ROWS: usize = 1000;
const DEFAULT_CONNECTIONS: usize = 10;
const DEFAULT_DATA_CLASS: &str = "database";

#[derive(Debug, Clone, PartialEq, Eq, Deserialize, JsonSchema)]
pub struct DatabaseSpec {
    pub url: DatabaseUrl,
    /// The zone of timestamps that are stored without one.
    #[serde(default = "utc", with = "jiff::fmt::serde::tz::required")]
    #[schemars(with = "String")]
    pub time_zone: TimeZone,
    /// The entities to offer, each by its own name or its table's. An empty list offers all.
    #[serde(default)]
    pub grants: Vec<String>,
    pub timeout_ms: Option<NonZeroU32>,
    pub data_classes: Option<Vec<DataClass>>,
    /// Whether each write also adds a row to Ambit's own table of receipts, which proves after a crash that it
    /// committed.
    #[serde(default)]
    pub receipts: bool,
    /// Whether to offer `data_sql`.
    #[serde(default)]
    pub sql: bool,
    /// The memory that one call of `data_sql` may use, in MiB.
    pub(crate) sql_memory_mib: Option<NonZeroU16>,
    /// Whether to offer `data_change`.
    #[serde(default)]
    pub change_sets: bool,
    /// The most rows that one call of `data_change` may write.
    pub(crate) max_change_rows: Option<MaxChangeRows>,
    pub(crate) max_connections: Option<NonZeroU32>,
    pub(crate) row_security: Option<RowSecurity>,
    pub per_tenant: Option<PerTenantSpec>,
}

impl DatabaseSpec {
    /// The settings that a file with only a `url` gives.
    pub fn new(url: DatabaseUrl) -> Self {
        Self {
            url,
            time_zone: utc(),
            grants: Vec::new(),
            timeout_ms: None,
            data_classes: None,
            receipts: false,
            sql: false,
            sql_memory_mib: None,
            change_sets: false,
            max_change_rows: None,
            max_connections: None,
            row_security: None,
            per_tenant: None,
        }
    }

    pub(crate) fn sql_memory_bytes(&self) -> usize {
        usize::from(self.sql_memory_mib.map_or(DEFAULT_SQL_MEMORY_MIB, NonZeroU16::get)) << 20
    }

    pub(crate) fn max_connections(&self) -> usize {
        self.max_connections.map_or(DEFAULT_CONNECTIONS, |size| size.get() as usize)
    }

    pub(crate) fn max_change_rows(&self) -> usize {
        self.max_change_rows.map_or(DEFAULT_MAX_CHANGE_ROWS, |MaxChangeRows(rows)| rows)
    }

    /// The security settings of a tool on this database. A write gets more time, because it may wait for a lock.
    pub(crate) fn security(&self, risk: Risk) -> Security {
        let classes = self.data_classes.clone().unwrap_or_else(|| Vec::from_iter(DEFAULT_DATA_CLASS.parse()));
        let time = self.timeout_ms.map_or(DEFAULT_TIMEOUT, |ms| Duration::from_millis(ms.get().into()));
        let timeout = if risk.changes_state() { time + WRITE_LOCK_WAIT } else { time };
        Security { data_classes: classes.into_iter().collect(), timeout, ..Security::new(risk) }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(try_from = "usize")]
pub(crate) struct MaxChangeRows(usize);

impl TryFrom<usize> for MaxChangeRows {
    type Error = &'static str;

    fn try_from(rows: usize) -> Result<Self, Self::Error> {
        (1..=10_000).contains(&rows).then_some(Self(rows)).ok_or("write a number from 1 to 10000")
    }
}

/// The role and settings that each of a caller's transactions begins with, for PostgreSQL's own policies to read.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize, JsonSchema)]
pub(crate) struct RowSecurity {
    pub(crate) role: Option<CallerText>,
    #[serde(default)]
    pub(crate) settings: IndexMap<SettingName, CallerText>,
}

/// The name of an application's own setting. It must have a dot, so it cannot be one that Ambit relies on.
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
