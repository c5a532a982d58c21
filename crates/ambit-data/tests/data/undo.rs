use serde_json::json;

use crate::support::{App, assert_refused, create, delete, projects, update};

#[tokio::test]
async fn an_undo_restores_the_very_bytes_and_happens_once() {
    let app = projects(
        "UPDATE projects SET note = CAST(x'ff00fe' AS TEXT), budget = 9e999, code = x'01' WHERE id = 1",
        "",
    )
    .await;
    let stored = || app.db.show("hex(note), typeof(note), budget, code, lead", "projects WHERE id = 1");
    let (before, values) = (stored(), json!({ "note": "new", "budget": 1, "code": "new", "lead": null }));
    let write = app.propose("data_update", update("projects", 1, values.clone())).await.unwrap().run_id;
    let undo = app.undo(&write).await.unwrap().run_id;
    assert_eq!(stored(), before);

    app.call("data_update", update("projects", 1, values)).await.unwrap();
    assert_eq!(app.undo(&write).await.unwrap().run_id, undo);
    assert_eq!(app.db.show("note", "projects WHERE id = 1"), "'new'");
    assert_refused(app.undo(&undo).await, "not_undoable", "`data_update`");
}

#[tokio::test]
async fn an_undo_refuses_once_the_row_has_changed_and_works_once_it_is_back() {
    let cases = [
        (
            "UPDATE projects SET note = 'x' WHERE id = 3",
            "UPDATE projects SET note = NULL WHERE id = 3",
            "has changed",
        ),
        ("UPDATE projects SET org = 2 WHERE id = 3", "UPDATE projects SET org = 1 WHERE id = 3", "has gone"),
        ("INSERT INTO tasks VALUES (3, 3, 'x', NULL)", "DELETE FROM tasks WHERE id = 3", "refer to"),
    ];
    for (change, back, saying) in cases {
        let app = projects("", "").await;
        let write =
            app.propose("data_create", create("projects", json!({ "code": "new" }))).await.unwrap().run_id;
        app.db.run(change);
        assert_refused(app.undo(&write).await, "stale_preview", saying);
        app.db.run(back);
        app.undo(&write).await.unwrap();
        assert_eq!(app.db.show("id", "projects"), "1; 2");
    }
}

#[tokio::test]
async fn a_column_that_a_trigger_maintains_stops_no_undo_and_a_soft_delete_comes_back() {
    let sql = "CREATE TABLE t (id INTEGER PRIMARY KEY, org INTEGER, gone BOOLEAN DEFAULT 0, version INTEGER DEFAULT 0);
        CREATE TRIGGER counts AFTER UPDATE OF gone ON t BEGIN UPDATE t SET version = version + 1 WHERE id = new.id; END";
    let app = App::new(
        sql,
        "[entities.t]\ntenant = 'org'\nfields = ['id', 'gone']\nwritable = ['gone']\nfilter.gone = false",
    )
    .await;
    let made = app.propose("data_create", create("t", json!({}))).await.unwrap().run_id;
    let hidden = app.propose("data_update", update("t", 1, json!({ "gone": true }))).await.unwrap().run_id;
    assert_refused(
        app.call("data_update", update("t", 1, json!({ "gone": false }))).await,
        "unknown_row",
        "",
    );
    app.undo(&hidden).await.unwrap();
    assert_eq!(app.db.show("gone, version", "t"), "0 2");
    app.undo(&made).await.unwrap();
    assert_eq!(app.db.show("id", "t"), "");
}

#[tokio::test]
async fn a_column_that_only_sounds_like_bookkeeping_stops_an_undo() {
    let sets = |column| format!("UPDATE projects SET {column} = 1 WHERE id = new.id");
    let cases = [
        ("conversion_rate", sets("conversion_rate")),
        ("app_version", sets("app_version")),
        ("modified_price", sets("modified_price")),
        ("version", "SELECT 1 WHERE new.version = 7".into()),
    ];
    for (column, body) in cases {
        let sql = format!(
            "ALTER TABLE projects ADD {column}; CREATE TRIGGER other AFTER UPDATE OF code ON projects BEGIN {body}; END;"
        );
        let app = projects(&sql, "").await;
        let write = app.propose("data_create", create("projects", json!({}))).await.unwrap().run_id;
        app.db.run(&format!("UPDATE projects SET {column} = 2 WHERE id = 3"));
        assert_refused(app.undo(&write).await, "stale_preview", "has changed");
    }
}

#[tokio::test]
async fn a_delete_cannot_be_undone() {
    let app = projects("", "").await;
    let proposed = app.propose("data_delete", delete("tasks", 1)).await.unwrap();
    let run = proposed.run_id.clone();
    assert_refused(app.undo(&run).await, "run_not_ended", "");
    app.confirm(proposed).await.unwrap();
    assert_refused(app.undo(&run).await, "not_undoable", "`data_delete`");
}

#[tokio::test]
async fn what_a_trigger_made_goes_with_a_new_row_but_no_later_work_does() {
    let triggers = "CREATE TRIGGER starter AFTER INSERT ON projects BEGIN INSERT INTO tasks (project, title) VALUES (new.id, 'start'); END;
        CREATE TRIGGER purges AFTER UPDATE OF code ON projects BEGIN UPDATE projects SET note = NULL WHERE id = new.id; END";
    let app = projects(triggers, "").await;
    let write = app.propose("data_create", create("projects", json!({}))).await.unwrap().run_id;
    app.db.run("UPDATE projects SET note = 'work' WHERE id = 3");
    assert_refused(app.undo(&write).await, "stale_preview", "has changed");
    app.db.run("UPDATE projects SET note = NULL WHERE id = 3");
    app.undo(&write).await.unwrap();
    assert_eq!(app.db.show("id", "tasks"), "1; 2");
}
