//! The ways in which an app keeps its tenants apart, each set up on a real database.

use std::fs;

use ambit_test_support::mysql::{Flavor, MySqlServer};
use rusqlite::Connection;

use crate::{
    engines::{DatabaseKind, Db},
    mysql::from_portable,
    postgres::Cluster,
    support::App,
};

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Layout {
    SqliteFiles,
    PostgresSchemas,
    PostgresDatabases,
    MySqlDatabases(Flavor),
}

/// Makes one test for each layout of every function that takes a [`Layout`].
macro_rules! in_every_layout {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            use ambit_test_support::mysql::Flavor;

            use crate::per_tenant::layout::Layout;

            #[tokio::test(flavor = "multi_thread")]
            async fn on_sqlite() {
                Box::pin(super::$test(Layout::SqliteFiles)).await;
            }

            #[tokio::test(flavor = "multi_thread")]
            #[ignore = "needs PostgreSQL, which scripts/test installs"]
            async fn on_postgresql() {
                Box::pin(super::$test(Layout::PostgresSchemas)).await;
                Box::pin(super::$test(Layout::PostgresDatabases)).await;
            }

            #[tokio::test(flavor = "multi_thread")]
            #[ignore = "needs MariaDB, which scripts/test installs"]
            async fn on_mariadb() {
                Box::pin(super::$test(Layout::MySqlDatabases(Flavor::MariaDb))).await;
            }

            #[tokio::test(flavor = "multi_thread")]
            #[ignore = "needs MySQL, which scripts/test installs"]
            async fn on_mysql_8() {
                Box::pin(super::$test(Layout::MySqlDatabases(Flavor::MySql))).await;
            }
        }
    )*};
}
pub(super) use in_every_layout;

impl Layout {
    /// The database of the shared tables.
    pub(super) fn shared(self, sql: &str) -> Db {
        let kind = match self {
            Self::SqliteFiles => DatabaseKind::Sqlite,
            Self::PostgresSchemas | Self::PostgresDatabases => DatabaseKind::Postgres,
            Self::MySqlDatabases(flavor) => DatabaseKind::MySql(flavor),
        };
        Db::of(kind, sql)
    }

    /// What comes before a shared table's name. `None` if a tenant's statement cannot reach one.
    pub(super) fn shared_schema(self, db: &Db) -> Option<String> {
        match self {
            Self::SqliteFiles => Some("shared".into()),
            Self::PostgresSchemas => Some("public".into()),
            Self::PostgresDatabases => None,
            Self::MySqlDatabases(_) => db.name.clone(),
        }
    }

    pub(super) fn name(self, db: &Db, value: &str) -> String {
        match self {
            Self::SqliteFiles => format!("tenants/{value}.db"),
            Self::PostgresSchemas => value.into(),
            Self::PostgresDatabases | Self::MySqlDatabases(_) => {
                format!("{}_{value}", db.name.as_ref().unwrap())
            }
        }
    }

    /// The sample tenant is `a`. `more` goes on from `[database.per_tenant]`.
    pub(super) async fn app(self, db: Db, placeholder: &str, more: &str) -> App {
        let key = match self {
            Self::SqliteFiles => "file",
            Self::PostgresSchemas => "schema",
            Self::PostgresDatabases | Self::MySqlDatabases(_) => "database",
        };
        let pattern = self.name(&db, placeholder);
        let settings = "sql = true\nchange_sets = true\nreceipts = true";
        let mut app = App::on(
            db,
            &format!("{settings}\n[database.per_tenant]\n{key} = '{pattern}'\nsample_tenant = 'a'\n{more}"),
        )
        .await;
        app.as_tenant("a");
        app
    }

    pub(super) fn create(self, db: &Db, tenant: &str, sql: &str) {
        let name = self.name(db, tenant);
        match self {
            Self::SqliteFiles => fs::create_dir_all(db.file.with_file_name("tenants")).unwrap(),
            Self::PostgresSchemas => db.run(&format!("CREATE SCHEMA \"{name}\"")),
            Self::PostgresDatabases | Self::MySqlDatabases(_) => {
                db.run(&format!("CREATE DATABASE \"{name}\""))
            }
        }
        self.run(db, tenant, sql);
    }

    pub(super) fn run(self, db: &Db, tenant: &str, sql: &str) {
        let name = self.name(db, tenant);
        match self {
            Self::SqliteFiles => {
                let own = Connection::open(db.file.parent().unwrap().join(name)).unwrap();
                own.execute_batch(&format!("PRAGMA synchronous = OFF; {sql}")).unwrap();
            }
            Self::PostgresSchemas => db.run(&format!("SET search_path = \"{name}\"; {sql}")),
            Self::PostgresDatabases => _ = Cluster::shared().psql(&name, sql).unwrap(),
            Self::MySqlDatabases(flavor) => {
                _ = MySqlServer::shared(flavor).run(&name, &from_portable::script(sql)).unwrap()
            }
        }
    }

    /// How many connections, or files, Ambit has open.
    pub(super) fn open_connections(self, db: &Db) -> usize {
        let name = db.name.as_deref().unwrap_or_default();
        let count = match self {
            Self::SqliteFiles => {
                let targets = fs::read_dir("/proc/self/fd").unwrap().flatten().flat_map(|link| fs::read_link(link.path()));
                return targets.filter(|target| target.starts_with(db.file.parent().unwrap())).count();
            }
            Self::PostgresSchemas | Self::PostgresDatabases => {
                db.psql(&format!("SELECT count(*) FROM pg_stat_activity WHERE application_name = 'ambit' AND datname ~ '^{name}(_|$)'"))
            }
            Self::MySqlDatabases(_) => {
                db.mysql(&format!("SELECT count(*) - 1 FROM information_schema.processlist WHERE db REGEXP '^{name}(_|$)'"))
            }
        };
        count.parse().unwrap()
    }
}
