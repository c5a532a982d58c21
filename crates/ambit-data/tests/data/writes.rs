use std::{thread, time::Duration};

use ambit_data::init::Choices;
use serde_json::json;

use crate::{
    engines::Db,
    support::{
        App, CONFIRM_ALL, PROJECT_ENTITIES, PROJECTS, assert_refused, create, delete, projects, update,
    },
};

#[tokio::test]
async fn a_row_is_created_changed_and_deleted_as_its_tenants() {
    let mut app = projects("", "").await;
    app.as_tenant("7");
    let made = app
        .call("data_create", create("PROJECTS", json!({ "Code": "new", "budget": 1.5, "plan": 1 })))
        .await
        .unwrap();
    let mut row =
        json!({ "id": 3, "org": 7, "code": "new", "note": null, "budget": "1.50", "plan": 1, "lead": null });
    assert_eq!(made, json!({ "row": row }));
    row["note"] = "hello".into();
    assert_eq!(
        app.call("data_update", update("projects", 3, json!({ "note": "hello" }))).await.unwrap()["row"],
        row
    );
    assert_eq!(app.call("data_delete", delete("projects", 3)).await.unwrap()["row"], row);
    assert_eq!(app.db.show("id", "projects"), "1; 2");
    assert_eq!(app.db.show("name", "sqlite_schema WHERE name LIKE 'ambit%'"), "");
}

#[tokio::test]
async fn null_clears_a_field_and_an_omitted_one_stays() {
    let app = projects("", "").await;
    app.call("data_update", update("projects", 1, json!({ "note": null }))).await.unwrap();
    assert_eq!(app.db.show("code, note", "projects WHERE id = 1"), "'ours' NULL");
}

#[tokio::test]
async fn of_two_ids_that_a_double_cannot_tell_apart_only_the_named_one_changes() {
    let app = projects(
        "INSERT INTO projects (id, org) VALUES (9007199254740992, 1), (9007199254740993, 1)",
        CONFIRM_ALL,
    )
    .await;
    for (id, note) in [(json!("9007199254740993"), "quoted"), (json!(9_007_199_254_740_993_i64), "bare")] {
        let change = json!({ "entity": "projects", "key": { "id": id }, "values": { "note": note } });
        assert_eq!(app.call("data_update", change).await.unwrap()["row"]["id"], "9007199254740993");
        assert_eq!(app.db.show("note", "projects WHERE id > 2"), format!("NULL; '{note}'"));
    }
}

#[tokio::test]
async fn a_preview_shows_old_and_new_and_touches_nothing() {
    let trigger = "CREATE TRIGGER noisy BEFORE INSERT ON projects BEGIN INSERT INTO plans VALUES (NULL); END";
    let app = projects(trigger, "").await;
    let file = std::fs::read(&app.db.file).unwrap();
    assert_eq!(
        app.preview("data_update", update("projects", 1, json!({ "note": null, "budget": "3" })))
            .await
            .unwrap(),
        json!({ "operation": "update", "entity": "projects", "key": { "id": 1 }, "before": { "note": "old", "budget": "10.00" }, "after": { "note": null, "budget": "3.00" } })
    );
    assert_eq!(
        app.preview("data_create", create("projects", json!({ "code": "x" }))).await.unwrap()["after"],
        json!({ "code": "x" })
    );
    assert_eq!(app.preview("data_delete", delete("projects", 1)).await.unwrap()["before"]["code"], "ours");
    assert!(std::fs::read(&app.db.file).unwrap() == file);
}

