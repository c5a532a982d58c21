//! Tenant 1 takes all that it can. Tenant 2 must not notice, and the server must stay under a memory cap.

use std::{
    fs,
    io::{Read, Write},
    net::TcpStream,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    thread,
    time::{Duration, Instant},
};

use serde_json::{Value, json};

use crate::support::{BACKEND, Model, NEIGHBOUR, OWNER, Person, Project, SPENT, Server, eventually, text};

const CAP_MEBIBYTES: u64 = 256;
const MEGABYTE: usize = 1_000_000;

fn serve(project: &Project, settings: &str) -> Server {
    project.append(&format!("[server]\nrate_limit = 0\n{settings}"));
    project.serve(&[])
}

/// A request of tenant 1, whose reply nobody reads.
fn leave_open(server: &Server, line: &str, length: usize, body: &str) -> TcpStream {
    let mut stream = TcpStream::connect(server.url.trim_start_matches("http://")).unwrap();
    stream.set_write_timeout(Some(Duration::from_millis(5))).unwrap();
    let request = format!(
        "{line} HTTP/1.1\r\nhost: localhost\r\nauthorization: Bearer {BACKEND}\r\nambit-tenant: 1\r\nambit-user: owner\r\n\
         ambit-roles: writer\r\ncontent-type: application/json\r\naccept: application/json, text/event-stream\r\n\
         mcp-protocol-version: 2025-11-25\r\ncontent-length: {length}\r\n\r\n{body}"
    );
    // The server may refuse it, or stop reading it.
    let _ = stream.write_all(request.as_bytes());
    stream
}

#[track_caller]
fn assert_the_neighbour_is_served(server: &Server) {
    assert!(server.get("/health").send().unwrap().status().is_success());
    let padded = format!("{SPENT}{}", " ".repeat(MEGABYTE));
    let reply = NEIGHBOUR.sends(server.post("/tools/data_aggregate", &padded)).1;
    assert_eq!(reply["result"]["rows"][0]["spent"], "498.50", "{reply}");
    assert!(server.peak_mebibytes() < CAP_MEBIBYTES, "{} MiB", server.peak_mebibytes());
}

#[test]
fn streams_of_a_large_run_share_a_bounded_amount_of_memory() {
    let read = r#"{ calls = [{ tool = 'data_query', arguments = '{"entity":"invoice_lines","fields":["filler"]}' }] }"#;
    let ask = r#"{ calls = [{ tool = 'ask_user', arguments = '{"question":"More?"}' }] }"#;
    let project = Project::with_backend("approver").with_script(&format!("{}, {ask}", [read; 8].join(", ")));
    project.edit("[entities.invoice_lines]", "[entities.invoice_lines]\ncomputed.filler = { sql = 'hex(zeroblob(4000 + id - id))', type = 'text' }");
    project.append("budget.max_tokens = 100000000");
    let server = serve(&project, "");
    let goal = json!({ "agent": "assistant", "goal": "x".repeat(60_000) }).to_string();
    let run = OWNER.sends(server.post("/runs", &goal).header("prefer", "wait=30")).1;
    assert_eq!(run["status"], "waiting_for_input", "{}", run["error"]);

    let events = format!("GET /runs/{}/events", text(&run["runId"]));
    let mut streams = Vec::from_iter((0..500).map(|_| leave_open(&server, &events, 0, "")));
    streams.iter_mut().for_each(|stream| stream.read_exact(&mut [0]).unwrap());
    assert_the_neighbour_is_served(&server);
}

#[test]
fn unfinished_uploads_share_a_bounded_amount_of_memory() {
    let project = Project::with_backend("approver");
    let server = serve(&project, "read_timeout_ms = 60000");
    let most = " ".repeat(MEGABYTE - 1);
    let _uploads =
        Vec::from_iter((0..600).map(|_| leave_open(&server, "POST /tools/data_query", MEGABYTE, &most)));
    assert_the_neighbour_is_served(&server);
}

