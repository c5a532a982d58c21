use serde_json::json;

use crate::support::{APPROVER, Cluster, OWNER, Project, READER, RENAME, WRITER, each, eventually, text};

#[test]
#[ignore = "needs PostgreSQL, which scripts/test installs"]
fn a_journal_moves_to_postgres_in_steps_with_its_approvals_keys_conversations_and_evidence() {
    let (project, cluster) = (Project::with_backend("approver").with_spending_agent(), Cluster::shared());
    let database = cluster.database("");
    let copy =
        || project.run(&format!("store copy sqlite:.ambit/journal.db {} --json", cluster.url(&database)));
    let ask = || project.run(&format!("run assistant Total? {READER} --json")).done().json()["runId"].take();
    let propose =
        || project.run(&format!("call data_update {RENAME} {WRITER} --idempotency-key k --json")).json();
    let (kept, erased, proposed) = (ask(), ask(), propose());
    let evidence = project.export(text(&kept), &project);
    let first = copy().done();
    assert!(first.stderr.contains("3 of 3 runs") && first.json()["alreadyPresent"] == 0);

    project.run(&format!("runs erase {}", text(&erased))).done();
    let (server, message) = (project.serve(&[]), r#"{"agent":"assistant","messageId":"1","text":"Total?"}"#);
    OWNER.sends(server.post("/conversations/c/messages", message));
    let history = eventually(|| {
        Some(OWNER.sends(server.get("/conversations/c")).1)
            .filter(|page| page["messages"][1]["text"].is_string())
    });
    drop(server);
    // As after an interruption, one run is there in part.
    let cut = format!("DELETE FROM ambit.events WHERE run = '{0}' AND first > 0; DELETE FROM ambit.payloads WHERE run = '{0}' AND first > 0;
        UPDATE ambit.runs SET length = 2 WHERE id = '{0}'", text(&kept));
    cluster.psql(&database, &cut).unwrap();
    assert_eq!(
        copy().done().json(),
        json!({ "complete": true, "runs": 4, "alreadyPresent": 1, "sourceChanged": false, "damaged": [] })
    );

    project.append(&format!("[store]\nurl = '{}'", cluster.url(&database)));
    assert_eq!((project.export(text(&kept), &project), &propose()["runId"]), (evidence, &proposed["runId"]));
    assert_eq!(project.run(&format!("runs show {} --json", text(&erased))).json()["erased"], true);
    assert_eq!(cluster.psql(&database, "SELECT key FROM ambit_jobs.jobs").unwrap(), text(&proposed["runId"]));
    assert_eq!(OWNER.sends(project.serve(&[]).get("/conversations/c")).1, history);
    project.run(&format!("approvals approve {} {APPROVER}", text(&proposed["approval"]["id"]))).done();
    assert_eq!(project.select::<String>("SELECT name FROM accounts WHERE id = 1"), "Renamed");
    project.run("audit verify").done();

    project.sql(
        ".ambit/journal.db",
        &format!("UPDATE events SET lines = replace(lines, 'Run', 'Ran') WHERE run = '{}'", text(&kept)),
    );
    let damaged = copy();
    assert_eq!((damaged.status, each(&damaged.json()["damaged"], "runId")), (1, json!([kept])));
}

#[test]
fn a_copy_needs_a_journal_and_goes_one_way() {
    let project = Project::new();
    project.run("store copy sqlite:missing.db postgres://127.0.0.1:1/none").fails(1, "missing.db");
    project.run("store copy sqlite:app.db postgres://127.0.0.1:1/none").fails(1, "not an Ambit journal");
    project.run("store copy postgres://127.0.0.1:1/none sqlite:app.db").fails(2, "is copied from");
    assert!(!project.path("missing.db").exists());
}
