//! The database engines that the shared tests run on.
//!
//! A new engine joins them here: add it to [`DatabaseKind`], [`on_every_engine`] and the matches in [`Db`].

use std::{path::PathBuf, sync::Arc};

use ambit_data::{
    Database, DatabaseError, DatabaseSpec, Schema,
    init::{Choices, InitError, Proposal},
};
use ambit_test_support::mysql::{Flavor, MySqlServer};
use rusqlite::Connection;
use tempfile::TempDir;

use crate::{mysql::from_portable, postgres::Cluster};

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum DatabaseKind {
    Sqlite,
    Postgres,
    MySql(Flavor),
}

impl DatabaseKind {
    pub(crate) const MARIADB: Self = Self::MySql(Flavor::MariaDb);
    pub(crate) const MYSQL: Self = Self::MySql(Flavor::MySql);

    pub(crate) fn is_mysql(self) -> bool {
        matches!(self, Self::MySql(_))
    }

    /// A trigger that runs these statements after each insert.
    pub(crate) fn after_insert(self, table: &str, body: &str) -> String {
        match self {
            Self::Sqlite | Self::MySql(_) => {
                format!("CREATE TRIGGER on_{table} AFTER INSERT ON {table} FOR EACH ROW BEGIN {body} END;")
            }
            Self::Postgres => format!(
                "CREATE FUNCTION on_{table}() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN {body} RETURN NEW; END $$;
                 CREATE TRIGGER t AFTER INSERT ON {table} FOR EACH ROW EXECUTE FUNCTION on_{table}();"
            ),
        }
    }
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

            $crate::engines::on_mysql_servers!(@tests $test);
        }
    )*};
}
pub(crate) use on_every_engine;

/// Like [`on_every_engine`], for MariaDB and MySQL alone.
macro_rules! on_mysql_servers {
    (@tests $test:ident) => {
        #[tokio::test(flavor = "multi_thread")]
        #[ignore = "needs MariaDB, which scripts/test installs"]
        async fn on_mariadb() {
            Box::pin(super::$test($crate::engines::DatabaseKind::MARIADB)).await;
        }

        #[tokio::test(flavor = "multi_thread")]
        #[ignore = "needs MySQL, which scripts/test installs"]
        async fn on_mysql_8() {
            Box::pin(super::$test($crate::engines::DatabaseKind::MYSQL)).await;
        }
    };
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            $crate::engines::on_mysql_servers!(@tests $test);
        }
    )*};
}
pub(crate) use on_mysql_servers;

/// A SQLite file in a folder of its own, or else a database of a shared server.
pub(crate) struct Db {
    pub(crate) file: PathBuf,
    pub(crate) url: String,
    pub(crate) kind: DatabaseKind,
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
            DatabaseKind::MySql(_) => Self::native(kind, &from_portable::script(sql)),
        }
    }

    /// `sql` is in the engine's own dialect.
    pub(crate) fn native(kind: DatabaseKind, sql: &str) -> Self {
        let DatabaseKind::MySql(flavor) = kind else { return Self::of(kind, sql) };
        let server = MySqlServer::shared(flavor);
        let name = server.database(sql);
        Self { kind, name: Some(name.clone()), ..Self::at(server.url(&name)) }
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
            DatabaseKind::MySql(_) => _ = self.mysql(&from_portable::script(sql)),
        }
    }

    /// Drops these tables, and runs `sql` to make others. That is much faster than creating a database.
    pub(crate) fn replace_tables(&self, tables: &[String], sql: &str) {
        let cascade = match self.kind {
            DatabaseKind::Sqlite | DatabaseKind::MySql(_) => "",
            DatabaseKind::Postgres => "CASCADE",
        };
        let drops: String = tables.iter().map(|table| format!("DROP TABLE {table} {cascade};")).collect();
        self.run(&(drops + sql));
    }

    #[track_caller]
    pub(crate) fn psql(&self, sql: &str) -> String {
        Cluster::shared().psql(self.name.as_ref().unwrap(), sql).unwrap()
    }

    #[track_caller]
    pub(crate) fn mysql(&self, sql: &str) -> String {
        let DatabaseKind::MySql(flavor) = self.kind else { panic!("it is not on MySQL") };
        MySqlServer::shared(flavor).run(self.name.as_ref().unwrap(), sql).unwrap()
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
