//! The database, configuration and requests that most parts share.

use std::{
    fs,
    path::PathBuf,
    process::{Command, Stdio},
};

use serde_json::Value;
use tempfile::TempDir;

use crate::{client::Connection, process::Server};

pub(crate) const KEY: &str = "bench-0123456789abcdefghijklmnopqrstuvwxyz";
pub(crate) const ORDERS: usize = 100_000;
pub(crate) const TENANTS: usize = 10;

/// Tenant 1 owns every tenth order, and so grows with the table. Each order has one line.
const SCHEMA: &str = "
    PRAGMA journal_mode = WAL;
    CREATE TABLE orders (id INTEGER PRIMARY KEY, org INTEGER NOT NULL, note TEXT, total NUMERIC(10, 2), placed DATETIME);
    CREATE TABLE lines (id INTEGER PRIMARY KEY, order_id INTEGER NOT NULL REFERENCES orders, amount NUMERIC(10, 2));
    INSERT INTO orders
        WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < ORDERS)
        SELECT i, i % 10, 'Order ' || i || '.', i % 10000 / 100.0, datetime(1700000000 + i * 60, 'unixepoch') FROM n;
    INSERT INTO lines SELECT id, id, total FROM orders;
    CREATE INDEX orders_by_org ON orders (org);
    CREATE INDEX lines_by_order ON lines (order_id);";

/// A folder on the build's own disk, since a temporary one may be in memory, where a sync is free.
pub(crate) struct Shop(TempDir);

impl Shop {
    pub(crate) fn new() -> Self {
        Self::with(ORDERS, "")
    }

    pub(crate) fn with(orders: usize, more_tables: &str) -> Self {
        let shop = Self(tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap());
        let schema = SCHEMA.replace("ORDERS", &orders.to_string()) + more_tables;
        rusqlite::Connection::open(shop.path("app.db")).unwrap().execute_batch(&schema).unwrap();
        assert!(
            shop.ambit("init sqlite:app.db --tenant org --writable lines").output().unwrap().status.success()
        );
        shop.configure(&format!(
            "[[auth.keys]]\nkey = '{KEY}'\nuser = 'bench'\ntenant = '1'\nroles = ['writer']\n\
             [spending]\ntenant.day.tokens = 1_000_000_000_000\n[server]\nrate_limit = 0"
        ));
        shop
    }

    /// Replaces the configuration with one in which the caller confirms their own changes to `tickets`.
    pub(crate) fn writing_tickets(self, url: &str) -> Self {
        self.edit(|config| config[config.find("[[auth.keys]]").unwrap()..].into());
        self.configure(&format!(
            "[database]\nurl = '{url}'\nchange_sets = true\nmax_change_rows = 10000
            [entities.tickets]\ntenant = 'org'\ntitle = '{{subject}}'\nwritable = ['subject', 'state']
            fields = ['id', 'subject', 'state', 'priority', 'opened_at']
            [[rules]]\neffect = 'approve'\napprovers = ['requester']"
        ));
        self
    }

    /// Adds an agent that reads order 1 so many times, a turn each, and answers with its note.
    pub(crate) fn with_script(self, calls: usize) -> Self {
        let call = format!("{{ calls = [{{ tool = 'data_query', arguments = '{}' }}] }},", key_read(1));
        self.configure(&format!(
            "[models.main]\nprovider = 'script'\nscript = [{} {{ text = 'Found: {{result/rows/0/note}}' }}]\n{AGENT}\n\
             budget = {{ max_turns = {}, max_tool_calls = {calls}, max_tokens = 1_000_000_000 }}",
            call.repeat(calls),
            calls + 1,
        ));
        self
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// The text goes on with the last table, which at first is `[server]`.
    pub(crate) fn configure(&self, toml: &str) {
        self.edit(|config| format!("{config}\n{toml}\n"));
    }

    pub(crate) fn edit(&self, edit: impl FnOnce(String) -> String) {
        let file = self.path("ambit.toml");
        fs::write(&file, edit(fs::read_to_string(&file).unwrap())).unwrap();
    }

    /// The words of `line` are the arguments.
    pub(crate) fn command(&self, program: impl Into<PathBuf>, line: &str) -> Command {
        let mut command = Command::new(program.into());
        command
            .args(line.split_whitespace())
            .current_dir(&self.0)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped());
        command
    }

    pub(crate) fn ambit(&self, line: &str) -> Command {
        let mut command = self.command(env!("CARGO_BIN_EXE_ambit"), line);
        command.env("AMBIT_KEY", "host-0123456789abcdefghijklmnopqrstuvwxyz");
        command
    }

    pub(crate) fn start(&self, line: &str) -> Server {
        Server::start("/ready", |port| self.ambit(&format!("{line} --listen 127.0.0.1:{port}")))
    }

    pub(crate) fn journal(&self, sql: &str) -> f64 {
        let journal = rusqlite::Connection::open(self.path(".ambit/journal.db")).unwrap();
        journal.query_row(sql, [], |row| row.get(0)).unwrap()
    }

    pub(crate) fn journal_bytes(&self) -> f64 {
        self.journal("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")
    }
}

pub(crate) const AGENT: &str =
    "[agents.assistant]\nmodel = 'main'\ninstructions = 'Help.'\ntools = ['data_query']";
pub(crate) const GOAL: &str = r#"{"agent":"assistant","goal":"What does my first order say?"}"#;

/// One of tenant 1's, far from that of the last number.
pub(crate) fn order(number: usize) -> usize {
    number * 7919 % (ORDERS / TENANTS) * TENANTS + 1
}

pub(crate) fn key_read(id: usize) -> String {
    format!(r#"{{"entity":"orders","where":[{{"field":"id","op":"eq","value":{id}}}]}}"#)
}

pub(crate) fn tool_call(number: usize, tool: &str, arguments: &str) -> String {
    format!(
        r#"{{"jsonrpc":"2.0","id":{number},"method":"tools/call","params":{{"name":"{tool}","arguments":{arguments}}}}}"#
    )
}

pub(crate) async fn read_over_mcp(connection: &mut Connection, number: usize) {
    let id = order(number);
    connection
        .expect("POST /mcp", &tool_call(number, "data_query", &key_read(id)), &format!("Order {id}."))
        .await;
}

/// Starts a run, and waits for its output.
pub(crate) async fn run_to_its_end(connection: &mut Connection, _: usize) {
    let reply =
        connection.with("prefer: wait=60").expect("POST /runs", GOAL, r#""output":"Found: Order 1.""#).await;
    assert!(reply.contains(r#""status":"completed""#), "{reply}");
}

/// Starts a run, and follows its events to their end.
pub(crate) async fn follow_a_run(connection: &mut Connection, _: usize) {
    let run: Value = connection.expect("POST /runs", GOAL, "runId").await.parse().unwrap();
    let events = format!("GET /runs/{}/events", run["runId"].as_str().unwrap());
    assert!(connection.expect(&events, "", "Found: Order 1.").await.contains("RunCompleted"));
}
