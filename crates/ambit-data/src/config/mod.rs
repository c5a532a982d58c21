//! The operator's configuration as it was written, before any check against a database.
//!
//! Doc comments on these types and their fields also appear in the JSON Schema of `ambit.toml`.

mod access;
mod database;
mod entity;
mod example;
mod mysql_url;
mod operation;
mod per_tenant;
mod url;

pub use self::{
    access::RowAction, database::DatabaseSpec, entity::EntitySpec, example::Example,
    operation::OperationSpec, per_tenant::PerTenantSpec, url::DatabaseUrl,
};
pub(crate) use self::{
    database::{RowSecurity, WRITE_LOCK_WAIT},
    entity::{ComputedSpec, EntitySpecs, Fill, MeasureSpec, MoneySpec, RelationSpec, Scopes, TenantSpec},
    mysql_url::{MySqlUrl, SslMode},
    operation::Parameter,
    per_tenant::{NamePattern, Separation, TenantLocation},
};
