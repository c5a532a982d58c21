//! A real PostgreSQL server, and PgBouncer before it. Each ends with its owner, or with the tests' process.

use std::{
    env, fs,
    net::TcpStream,
    path::{Path, PathBuf},
    process::{Child, Command},
    sync::{
        LazyLock,
        atomic::{AtomicU32, Ordering},
    },
};

use crate::daemon::{free_port, server_folder, supervised, unprivileged, until};

const JOURNAL_VARIABLE: &str = "AMBIT_TEST_JOURNAL";

/// The URL and schema of a new journal, while the tests are run again on PostgreSQL.
pub fn journal_under_test() -> Option<(String, String)> {
    static MADE: AtomicU32 = AtomicU32::new(0);
    env::var(JOURNAL_VARIABLE)
        .ok()
        .map(|url| (url, format!("journal_{}", MADE.fetch_add(1, Ordering::Relaxed))))
}

/// Runs those tests of this binary again that the arguments select.
pub fn run_again_on_postgres(arguments: &str) {
    let cluster = Cluster::start(|_| "fsync = off".into());
    let mut tests = Command::new(env::current_exe().unwrap());
    let ran = tests
        .args(arguments.split_whitespace())
        .env("AMBIT_KEY", "test-0123456789abcdefghijklmnopqrstuvwxyz")
        .env(JOURNAL_VARIABLE, cluster.url("postgres"))
        .output()
        .unwrap();
    let journals =
        cluster.psql("postgres", "SELECT count(*) FROM pg_tables WHERE tablename = 'runs'").unwrap();
    assert!(ran.status.success() && journals != "0", "{}", String::from_utf8_lossy(&ran.stdout));
}

pub struct Cluster {
    pub folder: PathBuf,
    pub port: u16,
    server: Child,
}

impl Cluster {
    pub fn shared() -> &'static Self {
        static SHARED: LazyLock<Cluster> = LazyLock::new(|| Cluster::start(|_| "fsync = off".into()));
        &SHARED
    }

    /// `settings` may put files in the folder. Only the role `guarded` needs a password.
    pub fn start(settings: impl FnOnce(&Path) -> String) -> Self {
        Self::start_from("", settings)
    }

    /// `programs` is a folder with a slash at its end, or else empty for those on the path.
    pub fn start_from(programs: &str, settings: impl FnOnce(&Path) -> String) -> Self {
        let (folder, settings) = server_folder(settings);
        let port = free_port();
        let made = unprivileged(&format!("{programs}initdb"), &folder)
            .args(["-D", "data", "-U", "postgres", "-E", "UTF8", "--locale=C", "--no-sync"])
            .output()
            .unwrap();
        assert!(made.status.success(), "{made:?}");
        fs::write(
            folder.join("data/pg_hba.conf"),
            "host all guarded 127.0.0.1/32 scram-sha-256\nhost all all 127.0.0.1/32 trust\n",
        )
        .unwrap();
        let odd_defaults = "timezone = 'Asia/Kolkata'\ndatestyle = 'SQL, DMY'\nextra_float_digits = -3";
        fs::write(folder.join("data/postgresql.conf"), format!("port = {port}\nlisten_addresses = '127.0.0.1'\nunix_socket_directories = ''\n{odd_defaults}\n{settings}")).unwrap();
        let cluster = Self {
            server: supervised(
                &format!("'{programs}postgres' -D data"),
                "kill -QUIT $!; wait; rm -rf \"$PWD\"",
                &folder,
            ),
            folder,
            port,
        };
        cluster.wait_until_up();
        cluster
    }

    pub fn wait_until_up(&self) {
        until(|| self.psql("postgres", "SELECT").is_ok());
    }

    /// Returns its name.
    pub fn database(&self, sql: &str) -> String {
        static MADE: AtomicU32 = AtomicU32::new(0);
        let name = format!("test_{}", MADE.fetch_add(1, Ordering::Relaxed));
        self.psql("postgres", &format!("CREATE DATABASE {name}")).unwrap();
        self.psql(&name, sql).unwrap();
        name
    }

    pub fn url(&self, database: &str) -> String {
        format!("postgres://postgres@127.0.0.1:{}/{database}", self.port)
    }

    pub fn psql(&self, database: &str, sql: &str) -> Result<String, String> {
        psql(&self.url(database), sql)
    }

    /// In transaction mode, with one connection to the server. It runs while the child's input is open.
    pub fn pooler(&self) -> (Child, u16) {
        let port = free_port();
        let settings = format!(
            "[databases]\n* = host=127.0.0.1 port={} user=postgres\n[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\n\
             unix_socket_dir =\nauth_type = any\npool_mode = transaction\ndefault_pool_size = 1\n",
            self.port
        );
        fs::write(self.folder.join(format!("{port}.ini")), settings).unwrap();
        let pooler = supervised(&format!("pgbouncer {port}.ini"), "kill $!; wait", &self.folder);
        until(|| TcpStream::connect(("127.0.0.1", port)).is_ok());
        (pooler, port)
    }

    /// One of its processes is killed, so it ends all others and recovers from its log.
    pub fn crash(&self) {
        let life =
            || self.psql("postgres", "SELECT pid FROM pg_stat_activity WHERE backend_type = 'checkpointer'");
        let before = life().unwrap();
        assert!(Command::new("sh").args(["-c", &format!("kill -KILL {before}")]).status().unwrap().success());
        until(|| life().is_ok_and(|after| after != before));
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        self.server.wait().unwrap();
    }
}

pub fn psql(url: &str, sql: &str) -> Result<String, String> {
    let script = tempfile::NamedTempFile::new().unwrap();
    fs::write(&script, sql).unwrap();
    let ran = Command::new("psql")
        .args([url, "-XAtq", "-vON_ERROR_STOP=1", "-f"])
        .arg(script.path())
        .env("PGCLIENTENCODING", "UTF8")
        .output()
        .unwrap();
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).trim().to_owned();
    if ran.status.success() { Ok(text(&ran.stdout)) } else { Err(text(&ran.stderr)) }
}
