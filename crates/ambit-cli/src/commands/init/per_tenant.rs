//! The flags for a schema, database or file for each tenant.

use std::path::{Path, PathBuf};

use ambit_data::PerTenantSpec;
use clap::{ArgGroup, Args};
use serde_json::json;

use super::files;
use crate::failure::Failure;

#[derive(Args, Default)]
#[command(group = ArgGroup::new("pattern").requires("sample_tenant").conflicts_with("update"))]
pub(crate) struct PerTenantFlags {
    /// Each tenant has a schema of this name, such as 'tenant_{caller.tenant}'
    #[arg(long, value_name = "PATTERN", group = "pattern")]
    tenant_schema: Option<String>,
    /// Each tenant has a database of this name
    #[arg(long, value_name = "PATTERN", group = "pattern")]
    tenant_database: Option<String>,
    /// Each tenant has a SQLite file at this path, such as 'tenants/{caller.tenant}.db'
    #[arg(long, value_name = "PATTERN", group = "pattern")]
    tenant_file: Option<PathBuf>,
    /// A query for the tenant's id, and the value for {lookup} in that pattern
    #[arg(long, value_name = "SQL", requires = "pattern")]
    tenant_lookup: Option<String>,
    /// With a pattern, the tenant whose tables stand for everyone's
    #[arg(long, value_name = "TENANT", requires = "pattern")]
    sample_tenant: Option<String>,
}

impl PerTenantFlags {
    pub(super) fn spec(&self, config: &Path) -> Result<Option<PerTenantSpec>, Failure> {
        let Some(sample_tenant) = &self.sample_tenant else { return Ok(None) };
        let table = json!({
            "schema": self.tenant_schema,
            "database": self.tenant_database,
            "file": self.tenant_file.as_ref().map(|file| files::as_seen_from(config, file)).transpose()?,
            "lookup": self.tenant_lookup,
            "sample_tenant": sample_tenant,
        });
        serde_json::from_value(table).map(Some).map_err(Failure::usage)
    }
}
