use std::{fs, iter, thread, time::Duration};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::{self, Project, READER, Ran, SPENT, Server, text};

const KEY: &str = "a-key-for-tests-0123456789-0123456789";

#[test]
fn every_call_is_listed_and_shown_to_those_who_may_see_it() {
    let project = Project::new();
    assert_eq!(project.run("runs list").done().stdout, "No runs.\n");
    let reply = project.call().json();
    project.run("call data_query {} --tenant 2").fails(1, "policy_denied");
    let count = |flags: &str| {
        project.run(&format!("runs list --json {flags}")).json()["runs"].as_array().unwrap().len()
    };
    assert_eq!(["", "--tenant 1", "--tenant 1 --user other", "--limit 1"].map(count), [2, 1, 0, 1]);

    let id = reply["runId"].as_str().unwrap();
    let run = project.run(&format!("runs show {id} --json")).json();
    assert_eq!((&run["output"], &run["requestId"]), (&reply["result"], &reply["requestId"]));
    assert_eq!(run["events"][1]["payload"]["arguments"].to_string(), SPENT);
    assert!(project.run(&format!("runs show {id}")).stdout.contains("readers-read"));
    project.run(&format!("runs show {id} --tenant 2")).fails(1, "unknown_run");
}

#[test]
fn the_audit_fails_on_an_edit_a_wrong_key_or_no_journal() {
    let project = Project::new();
    project.run("audit verify").fails(1, "no journal");
    let id = project.call().json()["runId"].take();
    fs::remove_file(project.path("app.db")).unwrap();
    assert_eq!(
        project.run("audit verify --json").done().json(),
        json!({ "verified": true, "runs": 1, "events": 5, "damaged": [] })
    );

    Ran::of(project.command("audit verify").env("AMBIT_KEY", KEY), b"").fails(1, "another host key");
    project.sql(
        ".ambit/journal.db",
        "UPDATE templates SET lines = replace(lines, 'readers-read', 'another-rule')",
    );
    project.run("audit verify").fails(1, id.as_str().unwrap());
    fs::remove_file(project.path(".ambit/key")).unwrap();
    project.run("audit verify").fails(1, "host key is missing");
    assert!(!project.path(".ambit/key").exists());
}

#[test]
fn the_key_may_come_from_the_environment_and_the_journal_from_memory() {
    let project = Project::new();
    let call = || project.command(&format!("call data_aggregate {SPENT} {READER}"));
    Ran::of(call().env("AMBIT_KEY", "short"), b"").fails(2, "at least 32");
    Ran::of(call().env("AMBIT_KEY", KEY), b"").done();
    assert!(!project.path(".ambit/key").exists() && project.read(".ambit/.gitignore") == "*\n");

    let project = Project::new();
    project.append("[store]\nurl = 'memory:'");
    project.call().done();
    assert!(!project.path(".ambit").exists());
}

#[test]
fn no_rows_go_out_when_the_journal_cannot_be_written() {
    let project = Project::new();
    project.call().done();
    project.sql(
        ".ambit/journal.db",
        "CREATE TRIGGER full BEFORE INSERT ON calls BEGIN SELECT raise(ABORT, 'disk full'); END",
    );
    let ran = project.call();
    ran.fails(1, "journal_unavailable");
    assert!(
        !ran.stdout.contains("48.10")
            && !ran.stdout.contains("disk full")
            && ran.stderr.contains("disk full"),
        "{ran:?}"
    );
}

#[test]
fn processes_that_start_together_share_one_key_and_journal() {
    let project = Project::new();
    thread::scope(|scope| (0..8).for_each(|_| _ = scope.spawn(|| project.call().done())));
    assert_eq!(project.run("audit verify --json").done().json()["runs"], 8);
}

#[test]
fn a_read_takes_at_most_700_bytes_and_erasing_it_leaves_none_of_its_payloads() {
    let project = Project::new().with_key();
    let server = project.serve(&[]);
    for _ in 0..200 {
        read_a_row(&server).unwrap();
    }
    let journal = project.sql(".ambit/journal.db", "");
    let size = "SELECT sum(pgsize) / 200 FROM dbstat WHERE name LIKE 'calls%'";
    let bytes: i64 = journal.query_row(size, [], |row| row.get(0)).unwrap();
    // So few rows leave much of each table's last page empty.
    assert!(bytes < 700 + 7 * 4096 / 200, "{bytes}");

    let sealed: Vec<u8> = journal.query_row("SELECT sealed FROM calls", [], |row| row.get(0)).unwrap();
    assert_eq!(project.run("runs erase --all --tenant 1 --user bot --json").done().json()["erased"], 200);
    let stored =
        ["", "-wal"].map(|suffix| fs::read(project.path(&format!(".ambit/journal.db{suffix}"))).unwrap());
    assert!(!stored.concat().windows(32).any(|bytes| bytes == &sealed[40..72]));
    project.run("audit verify").done();
}

#[test]
fn every_answered_read_is_in_the_journal_after_a_kill() {
    let project = Project::new().with_key();
    project.append("[server]\nrate_limit = 0");
    let mut answered = Vec::new();
    for round in 0..5 {
        let server = project.serve(&[]);
        answered.push(read_a_row(&server).unwrap());
        thread::scope(|scope| {
            let readers =
                [(); 8].map(|()| scope.spawn(|| Vec::from_iter(iter::from_fn(|| read_a_row(&server)))));
            thread::sleep(Duration::from_millis(200 + 37 * round));
            server.signal(Signal::KILL);
            answered.extend(readers.into_iter().flat_map(|reader| reader.join().unwrap()));
        });
    }
    assert_eq!(project.run("audit verify --json").done().json()["verified"], true);
    let journal = project.sql(".ambit/journal.db", "");
    let mut find = journal.prepare("SELECT 1 FROM calls WHERE id = ?").unwrap();
    assert!(answered.iter().all(|run| find.exists([run]).unwrap()));
}

/// The id of its run, or `None` if the server is gone.
fn read_a_row(server: &Server) -> Option<String> {
    let by_key = r#"{"entity":"accounts","where":[{"field":"id","op":"eq","value":1}]}"#;
    let reply =
        server.post("/tools/data_query", by_key).bearer_auth(support::KEY).send().ok()?.text().ok()?;
    Some(text(&reply.parse::<Value>().unwrap()["runId"]).into())
}
