use serde_json::{Value, json};

use crate::support::{APPROVER, NEIGHBOUR, OWNER, Project, RENAME, REVIEWER, Ran, WRITER, each, text};

const NAME: &str = "SELECT name FROM accounts WHERE id = 1";

fn waiting(ran: Ran) -> Value {
    assert_eq!(ran.status, 3, "{ran:#?}");
    ran.json()
}

#[test]
fn a_write_is_previewed_proposed_approved_and_undone() {
    let project = Project::writable();
    let call = |flags: &str| project.run(&format!("call data_update {RENAME} {WRITER} {flags}"));
    assert!(call("--dry-run --read-only").done().stdout.contains(r#"* name: "Sample Bakery" → "Renamed""#));
    call("--read-only").fails(1, "mutations_disabled");
    let pending = waiting(call("--idempotency-key k --json"));
    assert_eq!(waiting(call("--idempotency-key k --json")), pending);
    assert_eq!(project.run("approvals list --json").done().json()["approvals"], json!([pending["approval"]]));
    assert!(project.run("approvals list --tenant 1").done().stdout.contains("that this caller may decide"));
    let listed = project.run("approvals list --tenant 1 --user second --role reader,approver").done();
    assert!(listed.stdout.contains(r#"Change "Sample Bakery" (accounts, id 1)"#));

    let approve =
        |id: &Value, flags: &str| project.run(&format!("approvals approve {} {APPROVER} {flags}", text(id)));
    approve(&pending["approval"]["id"], "--read-only").fails(1, "mutations_disabled");
    approve(&json!("apr_nothing"), "").fails(1, "unknown_approval");
    assert_eq!(
        approve(&pending["approval"]["id"], "--json").done().json()["result"],
        json!({ "row": { "id": 1, "name": "Renamed" } })
    );
    approve(&pending["approval"]["id"], "").fails(1, "approval_closed");

    let (run, undo) =
        (text(&pending["runId"]), format!("runs undo {} {WRITER} --json", text(&pending["runId"])));
    approve(&waiting(project.run(&undo))["approvals"][0]["id"], "").done();
    assert_eq!(project.run(&undo).done().json()["status"], "completed");
    assert_eq!(project.select::<String>(NAME), "Sample Bakery");

    project.export(run, &project);
    let statement =
        project.run("evidence verify run.json --key key.pem --json").done().json()["statement"].take();
    assert_eq!(statement["predicate"]["approvals"]["items"][0]["status"], "approved", "{statement:#}");
    assert!(!statement.to_string().contains("second"));
    project.run("audit verify").done();
}

#[test]
fn what_could_hide_or_steer_is_shown_as_text_and_written_as_it_is() {
    let project = Project::writable();
    let name = "a\u{1b}[2K\r\n* id: 1\u{202e}\u{200b}\u{9b}\u{3164}\u{e0100}";
    let change = json!({ "entity": "accounts", "key": { "id": 1 }, "values": { "name": name } }).to_string();
    let proposed = Ran::of(&mut project.command(&format!("call data_update - {WRITER}")), change.as_bytes());
    for shown in [proposed.stdout, project.run("approvals list").done().stdout] {
        assert!(
            shown.contains(r#"→ "a\u001b[2K\r\n* id: 1\u{202e}\u{200b}\u{9b}\u{3164}\u{e0100}""#),
            "{shown}"
        );
    }
    let id = project.run("approvals list --json").json()["approvals"][0]["id"].take();
    project.run(&format!("approvals approve {} {APPROVER}", text(&id))).done();
    assert_eq!(project.select::<String>(NAME), name);
}

#[test]
fn an_approver_sees_no_field_that_their_roles_hide() {
    let project = Project::writable();
    project.edit("[entities.accounts]", "[entities.accounts]\nroles.name = ['writer']");
    let pending = waiting(project.run(&format!("call data_update {RENAME} {WRITER} --json")));
    assert_eq!(pending["approval"]["preview"]["after"], json!({ "name": "Renamed" }));
    let seen = [
        format!("approvals list {APPROVER}"),
        format!("approvals approve {} {APPROVER}", text(&pending["approval"]["id"])),
    ];
    let seen = seen.map(|command| project.run(&command).done().stdout).concat();
    assert!(seen.contains("hide 1 field") && !seen.contains("Renamed") && !seen.contains("Bakery"), "{seen}");
    assert_eq!(project.select::<String>(NAME), "Renamed");
}

#[test]
fn a_decision_carries_an_agent_on_and_a_rejection_reaches_its_model() {
    let call = format!("{{ calls = [{{ tool = 'data_update', arguments = '{RENAME}' }}] }}");
    let project = Project::writable()
        .with_script(&format!("{call}, {call}, {{ text = 'It is {{result/row/name}}.' }}"));
    let first = waiting(project.run(&format!("run assistant Rename {WRITER} --json")));
    let second = waiting(project.run(&format!(
        "approvals reject {} {APPROVER} --comment Later. --json",
        text(&first["approvals"][0]["id"])
    )));
    let ended =
        project.run(&format!("approvals approve {} {APPROVER}", text(&second["approvals"][0]["id"]))).done();
    assert!(ended.stdout.starts_with("It is Renamed."), "{ended:#?}");
    assert!(
        project.run(&format!("runs show {}", text(&first["runId"]))).stdout.contains("They said: Later.")
    );
}

#[test]

fn a_list_of_approvals_shows_no_run_in_its_cursor() {
    let project = Project::with_backend("approver");
    let server = project.serve(&[]);
    let runs = [(); 2].map(|()| OWNER.sends(server.post("/tools/data_update", RENAME)).1["runId"].take());
    let first = REVIEWER.sends(server.get("/approvals?limit=1")).1;
    let cursor = text(&first["nextCursor"]);
    assert!(runs.iter().all(|run| !cursor.contains(&text(run)[4..16])), "{cursor}");
    let next = format!("/approvals?cursor={cursor}");
    assert_eq!(each(&REVIEWER.sends(server.get(&next)).1["approvals"], "runId"), json!([runs[0]]));
    assert_eq!(NEIGHBOUR.sends(server.get(&next)).1["approvals"], json!([]));
}
