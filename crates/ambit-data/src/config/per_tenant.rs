//! `[database.per_tenant]`, as it was written.

use std::path::Path;

use ambit_core::TenantId;
use regex::regex;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::schema::OperatorSql;

const TENANT: &str = "{caller.tenant}";
const LOOKUP: &str = "{lookup}";

/// Where each tenant's own tables are. Give one of `schema`, `database` and `file`.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize, JsonSchema)]
pub struct PerTenantSpec {
    schema: Option<NamePattern>,
    database: Option<NamePattern>,
    file: Option<NamePattern>,
    /// A query of the shared tables for the tenant's id, and the value for `{lookup}`.
    #[schemars(with = "Option<String>")]
    pub(crate) lookup: Option<OperatorSql>,
    /// The tenant whose tables stand for everyone's, when the configuration is checked.
    #[schemars(with = "String")]
    pub(crate) sample_tenant: TenantId,
}

/// What each tenant has of its own.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum Separation {
    Schema,
    Database,
    File,
}

/// A name with one `{caller.tenant}` or `{lookup}` in it.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub(crate) struct NamePattern(String);

impl PerTenantSpec {
    /// The error says what is wrong with the table.
    pub(crate) fn pattern(&self) -> Result<(Separation, &NamePattern), &'static str> {
        let (separation, pattern) = match (&self.schema, &self.database, &self.file) {
            (Some(pattern), None, None) => (Separation::Schema, pattern),
            (None, Some(pattern), None) => (Separation::Database, pattern),
            (None, None, Some(pattern)) => (Separation::File, pattern),
            _ => return Err("`per_tenant` needs one of `schema`, `database` and `file`"),
        };
        if pattern.0.contains(LOOKUP) != self.lookup.is_some() {
            return Err("in `per_tenant`, the query `lookup` and the placeholder `{lookup}` go together");
        }
        if separation == Separation::File && self.folder().is_none() {
            return Err("the tenants' files need a folder of their own, as in `tenants/{caller.tenant}.db`");
        }
        Ok((separation, pattern))
    }

    /// The folder that holds every tenant's file.
    pub fn folder(&self) -> Option<&Path> {
        let (before, _) = self.file.as_ref()?.0.split_once('{')?;
        let (folder, _) = before.rsplit_once('/')?;
        Path::new(folder).file_name().map(|_| Path::new(folder))
    }
}

impl TryFrom<String> for NamePattern {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let is_valid = text.matches('{').count() == 1 && (text.contains(TENANT) || text.contains(LOOKUP));
        is_valid
            .then_some(Self(text))
            .ok_or("write a name with one `{caller.tenant}` or one `{lookup}` in it")
    }
}

impl NamePattern {
    pub(crate) fn as_written(&self) -> &str {
        &self.0
    }

    /// Different values give different names. `None` for a value that could change the form of a name or a path.
    pub(crate) fn fill(&self, value: &str) -> Option<TenantLocation> {
        let fill = |value: &str| self.0.replace(TENANT, value).replace(LOOKUP, value);
        regex!("^[A-Za-z0-9_][A-Za-z0-9_.-]*$").is_match(value).then(|| TenantLocation {
            name: fill(value),
            without_capitals: value.contains(char::is_uppercase).then(|| fill(&value.to_lowercase())),
        })
    }
}

/// One tenant's schema, database or file.
#[derive(Debug, Clone)]
pub(crate) struct TenantLocation {
    pub(crate) name: String,
    /// That of the tenant who is spelled the same in lower case, if that is another. Where names ignore case, the two
    /// would be one, so an engine must then refuse this one.
    pub(crate) without_capitals: Option<String>,
}
