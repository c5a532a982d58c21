//! A write never joins a tenant's rows to those of another, or of nobody.

use serde_json::json;

use crate::{
    engines::{DatabaseKind, Db, on_every_engine},
    support::{App, assert_refused, create, delete, update},
};

on_every_engine!(a_create_takes_over_no_ownerless_row, a_delete_leaves_no_row_without_an_owner);

async fn messages(columns: &str, contract: &str) -> App {
    let sql = format!(
        "CREATE TABLE inboxes (id INTEGER PRIMARY KEY, org INTEGER); INSERT INTO inboxes VALUES (1, 1), (2, 2);
        CREATE TABLE messages (id INTEGER PRIMARY KEY, org INTEGER, body TEXT, {columns});
        INSERT INTO messages (id, org) VALUES (1, 1)"
    );
    let name = columns.split(' ').next().unwrap();
    let contract = format!(
        "[entities.inboxes]\ntenant = 'org'\nfields = ['id']
        [entities.messages]\ntenant = 'org'\nfields = ['id', 'body', '{name}']\nwritable = ['body', '{name}']\n{contract}"
    );
    App::new(&sql, &contract).await
}

#[tokio::test]
async fn a_column_that_looks_like_a_reference_is_not_writable_until_it_is_declared() {
    let references = [
        "inbox_id INTEGER",
        "inboxId TEXT",
        "INBOXID INTEGER",
        "inbox INTEGER",
        "thread_uuid TEXT",
        "created_by INTEGER",
        "label_ids TEXT",
        "id_inbox INTEGER",
        "fk_thread INTEGER",
        "target_inbox INTEGER",
        "inbox_slug TEXT",
        "parentid INTEGER",
        "customerid TEXT",
        "subject_type TEXT, subject_id INTEGER",
    ];
    for column in references {
        let name = column.split(' ').next().unwrap();
        let pointing = update(
            "messages",
            1,
            json!({ name: if column.contains("TEXT") { json!("2") } else { json!(2) } }),
        );
        let app = messages(column, "").await;
        assert!(
            app.problems.iter().any(|problem| problem.message.contains("looks like a reference")),
            "{column}"
        );
        app.call("data_update", pointing.clone()).await.unwrap_err();
        assert_eq!(app.db.show(name, "messages"), "NULL");
        messages(column, &format!("not_references = ['{name}']"))
            .await
            .call("data_update", pointing)
            .await
            .unwrap();
    }
    for name in ["paid", "valid", "grid", "ship_to", "author", "inbox_note", "message_number"] {
        let app = messages(&format!("{name} TEXT"), "").await;
        app.call("data_update", update("messages", 1, json!({ name: "x" }))).await.unwrap();
    }
}

#[tokio::test]
async fn a_declared_relation_leads_only_to_the_tenants_own_rows() {
    let app =
        messages("inbox_id INTEGER", "relations.inbox = { to = 'inboxes', on = { inbox_id = 'id' } }").await;
    let point_at = |inbox| app.call("data_update", update("messages", 1, json!({ "inbox_id": inbox })));
    assert_refused(point_at(2).await, "unknown_row", "`inbox_id`");
    point_at(1).await.unwrap();
}

fn projects_and_tasks(tasks_tenant: &str) -> String {
    format!(
        "[entities.projects]\ntenant = 'org'\nfields = ['id', 'name']\nwritable = ['name']
        [entities.tasks]\ntenant = {tasks_tenant}\nfields = ['id', 'title']
        relations.project = {{ to = 'projects', on = {{ project_id = 'id' }} }}"
    )
}

async fn a_create_takes_over_no_ownerless_row(kind: DatabaseKind) {
    let first_task = "INSERT INTO tasks VALUES (NEW.id, NEW.id, 'start'); INSERT INTO steps (task_id, title) VALUES (NEW.id, 'begin');";
    let key = if kind == DatabaseKind::Sqlite { "integer" } else { "serial" };
    let trigger = kind.after_insert("projects", first_task);
    let sql = format!(
        "CREATE TABLE projects (id {key} PRIMARY KEY, org integer, name text);
        CREATE TABLE tasks (id integer PRIMARY KEY, project_id integer, title text);
        CREATE TABLE steps (id {key} PRIMARY KEY, task_id integer, title text); {trigger}"
    );
    let contract = projects_and_tasks("{ via = 'project' }")
        + "\n[entities.steps]\ntenant = { via = 'task' }\nfields = ['title']\nrelations.task = { to = 'tasks', on = { task_id = 'id' } }";
    let ownerless = [
        "INSERT INTO tasks SELECT 100 + n, n, 'ownerless'",
        "INSERT INTO steps (task_id, title) SELECT n, 'ownerless'",
    ];
    for orphans in ownerless {
        let app = App::on(Db::of(kind, &sql), &contract).await.checked();
        let new = || app.call("data_create", create("projects", json!({ "name": "new" })));
        new().await.unwrap();
        app.db.run(&format!(
            "{orphans} FROM (SELECT id + k AS n FROM projects, (SELECT 1 AS k UNION SELECT 2 UNION SELECT 3 UNION SELECT 4) AS next) AS later"
        ));
        assert_refused(new().await, "cascade_refused", "no owner");
        for (entity, title) in [("tasks", "start"), ("steps", "begin")] {
            assert_eq!(app.column("title", json!({ "entity": entity })).await, json!([title]));
        }
    }
}

async fn a_delete_leaves_no_row_without_an_owner(kind: DatabaseKind) {
    let sql = "CREATE TABLE projects (id integer PRIMARY KEY, org integer, name text); INSERT INTO projects VALUES (1, 1, 'a');
        CREATE TABLE tasks (id integer PRIMARY KEY, org integer, project_id integer REFERENCES projects ON DELETE SET NULL, title text);
        INSERT INTO tasks VALUES (1, 1, 1, 'kept')";
    let through = App::on(Db::of(kind, sql), &projects_and_tasks("{ via = 'project' }")).await.checked();
    assert_refused(
        through.preview("data_delete", delete("projects", 1)).await,
        "cascade_refused",
        "no tenant",
    );

    let by_column = App::on(Db::of(kind, sql), &projects_and_tasks("'org'")).await.checked();
    by_column.call("data_delete", delete("projects", 1)).await.unwrap();
    assert_eq!(by_column.column("title", json!({ "entity": "tasks" })).await, json!(["kept"]));
}
