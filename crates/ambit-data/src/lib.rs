//! Database tools. A contract and a live schema make a catalog; a request becomes a plan that knows no
//! tenant; and a transport that is bound to one tenant turns the plan into SQL.

mod catalog;
mod error;
mod names;
mod operation;
mod page;
mod plan;
mod postgres;
mod quota;
mod reading;
mod schema;
mod spec;
mod sql;
mod sqlite;
mod tools;
mod transport;
mod url;
mod value;
mod write;

pub mod contract;
pub mod init;

pub use catalog::{Catalog, SchemaReport};
pub use error::DatabaseError;
pub use operation::{OperationSpec, Operations};
pub use schema::Schema;
pub use spec::{DatabaseSpec, EntitySpec};
pub use tools::capability;
pub use transport::Database;
pub use url::DatabaseUrl;