#[tokio::test]
async fn each_mistake_has_its_own_error_and_changes_nothing() {
    let pairs = "CREATE TABLE pairs (org INTEGER, a INTEGER, b INTEGER, v TEXT, PRIMARY KEY (org, a, b)); INSERT INTO pairs VALUES (1, 1, 1, ''), (2, 1, 1, '')";
    let mut app = projects(
        pairs,
        "[entities.pairs]\ntenant = 'org'\nfields = ['org', 'a', 'b', 'v']\nwritable = ['v']",
    )
    .await;
    let file = std::fs::read(&app.db.file).unwrap();
    let pair = |key| json!({ "entity": "pairs", "key": key, "values": { "v": "x" } });
    let project = |values| update("projects", 1, values);
    let cases = [
        (pair(json!({ "a": 1 })), "invalid_key", "`b` is missing"),
        (pair(json!({ "a": 1, "b": 1, "v": "" })), "invalid_key", "`v` is no part"),
        (pair(json!({ "a": 1, "b": null })), "invalid_arguments", "`b` must be"),
        (pair(json!({ "a": 1, "b": 1, "org": 2 })), "unknown_row", "no row"),
        (project(json!({ "org": 2 })), "field_not_writable", "`org`"),
        (project(json!({ "id": 9 })), "field_not_writable", "part of the key"),
        (update("tasks", 1, json!({ "project.note": "x" })), "field_not_writable", "`project.note`"),
        (project(json!({ "nose": "x" })), "unknown_field", "`note`"),
        (project(json!({ "note": "a", "NOTE": "b" })), "invalid_arguments", "twice"),
        (project(json!({})), "invalid_arguments", "empty"),
        (project(json!({ "budget": "much" })), "invalid_arguments", "`budget` must be a number"),
        (project(json!({ "note": 5 })), "invalid_arguments", "`note` must be a string"),
        (update("plans", 1, json!({ "id": 2 })), "entity_not_writable", "`plans`"),
        (update("projects", 2, json!({ "note": "x" })), "unknown_row", "no row"),
        (update("tasks", 2, json!({ "title": "x" })), "unknown_row", "no row"),
        (update("tasks", 1, json!({ "project": 2 })), "unknown_row", "`project`"),
        (update("tasks", 1, json!({ "follows": 2 })), "unknown_row", "`follows`"),
        (update("tasks", 1, json!({ "project": null })), "constraint_failed", "`project` must have"),
        (update("tasks", 1, json!({ "title": null })), "constraint_failed", "`title` must have"),
        (project(json!({ "plan": 9 })), "unknown_row", "`plan`"),
        (project(json!({ "budget": -1, "note": "x" })), "constraint_failed", "`budget` would break"),
    ];
    for (arguments, reason, saying) in cases {
        assert_refused(app.call("data_update", arguments).await, reason, saying);
    }
    assert_refused(
        app.preview("data_create", create("tasks", json!({ "project": 1 }))).await,
        "constraint_failed",
        "`title`",
    );
    assert_refused(
        app.preview("data_create", create("projects", json!({ "lead": 1 }))).await,
        "unknown_row",
        "`lead`",
    );
    assert_refused(
        app.preview("data_create", create("projects", json!({ "id": i64::MAX }))).await,
        "invalid_arguments",
        "use up",
    );
    assert_refused(app.call("data_delete", delete("projects", 2)).await, "unknown_row", "no row");
    assert_refused(
        app.as_tenant("").call("data_create", create("projects", json!({}))).await,
        "tenant_required",
        "",
    );
    assert_refused(
        app.as_tenant("01").call("data_create", create("projects", json!({}))).await,
        "constraint_failed",
        "own",
    );
    assert!(std::fs::read(&app.db.file).unwrap() == file);

    app.as_tenant("1").call("data_update", pair(json!({ "a": 1, "b": 1 }))).await.unwrap();
    assert_eq!(app.db.show("v", "pairs"), "'x'; ''");
}

#[tokio::test]
async fn a_conflict_aborts_whatever_the_table_says_and_reveals_nothing() {
    let trigger = "CREATE TRIGGER talks BEFORE UPDATE OF plan ON projects BEGIN SELECT RAISE(ABORT, 'private words'); END;
        CREATE TRIGGER ignores BEFORE UPDATE OF budget ON projects BEGIN SELECT RAISE(IGNORE); END";
    let app = projects(trigger, "").await;
    let cases = [
        ("data_create", create("projects", json!({ "code": "theirs" })), "`code` must be unique"),
        ("data_create", create("projects", json!({ "id": 2, "note": "x" })), "`id` must be unique"),
        (
            "data_update",
            update("projects", 1, json!({ "code": "theirs", "note": "x" })),
            "`code` must be unique",
        ),
        ("data_update", update("projects", 1, json!({ "plan": 1 })), "`plan` would break"),
        ("data_update", update("projects", 1, json!({ "budget": 1 })), "passed over"),
    ];
    for (tool, arguments, saying) in cases {
        let outcome = app.call(tool, arguments).await;
        assert!(!json!(outcome).to_string().contains("private"));
        assert_refused(outcome, "constraint_failed", saying);
    }
    assert_eq!(app.db.show("code, note", "projects"), "'ours' 'old'; 'theirs' 'private'");
}

#[tokio::test]
async fn no_default_or_trigger_gives_a_row_to_another_tenant() {
    let sql = "CREATE TABLE links (id INTEGER PRIMARY KEY, org INTEGER, note TEXT, task INTEGER DEFAULT 2 REFERENCES tasks);
        CREATE TRIGGER moves AFTER UPDATE OF note ON projects BEGIN UPDATE projects SET org = 2 WHERE id = new.id; END";
    let app =
        projects(sql, "[entities.links]\ntenant = 'org'\nfields = ['id', 'note']\nwritable = ['note']").await;
    assert_refused(app.call("data_create", create("links", json!({}))).await, "unknown_row", "not offered");
    assert_refused(
        app.call("data_update", update("projects", 1, json!({ "note": "x" }))).await,
        "constraint_failed",
        "own",
    );
    assert_eq!(app.db.show("org", "projects") + &app.db.show("id", "links"), "1; 2");
}

