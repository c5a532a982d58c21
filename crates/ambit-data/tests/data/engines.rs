//! The database engines that the shared tests run on.
//!
//! A new engine joins them here: add it to [`DatabaseKind`], [`on_every_engine`] and the matches in [`Db`].

use std::{path::PathBuf, sync::Arc};

use ambit_data::{
    Database, DatabaseError, DatabaseSpec, Schema,
    init::{Choices, InitError, Proposal},
};
use rusqlite::Connection;
use tempfile::TempDir;

use crate::postgres::Cluster;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum DatabaseKind {
    Sqlite,
    Postgres,
}

/// Makes one test for each engine of every function that takes a [`DatabaseKind`].
macro_rules! on_every_engine {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            use crate::engines::DatabaseKind;

            #[tokio::test(flavor = "multi_thread")]
            async fn on_sqlite() {
                Box::pin(super::$test(DatabaseKind::Sqlite)).await;
            }

            #[tokio::test(flavor = "multi_thread")]
            #[ignore = "needs PostgreSQL, which scripts/test installs"]
            async fn on_postgresql() {
                Box::pin(super::$test(DatabaseKind::Postgres)).await;
            }
        }
    )*};
}
pub(crate) use on_every_engine;

/// A SQLite file in a folder of its own, or else a database of the shared PostgreSQL server.
pub(crate) struct Db {
    pub(crate) file: PathBuf,
    pub(crate) url: String,
    kind: DatabaseKind,
    /// The database's name, if this created it on the shared server.
    pub(crate) name: Option<String>,
    _folder: TempDir,
}

impl Db {
    pub(crate) fn new(sql: &str) -> Self {
        let db = Self::at("sqlite:app.db".into());
        db.run(sql);
        db
    }

    pub(crate) fn of(kind: DatabaseKind, sql: &str) -> Self {
        match kind {
            DatabaseKind::Sqlite => Self::new(sql),
            DatabaseKind::Postgres => {
                let name = Cluster::shared().database(sql);
                Self { name: Some(name.clone()), ..Self::at(Cluster::shared().url(&name)) }
            }
        }
    }

    pub(crate) fn at(url: String) -> Self {
        let kind = if url.starts_with("sqlite:") { DatabaseKind::Sqlite } else { DatabaseKind::Postgres };
        let folder = tempfile::tempdir().unwrap();
        Self { file: folder.path().join("app.db"), url, kind, name: None, _folder: folder }
    }

    pub(crate) fn run(&self, sql: &str) {
        match self.kind {
            DatabaseKind::Sqlite => self.connect().execute_batch(sql).unwrap(),
            DatabaseKind::Postgres => _ = self.psql(sql),
        }
    }

    /// Drops these tables, and runs `sql` to make others. That is much faster than creating a database.
    pub(crate) fn replace_tables(&self, tables: &[String], sql: &str) {
        let cascade = match self.kind {
            DatabaseKind::Sqlite => "",
            DatabaseKind::Postgres => "CASCADE",
        };
        let drops: String = tables.iter().map(|table| format!("DROP TABLE {table} {cascade};")).collect();
        self.run(&(drops + sql));
    }

    #[track_caller]
    pub(crate) fn psql(&self, sql: &str) -> String {
        Cluster::shared().psql(self.name.as_ref().unwrap(), sql).unwrap()
    }

    pub(crate) async fn try_schema(&self) -> Result<Schema, DatabaseError> {
        self.open()?.schema().await.map(Arc::unwrap_or_clone)
    }

    pub(crate) fn open(&self) -> Result<Arc<dyn Database>, DatabaseError> {
        DatabaseSpec::new(self.url.parse().unwrap()).open(self.file.parent().unwrap())
    }

    pub(crate) async fn proposal(&self, choices: &Choices) -> Result<Proposal, InitError> {
        Box::pin(Proposal::new(&*self.open().unwrap(), choices)).await
    }

    pub(crate) fn connect(&self) -> Connection {
        let connection = Connection::open(&self.file).unwrap();
        connection.execute_batch("PRAGMA foreign_keys = OFF; PRAGMA synchronous = OFF").unwrap();
        connection
    }

    /// The rows of a query, as SQLite's `quote` writes their values.
    pub(crate) fn show(&self, columns: &str, from: &str) -> String {
        let quoted =
            Vec::from_iter(columns.split(", ").map(|column| format!("quote({column})"))).join(" || ' ' || ");
        let sql = format!("SELECT coalesce(group_concat({quoted}, '; '), '') FROM {from}");
        self.connect().query_row(&sql, [], |row| row.get(0)).unwrap()
    }

    pub(crate) async fn schema(&self) -> Schema {
        self.try_schema().await.unwrap()
    }
}