#[test]
fn calls_to_a_slow_agent_leave_connections_for_others() {
    let project = Project::with_backend("approver");
    let _never_answers = Model::of(&project);
    project.append("as_tool = { name = 'ask', description = 'Answers.' }");
    let server = serve(&project, "max_connections = 40");
    let question = r#"{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"ask","arguments":{"question":"Well?"}}}"#;
    let call = || {
        let stream = leave_open(&server, "POST /mcp", question.len(), question);
        thread::sleep(Duration::from_millis(20));
        stream
    };
    let calls = Vec::from_iter((0..60).map(|_| call()));
    // A refused connection keeps its slot for up to a second, while the server waits for the client to close it.
    thread::sleep(Duration::from_millis(1500));
    let running =
        eventually(|| OWNER.sends(server.get("/runs")).1["error"]["reason"].as_str().map(String::from));
    assert_eq!(running, "too_many_open_requests");
    assert_the_neighbour_is_served(&server);
    drop(calls);
}

#[test]
fn refused_calls_add_little_to_the_journal() {
    let project = Project::with_backend("approver");
    let server = serve(&project, "");
    let stranger = Person { roles: "", ..OWNER };
    let arguments = json!({ "entity": "x".repeat(MEGABYTE) }).to_string();
    for tool in ["data_query", "no_such_tool"].repeat(10) {
        let (status, refusal): (_, Value) =
            stranger.sends(server.post(&format!("/tools/{tool}"), &arguments));
        assert!([403, 404].contains(&status), "{refusal}");
    }
    let files =
        fs::read_dir(project.path(".ambit")).unwrap().map(|file| file.unwrap().metadata().unwrap().len());
    assert!(files.sum::<u64>() < 2 * MEGABYTE as u64);
}

