//! `[store]`, as it was written.

use std::{
    num::NonZeroU32,
    path::{Path, PathBuf},
};

#[cfg(feature = "replicas")]
use ambit_store::{Address, SchemaName};
use schemars::JsonSchema;
use serde::Deserialize;

pub(crate) const STATE_FOLDER: &str = ".ambit";
pub(crate) const KEY_VARIABLE: &str = "AMBIT_KEY";

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct StoreSpec {
    pub(crate) url: StoreUrl,
    pub(crate) retention_days: Option<NonZeroU32>,
    #[cfg(feature = "replicas")]
    #[schemars(with = "String")]
    pub(crate) schema: SchemaName,
    pub(crate) handover_s: Option<u32>,
    /// How fast one tenant may grow the journal through one process. Zero is no limit.
    pub(crate) tenant_mib_per_hour: Option<u32>,
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
pub enum StoreUrl {
    Memory,
    Sqlite(PathBuf),
    #[cfg(feature = "replicas")]
    Postgres(Box<Address>),
}

impl Default for StoreUrl {
    fn default() -> Self {
        Self::Sqlite(Path::new(STATE_FOLDER).join("journal.db"))
    }
}

/// The error never repeats the URL, which may hold a password.
impl TryFrom<String> for StoreUrl {
    type Error = String;

    fn try_from(url: String) -> Result<Self, String> {
        match url.trim().split_once(':') {
            Some(("memory", "")) => Ok(Self::Memory),
            Some(("sqlite", path)) if !["", "//"].contains(&path) => {
                Ok(Self::Sqlite(path.strip_prefix("//").unwrap_or(path).into()))
            }
            #[cfg(feature = "replicas")]
            Some(("postgres" | "postgresql", rest)) if rest.starts_with("//") => {
                Ok(Self::Postgres(Box::new(url.trim().parse()?)))
            }
            #[cfg(not(feature = "replicas"))]
            Some(("postgres" | "postgresql", _)) => {
                Err("this program was built without the feature `replicas`".into())
            }
            _ => Err("write `sqlite:PATH`, `postgres://USER@HOST/DATABASE` or `memory:`".into()),
        }
    }
}
