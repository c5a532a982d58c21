//! An approval and an undo are bound to what decides their effect, and to nothing else.

use std::fs;

use serde_json::{Value, json};

use crate::support::{APPROVER, BACKEND, OWNER, Project, RENAME, Ran, WRITER, text};

const CONFIG: &str = "
[database]
url = 'sqlite:app.db'
[entities.notes]
table = 'notes'
tenant = 'org'
fields = ['id', 'body']
writable = ['body']
filter.state = 'draft'
[[rules]]
effect = 'approve'
roles = ['writer']
risk = ['R3']
approvers = ['approver']
";

/// Note 1 has been changed, and a new note waits for approval.
struct Notes {
    project: Project,
    done: Value,
    pending: Value,
}

impl Notes {
    fn new() -> Self {
        let project = Project::bare();
        for table in ["notes", "notices"] {
            project.sql("app.db", &format!(
                "CREATE TABLE {table} (id INTEGER PRIMARY KEY, org INTEGER, other INTEGER, state TEXT, body TEXT, title TEXT);
                INSERT INTO {table} VALUES (1, 1, 2, 'draft', 'old', 'old')"
            ));
        }
        project.put("ambit.toml", CONFIG);
        let propose = |call: &str| project.run(&format!("call {call} {WRITER} --json")).json();
        let done = propose(r#"data_update {"entity":"notes","key":{"id":1},"values":{"body":"changed"}}"#);
        approve(&project, &done["approval"]).done();
        let pending = propose(r#"data_create {"entity":"notes","values":{"body":"new"}}"#);
        project.sql("app.db", "UPDATE notices SET body = 'changed'");
        Self { project, done, pending }
    }

    /// Returns whether each was made.
    fn approve_and_undo(&self) -> [bool; 2] {
        let approved = approve(&self.project, &self.pending["approval"]);
        let undo = self.project.run(&format!("runs undo {} {WRITER} --json", text(&self.done["runId"])));
        [
            approved.status == 0,
            undo.status == 3 && approve(&self.project, &undo.json()["approvals"][0]).status == 0,
        ]
    }

    fn bodies(&self) -> String {
        self.project.select(
            "SELECT group_concat(body) FROM (SELECT body FROM notes UNION ALL SELECT body FROM notices)",
        )
    }
}

fn approve(project: &Project, approval: &Value) -> Ran {
    project.run(&format!("approvals approve {} {APPROVER}", text(&approval["id"])))
}

#[test]
fn they_survive_an_edit_that_leaves_their_effect_alone() {
    let edits = [
        ("[database]", "[database]\ntimeout_ms = 20000\nreceipts = true\ndata_classes = ['pii']"),
        ("sqlite:app.db", "sqlite:./.ambit/../app.db"),
        ("table = ", "description = 'Reworded.'\nsearch = ['body']\ntable = "),
        ("[[rules]]", "[entities.notices]\ntenant = 'org'\nfields = ['id']\n[[rules]]"),
    ];
    for (old, new) in edits {
        let notes = Notes::new();
        notes.project.edit(old, new);
        assert_eq!(
            (notes.approve_and_undo(), notes.bodies()),
            ([true; 2], "old,new,changed".into()),
            "{new}"
        );
    }
}

#[test]
fn they_follow_no_entity_to_other_rows_or_columns() {
    let edits = [
        ("table = 'notes'", "table = 'notices'"),
        ("tenant = 'org'", "tenant = 'other'"),
        (
            "['id', 'body']\nwritable = ['body']",
            "['id', 'title']\nwritable = ['title']\nrename.title = 'body'",
        ),
        ("sqlite:app.db", "sqlite:copy/app.db"),
    ];
    for (old, new) in edits {
        let notes = Notes::new();
        notes.project.put("copy/app.db", fs::read(notes.project.path("app.db")).unwrap());
        notes.project.edit(old, new);
        notes.project.run("check").done();
        assert_eq!(
            (notes.approve_and_undo(), notes.bodies()),
            ([false; 2], "changed,changed".into()),
            "{new}"
        );
    }
}

#[test]
fn a_new_filter_changes_what_a_create_stores_and_not_what_an_undo_restores() {
    let notes = Notes::new();
    notes.project.edit("'draft'", "'published'");
    assert_eq!((notes.approve_and_undo(), notes.bodies()), ([false, true], "old,changed".into()));
}

#[test]
fn an_undo_of_several_writes_changes_nothing_if_one_cannot_be_undone() {
    let set =
        |id| json!({ "entity": "invoices", "key": { "id": id }, "values": { "issued_on": "2027-01-01" } });
    let calls =
        [1, 3].map(|id| format!("{{ calls = [{{ tool = 'data_update', arguments = '{}' }}] }}", set(id)));
    let project = Project::writable().with_script(&format!("{}, {{ text = 'Done.' }}", calls.join(", ")));
    project.edit("effect = \"approve\"", "effect = 'allow'");
    project.edit("approvers = [\"approver\"]", "");
    let run = project.run(&format!("run assistant Go {WRITER} --json")).done().json();
    let undo = || project.run(&format!("runs undo {} {WRITER}", text(&run["runId"])));
    let dates =
        || project.select::<String>("SELECT group_concat(issued_on) FROM invoices WHERE account_id = 1");

    project.sql("app.db", "UPDATE invoices SET issued_on = '2028-01-01' WHERE id = 1");
    undo().fails(1, "stale_preview");
    assert_eq!(dates(), "2028-01-01,2027-01-01");
    project.sql("app.db", "UPDATE invoices SET issued_on = '2027-01-01' WHERE id = 1");
    undo().done();
    assert_eq!(dates(), "2026-01-31,2026-02-28");
}

#[test]
fn the_terminal_tells_a_person_the_outcome_without_advice_for_a_model() {
    let project = Project::writable();
    let propose = || project.run(&format!("call data_update {RENAME} {WRITER} --json")).json();
    let [done, stale, rejected] = [(); 3].map(|()| propose());
    approve(&project, &done["approval"]).done();
    let refused = project.run(&format!("approvals approve {} {APPROVER}", text(&stale["approval"]["id"])));
    refused.fails(1, "stale_preview: The data has changed since it was previewed, so nothing was written.\n");
    project.run(&format!("approvals reject {} {APPROVER}", text(&rejected["approval"]["id"]))).done();
    let run = text(&rejected["runId"]);
    project
        .run(&format!("runs resume {run}"))
        .fails(1, &format!("A person rejected this call, and nothing was changed.\n\n{run} rejected."));
}

#[test]
fn a_key_that_is_removed_or_demoted_loses_its_pending_write() {
    let own = "user = 'owner'\ntenant = '1'";
    for entry in [own, "user = 'backend'\ndelegate = true"] {
        let key = BACKEND;
        let edits = [
            (key, "replaced-0123456789abcdefghijklmnopqrstuvwxyz", "key_revoked"),
            ("['writer']  ", "['reader']", "policy_denied"),
        ];
        for (old, new, reason) in edits {
            let Notes { project, .. } = Notes::new();
            project.append(&format!("[[auth.keys]]\nkey = '{key}'\nroles = ['writer']  \n{entry}"));
            let server = project.serve(&[]);
            let call = server.post("/tools/data_create", r#"{"entity":"notes","values":{"body":"new"}}"#);
            let call = if entry == own { call.bearer_auth(key) } else { OWNER.signs(call) };
            let pending: Value = call.send().unwrap().json().unwrap();
            drop(server);
            project.edit(old, new);
            approve(&project, &pending["approval"]).fails(1, reason);
            assert_eq!(project.select::<i64>("SELECT count(*) FROM notes"), 1);
        }
    }
}

#[test]
fn a_set_is_bound_to_what_each_of_its_changes_stores() {
    let project = Project::bare();
    project
        .sql("app.db", "CREATE TABLE notes (id INTEGER PRIMARY KEY, org INTEGER, state TEXT, body INTEGER)");
    project.put("ambit.toml", CONFIG);
    project.edit("[database]", "[database]\nchange_sets = true");
    project.edit("filter.state = 'draft'", "labels.body = { 1 = 'short', 2 = 'long' }");
    let changes = ["short", "long"]
        .map(|body| json!({ "op": "create", "entity": "notes", "values": { "body": body } }));
    let held =
        project.run(&format!("call data_change {} {WRITER} --json", json!({ "changes": changes }))).json();
    project.edit("2 = 'long'", "3 = 'long'");
    let refused =
        project.run(&format!("approvals approve {} {APPROVER} --json", text(&held["approval"]["id"])));
    assert_eq!(refused.json()["error"]["reason"], "stale_preview");
    assert_eq!(project.select::<i64>("SELECT count(*) FROM notes"), 0);
}
