//! Evidence, erasure and the host key.

use std::{fs, os::unix::fs::PermissionsExt};

use base64::{
    Engine,
    prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD},
};
use serde_json::{Value, json};

use crate::support::{Project, READER, Ran};

const GOAL: &str = "What-has-the-bakery-spent?";
const VERIFY: &str = "evidence verify run.json --key key.pem";

fn ask(project: &Project, caller: &str) -> String {
    project.run(&format!("run assistant {GOAL} {caller} --json")).json()["runId"].as_str().unwrap().into()
}

fn statement(envelope: &Value) -> String {
    String::from_utf8(BASE64_STANDARD.decode(envelope["payload"].as_str().unwrap()).unwrap()).unwrap()
}

#[test]
fn every_ending_has_evidence_that_verifies_elsewhere_and_holds_no_content() {
    let (project, outsider) = (Project::new().with_spending_agent(), Project::bare());
    project.append("on_denied = 'fail'\nroles = ['reader', 'guest']");
    project.run("call data_query {} --role guest").fails(1, "policy_denied");
    project.call().done();
    ask(&project, "--tenant 1 --role reader --user ana-secret");
    ask(&project, "--tenant 1 --role guest");
    let runs = project.run("runs list --json").json()["runs"].take();
    let endings = [("failed", "deny"), ("completed", "allow"), ("completed", "allow"), ("failed", "deny")];
    for (run, (status, effect)) in runs.as_array().unwrap().iter().zip(endings) {
        let stated = statement(&project.export(run["runId"].as_str().unwrap(), &outsider));
        assert!(
            [GOAL, "48.10", "invoice_lines", "ana-secret", "Help."]
                .iter()
                .all(|content| !stated.contains(content)),
            "{stated}"
        );
        let verified = outsider.run(&format!("{VERIFY} --json")).done().json();
        let facts = &verified["statement"]["predicate"];
        assert_eq!(
            json!([facts["status"], facts["decisions"]["items"][0]["effect"]]),
            json!([status, effect])
        );
        assert_eq!(
            json!([verified["evidenceDigest"], facts["chainHead"]]),
            json!([run["evidenceDigest"], run["chainHead"]])
        );
        assert!(
            facts["agent"]["digest"].is_string() == (run["kind"] == "agent")
                && facts["policies"]["items"][0].is_string()
        );
    }
}

#[test]
fn only_an_unchanged_envelope_and_its_own_key_and_output_verify() {
    let project = Project::new().with_spending_agent();
    let run = ask(&project, READER);
    let envelope = project.export(&run, &project);
    let with = |member: &str, value: Value| {
        let mut edited = envelope.clone();
        *edited.pointer_mut(member).unwrap() = value;
        fs::write(project.path("run.json"), format!("\u{feff}{edited:#}").replace('\n', "\r\n")).unwrap();
        project.run(VERIFY)
    };
    with("/payload", BASE64_STANDARD.encode(statement(&envelope).replace("completed", "cancelled")).into())
        .fails(1, "edited");
    with("/payloadType", "text/plain".into()).fails(1, "edited");
    with("/signatures", json!([])).fails(1, "no signature");
    with("/signatures", json!(5)).fails(1, "not a DSSE envelope");
    with("/signatures/0/keyid", "only a hint".into()).done();
    with("/payload", BASE64_URL_SAFE_NO_PAD.encode(statement(&envelope)).into()).done();

    let artifacts = project.run(&format!("runs artifacts {run} --json")).done().stdout;
    let with_output = |artifacts: &str| {
        fs::write(project.path("output.json"), artifacts).unwrap();
        project.run(&format!("{VERIFY} --artifacts output.json"))
    };
    assert!(with_output(&artifacts).done().stdout.contains("You spent 48.10."));
    with_output(&artifacts.replace("48.10", "4.81")).fails(1, "not its run's output");

    fs::write(project.path("key.pem"), Project::new().run("evidence key").done().stdout).unwrap();
    project.run(VERIFY).fails(1, "another key");
}

#[test]
fn an_edited_dropped_or_reordered_event_fails_the_audit_which_names_the_run() {
    let edits = [
        "UPDATE events SET lines = replace(lines, 'ToolCallAllowed', 'ToolCallDenied')",
        "DELETE FROM events WHERE first = 2",
        "UPDATE events SET lines = substr(lines, instr(lines, char(10)) + 1) || substr(lines, 1, instr(lines, char(10))) WHERE first = 2",
    ];
    for edit in edits {
        let project = Project::new().with_spending_agent();
        let run = ask(&project, READER);
        project.sql(".ambit/journal.db", edit);
        project.run("audit verify").fails(1, &format!("{run}: its events do not lead to its head"));
        project.run(&format!("evidence export {run}")).fails(1, "damaged");
    }
}