#[test]
fn a_command_keeps_turns_for_other_tenants() {
    let project = Project::with_backend("approver");
    project.append(
        "[commands.nap]\ndescription = 'Waits.'\nrisk = 'R1'\nshared = true\nmax_concurrent = 2\nargv = ['sleep', '{seconds}']
        input = { type = 'object', properties.seconds.type = 'integer' }\n[[rules]]\neffect = 'allow'\ntools = ['nap']",
    );
    let server = serve(&project, "drain_timeout_ms = 1");
    let long = r#"{"seconds":25}"#;
    let _naps = [(); 4].map(|()| leave_open(&server, "POST /tools/nap", long.len(), long));
    thread::sleep(Duration::from_millis(500));
    let short = server.post("/tools/nap", r#"{"seconds":0}"#).timeout(Duration::from_secs(10));
    assert_eq!(NEIGHBOUR.sends(short).1["result"]["exitCode"], 0);
}

#[test]
fn overlapping_reads_let_the_apps_own_writer_in() {
    let project = Project::with_backend("approver");
    project.sql("app.db", "CREATE VIEW long AS WITH RECURSIVE n(i) AS (SELECT min(id) FROM accounts UNION ALL SELECT i + 1 FROM n LIMIT 1000000) SELECT i FROM n");
    project.append("[entities.long]\nshared = true\nfields = ['i']");
    let server = serve(&project, "");
    let count = r#"{"entity":"long","metrics":[{"fn":"count","as":"n"}]}"#;
    let is_written = AtomicBool::new(false);
    let keep_reading = |person: Person| {
        while !is_written.load(Relaxed) {
            assert_eq!(person.sends(server.post("/tools/data_aggregate", count)).0, 200);
        }
    };
    thread::scope(|scope| {
        for person in [OWNER, NEIGHBOUR].repeat(3) {
            scope.spawn(move || keep_reading(person));
        }
        thread::sleep(Duration::from_millis(500));
        let written = project
            .sql("app.db", "PRAGMA busy_timeout = 15000")
            .execute("UPDATE products SET name = 'New'", []);
        is_written.store(true, Relaxed);
        written.unwrap();
    });
}

#[test]
fn an_erasure_during_a_backup_holds_nobody_up() {
    let project = Project::with_backend("approver");
    let server = serve(&project, "");
    let run = OWNER.sends(server.post("/tools/data_aggregate", SPENT)).1;
    let _backup = project.sql(".ambit/journal.db", "BEGIN; CREATE TEMP TABLE copy AS SELECT * FROM runs");
    let started = Instant::now();
    let erase = server.post(&format!("/runs/{}/erase", text(&run["runId"])), "{}");
    assert!(Person { roles: "operator", ..OWNER }.signs(erase).send().unwrap().status().is_success());
    assert_the_neighbour_is_served(&server);
    // SQLite would have waited for 5 s.
    assert!(started.elapsed() < Duration::from_secs(4));
}

#[test]
fn a_tenant_whose_results_fill_the_journal_is_paused_and_its_neighbour_is_not() {
    let project = Project::with_backend("approver").with_script("{ text = 'Hello.' }");
    let double_the_lines = "INSERT INTO invoice_lines (invoice_id, product_id, amount) SELECT invoice_id, 1, 1 FROM invoice_lines;";
    project.sql("app.db", &double_the_lines.repeat(4));
    project.edit("[entities.invoice_lines]", "[entities.invoice_lines]\ncomputed.filler = { sql = 'hex(zeroblob(1000 + id - id))', type = 'text' }");
    project.append("[store]\ntenant_mib_per_hour = 1");
    let server = project.serve(&[]);
    // Each result has about 40 KB, of which 24 KB count.
    let query = r#"{"entity":"invoice_lines","fields":["filler"],"limit":20}"#;
    let mut replies = (0..200).map(|_| OWNER.sends(server.post("/tools/data_query", query)));
    let served = replies.position(|(status, _)| status != 200).unwrap();
    assert!((25..=50).contains(&served), "{served}");
    for (path, body) in [("/tools/data_query", query), ("/runs", r#"{"agent":"assistant","goal":"Go."}"#)] {
        let (status, refused) = OWNER.sends(server.post(path, body));
        assert_eq!((status, &refused["error"]["reason"]), (429, &json!("journal_quota")));
        assert!(NEIGHBOUR.sends(server.post(path, body)).0 < 300);
    }
}

#[test]
fn runaway_sql_is_stopped_within_a_bounded_amount_of_memory() {
    let project = Project::with_backend("approver");
    project.edit("sql = true", "sql = true\nsql_memory_mib = 48\ntimeout_ms = 3000");
    let server = serve(&project, "");
    let endless = "WITH RECURSIVE n (i, v) AS (SELECT 1, 'x' UNION ALL SELECT i + 1, STEP FROM n)";
    let queries = [
        (endless.replace("STEP", "v || v") + " SELECT max(length(v)) FROM n", "sql_failed"),
        (
            endless.replace("STEP", "printf('%.*c', 100000, 'x')") + " SELECT v FROM n ORDER BY i DESC",
            "sql_failed",
        ),
        (endless.replace("STEP", "v") + " SELECT count(*) FROM n", "timeout"),
        (format!("SELECT count(*) FROM {}", ["invoice_lines"; 30].join(", ")), "timeout"),
    ];
    let ask = |person: Person, sql: &str| {
        person.sends(server.post("/tools/data_sql", &json!({ "sql": sql }).to_string())).1
    };
    thread::scope(|scope| {
        let asking = Vec::from_iter(queries.iter().cycle().take(12).map(|(sql, reason)| {
            scope.spawn(move || {
                let reply = ask(OWNER, sql);
                assert!([reason, &"timeout"].contains(&&text(&reply["error"]["reason"])), "{sql}: {reply}");
            })
        }));
        while asking.iter().any(|thread| !thread.is_finished()) {
            assert_eq!(ask(NEIGHBOUR, "SELECT count(*) FROM invoices")["result"]["rows"], json!([[2]]));
            thread::sleep(Duration::from_millis(100));
        }
    });
    assert_the_neighbour_is_served(&server);
}
