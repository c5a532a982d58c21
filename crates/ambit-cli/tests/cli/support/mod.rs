mod mock;
mod model;
mod outsider;
mod pages;
mod people;
mod relay;
mod server;

use std::{
    fs,
    io::Write,
    path::PathBuf,
    process::{Command, Stdio},
};

pub(crate) use ambit_test_support::{
    cluster::{Cluster, journal_under_test, run_again_on_postgres},
    mcp::{Mcp, Revision},
};
pub(crate) use mock::{Mock, Request, json_reply, reply};
pub(crate) use model::{Model, prompt, send};
pub(crate) use outsider::Running;
pub(crate) use pages::{code_blocks, read_page, repository_root, samples};
pub(crate) use people::{BACKEND, COLLEAGUE, NEIGHBOUR, OWNER, Person, REVIEWER, each, events, text};
pub(crate) use relay::Relay;
use serde_json::Value;
pub(crate) use server::{KEY, Server, client, eventually, read_request, within};
use tempfile::TempDir;

pub(crate) const WEBHOOK_SECRET: &str = "whsec_0123456789abcdefghijklmnopqrstuvwxyzABCD";
pub(crate) const READER: &str = "--tenant 1 --role reader";
pub(crate) const WRITER: &str = "--tenant 1 --role writer";
pub(crate) const APPROVER: &str = "--tenant 1 --user second --role approver";
pub(crate) const RENAME: &str = r#"{"entity":"accounts","key":{"id":1},"values":{"name":"Renamed"}}"#;
pub(crate) const SPENT: &str =
    r#"{"entity":"invoice_lines","metrics":[{"fn":"sum","field":"amount","as":"spent"}]}"#;

/// A folder with the sample database, in which the real binary runs.
pub(crate) struct Project(TempDir);

#[derive(Debug)]
pub(crate) struct Ran {
    pub(crate) status: i32,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Project {
    pub(crate) fn bare() -> Self {
        let project = Self(tempfile::tempdir().unwrap());
        project.sql("app.db", include_str!("../../../src/commands/demo/sample.sql"));
        project
    }

    pub(crate) fn new() -> Self {
        let project = Self::bare();
        project.run("init sqlite:app.db --tenant accounts.id --shared products").done();
        project
    }

    /// `accounts` and `invoices` can be written.
    pub(crate) fn writable() -> Self {
        let project = Self::bare();
        project.run("init sqlite:app.db --tenant accounts.id --shared products --writable accounts --writable invoices").done();
        project
    }

    pub(crate) fn edit(&self, old: &str, new: &str) {
        let config = self.read("ambit.toml");
        assert!(config.contains(old), "{config}");
        fs::write(self.path("ambit.toml"), config.replacen(old, new, 1)).unwrap();
    }

    pub(crate) fn select<T: rusqlite::types::FromSql>(&self, sql: &str) -> T {
        self.sql("app.db", "").query_row(sql, [], |row| row.get(0)).unwrap()
    }

    /// Adds the entity `endless`, whose rows can never be counted.
    pub(crate) fn with_endless_view(self) -> Self {
        self.sql("app.db", "CREATE VIEW endless AS WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i FROM n) SELECT i FROM n");
        self.append("[entities.endless]\nshared = true\nfields = ['i']");
        self
    }

    /// Adds the agent `assistant`, whose table comes last in the file.
    pub(crate) fn with_script(self, turns: &str) -> Self {
        self.append(&format!("[models.main]\nprovider = 'script'\nscript = [{turns}]"));
        self.append(
            "[agents.assistant]\nmodel = 'main'\ninstructions = 'Help.'\ntools = ['data_*']\nmay_ask = true",
        );
        self
    }

    pub(crate) fn with_spending_agent(self) -> Self {
        let call = format!("{{ calls = [{{ tool = 'data_aggregate', arguments = '{SPENT}' }}] }}");
        self.with_script(&format!("{call}, {{ text = 'You spent {{result/rows/0/spent}}.' }}"))
    }

    /// Writes `run.json` and `key.pem` into a project, and returns the envelope.
    pub(crate) fn export(&self, run: &str, to: &Self) -> Value {
        let exported = self.run(&format!("evidence export {run}")).done();
        fs::write(to.path("run.json"), &exported.stdout).unwrap();
        fs::write(to.path("key.pem"), self.run("evidence key").done().stdout).unwrap();
        exported.json()
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub(crate) fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub(crate) fn put(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    pub(crate) fn append(&self, toml: &str) {
        fs::write(self.path("ambit.toml"), format!("{}\n{toml}\n", self.read("ambit.toml"))).unwrap();
    }

    pub(crate) fn sql(&self, file: &str, sql: &str) -> rusqlite::Connection {
        let connection = rusqlite::Connection::open(self.path(file)).unwrap();
        connection.execute_batch(sql).unwrap();
        connection
    }

    /// The words of `line` are the arguments.
    pub(crate) fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_ambit"));
        command.args(line.split_whitespace()).current_dir(&self.0).env_clear();
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub(crate) fn run(&self, line: &str) -> Ran {
        Ran::of(&mut self.command(line), b"")
    }

    pub(crate) fn call(&self) -> Ran {
        self.run(&format!("call data_aggregate {SPENT} {READER} --json"))
    }
}

impl Ran {
    pub(crate) fn of(command: &mut Command, input: &[u8]) -> Self {
        let mut child = command.spawn().unwrap();
        // A command may refuse before it has read everything.
        let _ = child.stdin.take().map(|mut stdin| stdin.write_all(input));
        let output = child.wait_with_output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self {
            status: output.status.code().unwrap(),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }

    #[track_caller]
    pub(crate) fn done(self) -> Self {
        assert_eq!(self.status, 0, "{self:#?}");
        self
    }

    #[track_caller]
    pub(crate) fn fails(&self, status: i32, saying: &str) {
        assert!(
            self.status == status && (self.stderr.contains(saying) || self.stdout.contains(saying)),
            "{self:#?}"
        );
    }

    #[track_caller]
    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|_| panic!("{self:#?}"))
    }
}
