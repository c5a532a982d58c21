//! What a release has stored opens, whole, in every later one.
//!
//! Each folder of `tests/formats` holds a journal of that format for both databases, and never changes. For a new format,
//! copy the configuration and `app.sql` to its folder, and run these tests once with `AMBIT_SAVE_FORMAT=1`.
//! A dump of PostgreSQL also holds the schema that Graphile Worker (MIT) made in it.

use std::{
    env,
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
    process::Command,
    thread,
    time::Duration,
};

use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::{Cluster, OWNER, Project, REVIEWER, Server, each, eventually, text};

/// Oldest first.
const FORMATS: [&str; 2] = ["1", "2"];
const HOST_KEY: &str = "a-key-for-stored-formats-0123456789-abcdef";
const JOURNAL: &str = ".ambit/journal.db";

#[derive(Clone, Copy, Debug, PartialEq)]
enum Store {
    Sqlite,
    Postgres,
}

struct Site {
    project: Project,
    folder: PathBuf,
    store: Store,
    database: Option<String>,
}

impl Site {
    fn new(format: &str, store: Store) -> Self {
        let (project, folder) =
            (Project::bare(), Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/formats").join(format));
        project.sql("app.db", &fs::read_to_string(folder.join("app.sql")).unwrap());
        fs::copy(folder.join("ambit.toml"), project.path("ambit.toml")).unwrap();
        project.put(".ambit/key", HOST_KEY);
        let database = (store == Store::Postgres).then(|| Cluster::shared().database(""));
        database
            .iter()
            .for_each(|name| project.append(&format!("[store]\nurl = '{}'", Cluster::shared().url(name))));
        Self { project, folder, store, database }
    }

    fn file(&self, extension: &str) -> PathBuf {
        self.folder.join(format!("{:?}.{extension}", self.store).to_lowercase())
    }

    /// A finished run, which is also a conversation's first message, a run that waits for approval, and two direct calls.
    fn fill(&self) -> Value {
        let mut server = self.project.serve(&[]);
        let finished = rested(&server, &say(&server, "1"));
        let waiting = rested(&server, &start_writing(&server));
        let [read, erased] =
            [(); 2].map(|()| OWNER.sends(server.post("/tools/data_query", r#"{"entity":"notes"}"#)).1);
        self.project.run(&format!("runs erase {}", text(&erased["runId"]))).done();
        let evidence =
            |run: &Value| OWNER.sends(server.get(&format!("/runs/{}/evidence", text(&run["runId"])))).1;
        let known = json!({
            "finished": finished["runId"],
            "waiting": waiting["runId"],
            "evidence": evidence(&finished),
            "calls": { text(&read["runId"]): evidence(&read), text(&erased["runId"]): evidence(&erased) },
        });
        server.stop(Signal::TERM);
        known
    }

    fn save(&self, known: &Value) {
        let journal = match &self.database {
            Some(name) => {
                let mut dump = Command::new("pg_dump");
                let dump = dump.args(["--no-owner", &Cluster::shared().url(name)]).output().unwrap().stdout;
                // Older clients do not know these two commands.
                let dump = String::from_utf8(dump).unwrap();
                let is_portable =
                    |line: &&str| !line.starts_with("\\restrict") && !line.starts_with("\\unrestrict");
                String::from_iter(dump.split_inclusive('\n').filter(is_portable)).into_bytes()
            }
            None => {
                self.project.sql(JOURNAL, "PRAGMA wal_checkpoint(TRUNCATE)");
                fs::read(self.project.path(JOURNAL)).unwrap()
            }
        };
        let file = File::create_new(self.file("gz")).expect("a stored format never changes");
        GzEncoder::new(file, Compression::best()).write_all(&journal).unwrap();
        fs::write(self.file("json"), format!("{known:#}\n")).unwrap();
    }

    fn restore(&self) -> Value {
        let mut journal = GzDecoder::new(File::open(self.file("gz")).unwrap());
        match &self.database {
            Some(name) => _ = Cluster::shared().psql(name, &io::read_to_string(journal).unwrap()).unwrap(),
            None => {
                _ = io::copy(&mut journal, &mut File::create(self.project.path(JOURNAL)).unwrap()).unwrap()
            }
        }
        fs::read_to_string(self.file("json")).unwrap().parse().unwrap()
    }

    fn kill_once(&self, is_migrating: impl Fn() -> bool) {
        let mut opening = self.project.command("runs list").spawn().unwrap();
        while !is_migrating() {
            assert_eq!(opening.try_wait().unwrap(), None, "it has finished");
            thread::sleep(Duration::from_millis(2));
        }
        opening.kill().and_then(|()| opening.wait()).unwrap();
    }

    fn continues(&self, known: &Value) {
        let server = self.project.serve(&[]);
        assert_eq!(rested(&server, &known["finished"])["output"], "It says Olá.");
        assert_eq!(self.project.export(text(&known["finished"]), &self.project), known["evidence"]);
        for (call, evidence) in known["calls"].as_object().into_iter().flatten() {
            assert_eq!(self.project.export(call, &self.project), *evidence);
        }
        assert_eq!(
            [say(&server, "1"), start_writing(&server)],
            ["finished", "waiting"].map(|run| known[run].clone())
        );

        let approval = &rested(&server, &known["waiting"])["approvals"][0];
        assert_eq!(approval["preview"]["before"]["text"], "Olá");
        REVIEWER.sends(server.post(&format!("/approvals/{}/approve", text(&approval["id"])), "{}"));
        assert_eq!(rested(&server, &known["waiting"])["output"], "It now says Approved.");

        let listed = OWNER.sends(server.get("/conversations")).1;
        assert_eq!(each(&listed["conversations"], "title"), json!(["Well?"]));
        rested(&server, &say(&server, "2"));
        let history = OWNER.sends(server.get("/conversations/c")).1;
        assert_eq!(
            each(&history["messages"], "text"),
            json!(["Well?", "It says Olá.", "Well?", "It says Approved."])
        );
        self.project.run("audit verify").done();
    }
}

fn say(server: &Server, message: &str) -> Value {
    let message = json!({ "agent": "reader", "messageId": message, "text": "Well?" });
    OWNER.sends(server.post("/conversations/c/messages", &message.to_string())).1["runId"].take()
}

fn start_writing(server: &Server) -> Value {
    OWNER.sends(server.post("/runs", r#"{"agent":"writer","goal":"Go."}"#).header("idempotency-key", "k")).1["runId"].take()
}

fn rested(server: &Server, run: &Value) -> Value {
    eventually(|| {
        Some(OWNER.sends(server.get(&format!("/runs/{}", text(run)))).1)
            .filter(|run| run["status"] != "running")
    })
}

fn todays_journal_and_each_stored_one_continue(store: Store) {
    let today = Site::new(FORMATS[FORMATS.len() - 1], store);
    let known = today.fill();
    env::var_os("AMBIT_SAVE_FORMAT").inspect(|_| today.save(&known));
    today.continues(&known);
    for stored in FORMATS.map(|format| Site::new(format, store)) {
        stored.continues(&stored.restore());
    }
    for edited in FORMATS.map(|format| Site::new(format, store)) {
        edited.project.edit("[database]", "[database]\ntimeout_ms = 20000\nreceipts = true");
        edited.project.edit("\"Write.\"", "\"Write with care.\"");
        edited.continues(&edited.restore());
    }
}

#[test]
fn on_sqlite() {
    todays_journal_and_each_stored_one_continue(Store::Sqlite);
}

#[test]
#[ignore = "needs PostgreSQL, which scripts/test installs"]
fn on_postgresql() {
    todays_journal_and_each_stored_one_continue(Store::Postgres);
}

#[test]
fn a_kill_during_the_migration_loses_nothing_on_sqlite() {
    let site = Site::new(FORMATS[0], Store::Sqlite);
    let known = site.restore();
    // The migration reads these rows after its first statements, and keeps none of them.
    let slow = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 500000)
        INSERT INTO messages SELECT x'00', i, 'gone' FROM n; PRAGMA busy_timeout = 0";
    let journal = site.project.sql(JOURNAL, slow);
    site.kill_once(|| journal.execute_batch("BEGIN IMMEDIATE; COMMIT").is_err());
    assert_eq!(journal.pragma_query_value(None, "user_version", |row| row.get(0)), Ok(1));
    site.continues(&known);
}

#[test]
#[ignore = "needs PostgreSQL, which scripts/test installs"]
fn a_kill_during_the_migration_loses_nothing_on_postgresql() {
    let site = Site::new(FORMATS[0], Store::Postgres);
    let known = site.restore();
    let psql = |sql| Cluster::shared().psql(site.database.as_ref().unwrap(), sql).unwrap();
    psql(
        "CREATE FUNCTION pause() RETURNS event_trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(1); END';
        CREATE EVENT TRIGGER pause ON ddl_command_end WHEN TAG IN ('CREATE TRIGGER') EXECUTE FUNCTION pause()",
    );
    let is_paused =
        "SELECT 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep' AND datname = current_database()";
    site.kill_once(|| psql(is_paused) == "1");
    site.continues(&known);
}

#[test]
fn a_stored_run_keeps_a_restricted_field_from_an_auditor_on_the_command_line() {
    let site = Site::new(FORMATS[0], Store::Sqlite);
    let known = site.restore();
    site.project.edit("writable = ", "roles.text = ['writer']\nwritable = ");
    let shows_the_note = |command: &str, roles: &str| {
        let line = format!(
            "runs {command} {} --json --tenant 1 --user other --role {roles}",
            text(&known["finished"])
        );
        site.project.run(&line).done().stdout.contains("Olá")
    };
    for command in ["show", "artifacts", "cancel"] {
        assert_eq!(
            ["operator", "operator,writer"].map(|roles| shows_the_note(command, roles)),
            [false, true],
            "{command}"
        );
    }
}
