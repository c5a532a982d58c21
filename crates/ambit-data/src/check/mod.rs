//! Checks the configuration against the live database, when a catalog is built and for `ambit check`.

mod entities;
mod meaning;
mod operation;
mod warnings;

pub use self::entities::SchemaReport;
pub(crate) use self::{entities::check_sql, operation::OperationError, warnings::type_hint};
