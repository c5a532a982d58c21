//! The operator's configuration as it was written, before any check against a database.
//!
//! Doc comments on these types and their fields also appear in the JSON Schema of `ambit.toml`.

mod database;
mod entity;
mod operation;
mod url;

pub use self::{database::DatabaseSpec, entity::EntitySpec, operation::OperationSpec, url::DatabaseUrl};
pub(crate) use self::{
    database::{RowSecurity, WRITE_LOCK_WAIT},
    entity::{ComputedSpec, EntitySpecs, RelationSpec, Scopes, TenantSpec},
    operation::Parameter,
};
