//! One folder for each database engine. Each implements [`Database`], and has its own SQL dialect.

mod mysql;
mod postgres;
mod sqlite;

use std::{path::Path, sync::Arc};

use self::{mysql::MySql, postgres::Postgres, sqlite::Sqlite};
use crate::{
    config::{DatabaseSpec, DatabaseUrl},
    error::DatabaseError,
    execute::Database,
};

impl DatabaseSpec {
    /// Opens the database, which connects on first use. Relative paths start from `folder`.
    pub fn open(&self, folder: &Path) -> Result<Arc<dyn Database>, DatabaseError> {
        Ok(match &self.url {
            DatabaseUrl::Sqlite(_) | DatabaseUrl::MySql(_) if self.row_security.is_some() => {
                return Err(DatabaseError::Other("`row_security` is for PostgreSQL".into()));
            }
            DatabaseUrl::Sqlite(_) if self.max_connections.is_some() => {
                return Err(DatabaseError::Other("`max_connections` is for PostgreSQL and MySQL".into()));
            }
            DatabaseUrl::MySql(url) => Arc::new(MySql::new(url, self, folder)?),
            DatabaseUrl::Sqlite(file) => Arc::new(Sqlite::new(folder, file, self.time_zone.clone())),
            DatabaseUrl::Postgres(address) => Arc::new(Postgres::new(address, self, folder)?),
        })
    }
}
