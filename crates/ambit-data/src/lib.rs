//! Tenant-scoped database tools.
//!
//! The modules form a pipeline, and each imports only from those before it:
//!
//! | Module | Job |
//! |---|---|
//! | `value`, `schema`, `config` | Values, what a database says about itself, and what the operator wrote |
//! | `catalog` | The configuration, resolved against a schema |
//! | `plan` | A request or a caller's SQL, resolved against the catalog. It knows no tenant and no dialect |
//! | `sql` | A plan and a caller, as SQL in which every table is confined to that caller |
//! | `execute` | The traits that an engine implements, and the reads and writes that all engines share |
//! | `check` | Builds a catalog from a live database, and reports what does not fit |
//! | `per_tenant` | Leads each caller to their tenant's own schema, database or file |
//! | `engines` | SQLite, PostgreSQL and MySQL |
//! | `tools` | What the gate calls |
//!
//! [`contract`] derives a configuration from an app's manifest, and [`init`] proposes one from a schema.

mod catalog;
mod check;
mod config;
mod engines;
mod error;
mod execute;
mod per_tenant;
mod plan;
mod schema;
mod sql;
mod tools;
mod value;

pub mod contract;
pub mod init;

pub use catalog::{Catalog, EntityPermissions, FieldPermissions, Reach, Rows};
pub use check::SchemaReport;
pub use config::{DatabaseSpec, DatabaseUrl, EntitySpec, Example, OperationSpec, PerTenantSpec, RowAction};
pub use error::DatabaseError;
pub use execute::Database;
pub use schema::Schema;
pub use tools::{Operations, capability, is_data_tool};