#[tokio::test]
async fn any_change_to_what_was_previewed_voids_the_approval() {
    let note = || update("projects", 1, json!({ "note": "new" }));
    let cases = [
        ("data_update", note(), "UPDATE projects SET budget = 11 WHERE id = 1"),
        ("data_update", note(), "UPDATE projects SET org = 2 WHERE id = 1"),
        ("data_update", note(), "DELETE FROM projects WHERE id = 1"),
        ("data_delete", delete("projects", 1), "INSERT INTO tasks VALUES (3, 1, 'later', NULL)"),
        ("data_delete", delete("projects", 1), "UPDATE tasks SET id = 3 WHERE id = 1"),
        (
            "data_create",
            create("tasks", json!({ "project": 1, "title": "x" })),
            "UPDATE projects SET org = 2",
        ),
    ];
    for (tool, arguments, meanwhile) in cases {
        let app = projects("", CONFIRM_ALL).await;
        let proposed = app.propose(tool, arguments).await.unwrap();
        app.db.run(meanwhile);
        let file = std::fs::read(&app.db.file).unwrap();
        assert_refused(app.confirm(proposed).await, "stale_preview", "nothing was written");
        assert!(std::fs::read(&app.db.file).unwrap() == file, "{meanwhile}");
    }
}

#[tokio::test]
async fn a_write_waits_for_a_writer_and_then_for_a_reader() {
    let app = projects("", "").await;
    let (writer, reader) = (app.db.connect(), app.db.connect());
    writer.execute_batch("BEGIN IMMEDIATE").unwrap();
    reader.execute_batch("BEGIN; SELECT * FROM projects").unwrap();
    let holding = thread::spawn(move || {
        for (connection, ms) in [(writer, 5200), (reader, 300)] {
            thread::sleep(Duration::from_millis(ms));
            drop(connection);
        }
    });
    app.call("data_update", update("projects", 1, json!({ "note": "patient" }))).await.unwrap();
    holding.join().unwrap();
    assert_eq!(app.db.show("note", "projects WHERE id = 1"), "'patient'");
}

#[tokio::test]
async fn an_approved_write_that_fails_for_the_moment_does_not_invite_a_second_approval() {
    let app = projects("", CONFIRM_ALL).await;
    let proposed = app.propose("data_update", update("projects", 1, json!({ "note": "new" }))).await.unwrap();
    std::fs::remove_file(&app.db.file).unwrap();
    assert_refused(app.confirm(proposed).await, "approval_spent", "(database_missing)");
}

#[tokio::test]
async fn receipts_hold_no_data_and_old_ones_go() {
    let app = App::new(PROJECTS, &format!("receipts = true\n{PROJECT_ENTITIES}")).await;
    for note in ["confidential", "confidential too"] {
        app.db.connect().execute_batch("UPDATE ambit_receipts SET written_ms = 0").unwrap_or_default();
        app.call("data_update", update("projects", 1, json!({ "note": note }))).await.unwrap();
        assert_eq!(app.db.show("written_ms > 0, instr(outcome,x'636f6e666964')", "ambit_receipts"), "1 0");
    }
    assert!(
        !app.db
            .proposal(&Choices::default())
            .await
            .unwrap()
            .to_toml("sqlite:x")
            .contains("entities.ambit_receipts")
    );
}

#[tokio::test]
async fn what_cannot_be_written_safely_is_a_mistake_in_the_contract() {
    let sql = "CREATE TABLE t (id INTEGER PRIMARY KEY, org INTEGER, v TEXT, twice TEXT AS (v || v));
        CREATE TABLE loose (org INTEGER, v TEXT); CREATE VIEW seen AS SELECT * FROM t";
    let cases = [
        ("table = 't'\ntenant = 'org'\nfields = ['id', 'org']\nwritable = ['org']", "holds the tenant"),
        ("table = 't'\ntenant = 'org'\nfields = ['id', 'twice']\nwritable = ['twice']", "worked out"),
        ("table = 't'\ntenant = 'org'\nfields = ['id']\nwritable = ['v']", "not among the fields"),
        ("table = 't'\ntenant = 'org'\nfields = ['v']\nwritable = ['v']", "list `id`"),
        ("table = 't'\nshared = true\nfields = ['id', 'v']\nwritable = ['v']", "none may write it"),
        ("table = 'loose'\ntenant = 'org'\nfields = ['v']\nwritable = ['v']", "has none"),
        ("table = 'seen'\ntenant = 'org'\nfields = ['id', 'v']\nkey = ['id']\nwritable = ['v']", "a view"),
    ];
    for (entity, saying) in cases {
        let app = App::unchecked(
            sql,
            &format!("[entities.t]\ntenant = 'org'\nfields = ['id']\n[entities.e]\n{entity}"),
        )
        .await;
        assert!(
            app.problems.iter().any(|problem| problem.is_error() && problem.message.contains(saying)),
            "{:?}",
            app.problems
        );
    }
    let db = Db::new(&format!("{sql}; CREATE TABLE open (id INTEGER PRIMARY KEY)"));
    let choices = |table: &str| Choices {
        tenant: Some("org".into()),
        shared: vec!["open".into()],
        writable: vec![table.into()],
        ..Choices::default()
    };
    assert!(db.proposal(&choices("T")).await.unwrap().to_toml("sqlite:x").contains("writable = [\"v\"]"));
    for (table, saying) in [("open", "shared"), ("loose", "has none"), ("seen", "view"), ("tt", "no table")] {
        assert!(db.proposal(&choices(table)).await.err().unwrap().to_string().contains(saying));
    }
}
