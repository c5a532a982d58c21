//! One folder for each database engine. Each implements [`Database`], and has its own SQL dialect.

mod mysql;
mod postgres;
mod sqlite;

use std::{path::Path, sync::Arc};

use self::{mysql::MySql, postgres::Postgres, sqlite::Sqlite};
use crate::{
    config::{DatabaseSpec, DatabaseUrl, PerTenantSpec, Separation},
    error::DatabaseError,
    execute::Database,
    per_tenant::{PerTenant, Relocate},
};

impl DatabaseSpec {
    /// Opens the database, which connects on first use. Relative paths start from `folder`.
    pub fn open(&self, folder: &Path) -> Result<Arc<dyn Database>, DatabaseError> {
        let mistake = |why: &str| Err(DatabaseError::Other(why.into()));
        let separation = match self.per_tenant.as_ref().map(PerTenantSpec::pattern).transpose() {
            Ok(pattern) => pattern.map(|(separation, _)| separation),
            Err(why) => return mistake(why),
        };
        let engine: Arc<dyn Relocate> = match (&self.url, separation) {
            (DatabaseUrl::Sqlite(_) | DatabaseUrl::MySql(_), _) if self.row_security.is_some() => {
                return mistake("`row_security` is for PostgreSQL");
            }
            (DatabaseUrl::Sqlite(_), _) if self.max_connections.is_some() => {
                return mistake("`max_connections` is for PostgreSQL and MySQL");
            }
            (DatabaseUrl::Sqlite(file), None | Some(Separation::File)) => {
                Arc::new(Sqlite::new(folder, file, self))
            }
            (DatabaseUrl::Sqlite(_), _) => return mistake("on SQLite, `per_tenant` takes `file`"),
            (_, Some(Separation::File)) => return mistake("`per_tenant.file` is for SQLite"),
            (DatabaseUrl::MySql(url), _) => Arc::new(MySql::new(url, self, folder)?),
            (DatabaseUrl::Postgres(address), _) => {
                Arc::new(Postgres::new(address, self, separation, folder)?)
            }
        };
        Ok(match &self.per_tenant {
            Some(spec) => Arc::new(PerTenant::new(engine, spec)?),
            None => engine,
        })
    }
}
