//! A real MariaDB or MySQL server. It ends with its owner, or with the tests' process.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::{Child, Command},
    sync::{
        LazyLock,
        atomic::{AtomicU32, Ordering},
    },
    thread,
};

use mysql_async::{Conn, Row, prelude::Queryable};

use crate::daemon::{free_port, server_folder, supervised, unprivileged, until};

/// Ambit must set each of these for its own connections.
const ODD_DEFAULTS: &str = "--default-time-zone=+05:30 --character-set-server=latin1 --autocommit=0 --local-infile=1 \
    --sql-mode=ANSI_QUOTES,PIPES_AS_CONCAT,NO_BACKSLASH_ESCAPES,PAD_CHAR_TO_FULL_LENGTH \
    --transaction-isolation=READ-UNCOMMITTED";
/// A commit survives a crash of the server, but not of the machine.
const SMALL_AND_QUICK: &str = "--no-defaults --innodb-flush-method=nosync --innodb-file-per-table=0 \
    --innodb-doublewrite=0 --innodb-use-native-aio=0";

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Flavor {
    MariaDb,
    MySql,
}

pub struct MySqlServer {
    pub folder: PathBuf,
    pub port: u16,
    server: Child,
}

impl MySqlServer {
    pub fn shared(flavor: Flavor) -> &'static Self {
        static MARIADB: LazyLock<MySqlServer> =
            LazyLock::new(|| MySqlServer::start(Flavor::MariaDb, |_| String::new()));
        static MYSQL: LazyLock<MySqlServer> =
            LazyLock::new(|| MySqlServer::start(Flavor::MySql, |_| String::new()));
        match flavor {
            Flavor::MariaDb => &MARIADB,
            Flavor::MySql => &MYSQL,
        }
    }

    /// `options` may put files in the folder.
    pub fn start(flavor: Flavor, options: impl FnOnce(&Path) -> String) -> Self {
        let (folder, options) = server_folder(options);
        let port = free_port();
        let mysqld = || env::var("MYSQLD").expect("scripts/test sets MYSQLD");
        let (installer, to_install, program, own_options) = match flavor {
            Flavor::MariaDb => (
                "mariadb-install-db".into(),
                "--auth-root-authentication-method=normal --skip-test-db --debug-no-sync",
                "mariadbd".into(),
                "--debug-no-sync",
            ),
            Flavor::MySql => (
                mysqld(),
                "--initialize-insecure",
                mysqld(),
                "--skip-log-bin --mysqlx=0 --performance-schema=0",
            ),
        };
        let data = format!("--datadir={}/data", folder.display());
        let mut install = unprivileged(&installer, &folder);
        let made = install
            .args(SMALL_AND_QUICK.split(' ').chain(to_install.split(' ')))
            .arg(&data)
            .env("TMPDIR", &folder)
            .output()
            .unwrap();
        assert!(made.status.success(), "{made:?}");
        let serve = format!(
            "'{program}' {SMALL_AND_QUICK} {data} --port={port} --bind-address=127.0.0.1 --socket=\"$PWD/socket\" \
             --pid-file=\"$PWD/pid\" --tmpdir=\"$PWD\" --max-connections=500 {ODD_DEFAULTS} {own_options} {options}"
        );
        // It starts again after `crash`.
        let again = format!("while [ -d data ]; do {serve} & echo $! >process; wait; done");
        let server = supervised(&again, "kill $!; kill -KILL $(cat process); wait; rm -rf \"$PWD\"", &folder);
        let server = Self { folder, port, server };
        server.wait_until_up();
        server
    }

    pub fn wait_until_up(&self) {
        until(|| self.run("mysql", "SELECT 1").is_ok());
    }

    /// Returns its name.
    pub fn database(&self, sql: &str) -> String {
        static MADE: AtomicU32 = AtomicU32::new(0);
        let name = format!("test_{}", MADE.fetch_add(1, Ordering::Relaxed));
        self.run("mysql", &format!("CREATE DATABASE {name} CHARACTER SET utf8mb4; USE {name}; {sql}"))
            .unwrap();
        name
    }

    pub fn url(&self, database: &str) -> String {
        format!("mysql://root@127.0.0.1:{}/{database}", self.port)
    }

    /// The rows of every statement, a line each, with `|` between values.
    pub fn run(&self, database: &str, sql: &str) -> Result<String, String> {
        let run = async {
            let mut connection = connect(&self.url(database)).await?;
            let rows = rows(&mut connection, sql).await;
            connection.disconnect().await.and(rows)
        };
        // The caller may be in a runtime itself.
        let runtime = || tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let rows = thread::scope(|scope| scope.spawn(|| runtime().block_on(run)).join().unwrap());
        let line = |row: Vec<Option<String>>| {
            Vec::from_iter(row.into_iter().map(Option::unwrap_or_default)).join("|")
        };
        Ok(Vec::from_iter(rows.map_err(|error| error.to_string())?.into_iter().map(line)).join("\n"))
    }

    /// It is killed, and recovers from its log.
    pub fn crash(&self) {
        let process = || fs::read_to_string(self.folder.join("process")).unwrap();
        let before = process();
        assert!(Command::new("sh").args(["-c", &format!("kill -KILL {before}")]).status().unwrap().success());
        until(|| process() != before);
        self.wait_until_up();
    }
}

impl Drop for MySqlServer {
    fn drop(&mut self) {
        self.server.wait().unwrap();
    }
}

/// A connection with usual settings.
pub async fn connect(url: &str) -> mysql_async::Result<Conn> {
    let mut connection = Conn::from_url(format!("{url}?prefer_socket=false")).await?;
    connection
        .query_drop("SET NAMES utf8mb4, autocommit = 1, time_zone = '+00:00', sql_mode = 'STRICT_ALL_TABLES'")
        .await?;
    Ok(connection)
}

/// The rows of every statement, with each value as text.
pub async fn rows(connection: &mut Conn, sql: &str) -> mysql_async::Result<Vec<Vec<Option<String>>>> {
    let text = |row: Row| {
        let value = |position| row.get::<Option<Vec<u8>>, _>(position).flatten();
        (0..row.len()).map(|position| Some(String::from_utf8_lossy(&value(position)?).into())).collect()
    };
    let mut rows = Vec::new();
    let mut result = connection.query_iter(sql).await?;
    loop {
        rows.extend(result.map(text).await?);
        if result.is_empty() {
            return result.drop_result().await.map(|()| rows);
        }
    }
}