#[test]
fn erasing_a_user_leaves_no_byte_of_their_payloads_and_every_proof() {
    let project = Project::new().with_spending_agent();
    let [erased, _, namesake, neighbour] = ["1 --user ana", "1 --user ana", "2 --user ana", "1 --user bo"]
        .map(|who| ask(&project, &format!("--role reader --tenant {who}")));
    let evidence = project.export(&erased, &project);
    // An open connection keeps the log from being removed, as a server does.
    let journal = project.sql(".ambit/journal.db", "SELECT * FROM runs");
    let sealed: Vec<u8> =
        journal.query_row("SELECT sealed FROM payloads WHERE run = ?", [&erased], |row| row.get(0)).unwrap();

    assert_eq!(
        project.run("runs erase --all --user ana --tenant 1 --json").done().json(),
        json!({ "erased": 2, "left": [] })
    );
    let stored = ["", "-wal"]
        .map(|suffix| fs::read(project.path(&format!(".ambit/journal.db{suffix}"))).unwrap())
        .concat();
    assert!(!stored.windows(32).any(|bytes| bytes == &sealed[40..72]));
    assert!(!project.run(&format!("runs show {erased} --json")).done().stdout.contains(GOAL));
    assert!(
        [namesake, neighbour]
            .iter()
            .all(|run| project.run(&format!("runs show {run}")).stdout.contains(GOAL))
    );
    project.run(&format!("runs erase {erased}")).done();
    project.run("audit verify").done();
    assert_eq!(project.export(&erased, &project), evidence);
}

#[test]
fn retention_spares_what_is_recent() {
    let project = Project::new().with_spending_agent();
    ask(&project, READER);
    project.run("runs erase --tenant 1 --user local").fails(2, "<RUN>");
    project.run("runs erase --expired").fails(2, "retention_days");
    project.append("[store]\nretention_days = 1");
    assert_eq!(project.run("runs erase --expired --json").done().json()["erased"], 0);
    assert_eq!(project.serve(&[]).logged("message", "old payloads were erased")["runs"], 0);
}

#[test]
fn after_a_rotation_old_runs_go_on_and_old_evidence_still_verifies() {
    let project = Project::new().with_script(
        "{ calls = [{ tool = 'ask_user', arguments = { question = '?' } }] }, { text = 'Done.' }",
    );
    let (ended, waiting) = (ask(&project, READER), ask(&project, READER));
    project.run(&format!("runs cancel {ended}")).done();
    let before = project.export(&ended, &project);

    let keys = format!("the-new-key-0123456789abcdefghijklmnop,{}", project.read(".ambit/key"));
    let rotated = |line: &str| Ran::of(project.command(line).env("AMBIT_KEY", &keys), b"").done();
    rotated(&format!("runs answer {waiting} yes {READER}"));
    rotated("audit verify");
    assert_eq!(rotated("runs erase --all --user local --tenant 1 --json").json()["erased"], 2);
    let after = rotated(&format!("evidence export {ended}")).json();
    assert!(after["payload"] == before["payload"] && after["signatures"] != before["signatures"]);
    assert_ne!(rotated("evidence key").stdout, project.read("key.pem"));
    assert!(project.run(VERIFY).done().stdout.contains("cancelled"));

    // A process that still has only the old key says what it cannot see.
    assert_eq!(project.run("runs list --json").done().json()["unreadable"], json!([waiting, ended]));
    assert!(project.run("check").done().stdout.contains("which is not given"));
    project.run("runs erase --all --user local --tenant 1").fails(1, "add it to AMBIT_KEY");
}

#[test]
fn production_lists_every_shortfall_with_its_remedy() {
    let project = Project::new();
    project.append("[store]\nurl = 'memory:'");
    let refused = project.run("check --profile production");
    for lack in [
        "durable storage: a journal in memory",
        "protected payloads",
        "authentication: nobody signs in; `ambit keys new`",
    ] {
        refused.fails(2, &format!("production needs {lack}"));
    }

    let project = Project::new().with_key();
    project.call().done();
    let report = project.run("check --profile production --json").done().json();
    assert_eq!(
        json!([report["productionReady"], report["capabilities"]["credentials"]]),
        json!([true, ["api_key"]])
    );
    fs::set_permissions(project.path(".ambit/key"), fs::Permissions::from_mode(0o644)).unwrap();
    project.run("serve --listen 127.0.0.1:0 --profile production").fails(2, "chmod 600");
    assert_eq!(project.run("check --json").done().json()["productionReady"], false);
}
