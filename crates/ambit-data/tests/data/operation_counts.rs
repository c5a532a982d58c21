//! The preview of a named operation says how many rows it would change.

use serde_json::json;

use crate::{
    engines::{DatabaseKind, Db, on_every_engine},
    support::{App, assert_refused},
};

on_every_engine!(the_count_is_what_the_statement_changes, more_rows_than_were_approved_are_not_changed);

const TABLES: &str = "
    CREATE TABLE tasks (id INTEGER PRIMARY KEY, org INTEGER, state TEXT); CREATE TABLE tags (task_id INTEGER, name TEXT);
    INSERT INTO tasks VALUES (1, 1, 'open'), (2, 1, 'open'), (3, 1, 'done'), (4, 2, 'open');
    INSERT INTO tags VALUES (1, 'a'), (1, 'b'), (4, 'a'); CREATE VIEW listed AS SELECT * FROM tasks";

async fn with_operations(kind: DatabaseKind, statements: &[&str]) -> App {
    let operation = |(number, sql): (usize, &&str)| {
        let state = if sql.contains("{state}") { "parameters.state.type = 'text'" } else { "" };
        format!(
            "[operations.'tasks.op{number}']\ndescription = 'It.'\nrisk = 'R4'\nsql = '''{sql}\n'''\n{state}\n"
        )
    };
    App::on(Db::of(kind, TABLES), &String::from_iter(statements.iter().enumerate().map(operation)))
        .await
        .checked()
}

async fn the_count_is_what_the_statement_changes(kind: DatabaseKind) {
    let mut cases = vec![
        ("UPDATE tasks SET state = 'where' WHERE org = {caller.tenant} -- from", Some(3)),
        (
            "update tasks as t set state = (SELECT name FROM tags WHERE task_id = 4) where t.org = {caller.tenant} AND lower(state) = 'open'",
            Some(0),
        ),
        ("UPDATE tasks SET state = {state} FROM tags WHERE task_id = id AND org = {caller.tenant}", Some(1)),
        (
            "UPDATE tasks SET state = CASE WHEN state IS DISTINCT FROM {state} THEN 'x' END WHERE org = {caller.tenant}",
            Some(3),
        ),
        (
            "INSERT INTO tags (task_id, name) SELECT id, {state} FROM tasks WHERE org = {caller.tenant}",
            Some(3),
        ),
        ("INSERT INTO tasks VALUES (7, {caller.tenant}, 'a'), (8, 1, 'b')", Some(2)),
        ("INSERT INTO tasks VALUES (7, {caller.tenant}, 'a') ON CONFLICT DO NOTHING", None),
        ("UPDATE tasks SET state = replace(state, 'z', 'y') WHERE org = {caller.tenant}", Some(5)),
        (
            "UPDATE tasks SET state = state WHERE org = {caller.tenant} AND id IN (SELECT id FROM Listed)",
            None,
        ),
        ("DELETE FROM tags WHERE task_id IN (SELECT id FROM tasks WHERE org = {caller.tenant})", Some(5)),
    ];
    if kind.is_mysql() {
        cases[2] =
            ("UPDATE tasks JOIN tags ON task_id = id SET state = {state} WHERE org = {caller.tenant}", None);
        cases[3].0 = "UPDATE tasks SET state = IF(state <=> {state}, NULL, 'x') WHERE org = {caller.tenant}";
        cases[5].1.take_if(|_| kind == DatabaseKind::MYSQL);
        cases[6].0 = "INSERT INTO tasks VALUES (7, {caller.tenant}, 'a') ON DUPLICATE KEY UPDATE id = id";
        cases[8].0 = "UPDATE tags SET name = name WHERE task_id IN (SELECT id FROM listed WHERE org = {caller.tenant})";
        cases.extend([
            ("UPDATE tasks SET state = '' WHERE org = {caller.tenant} LIMIT 1", None),
            ("UPDATE tasks SET state = '' WHERE org = {caller.tenant} /*! AND id = 1 */", None),
            ("UPDATE tasks SET state = '' WHERE org = {caller.tenant} AND GET_LOCK('a', 0)", None),
            ("DELETE FROM tasks USING tasks, tags WHERE task_id = id AND org = {caller.tenant}", None),
        ]);
    }
    if matches!(kind, DatabaseKind::Postgres) {
        cases.extend([
            ("UPDATE tasks SET state = $m$ returning $m$ WHERE org = {caller.tenant}", None),
            ("UPDATE tasks SET state = '' /* /* */ returning */ WHERE org = {caller.tenant}", None),
            ("UPDATE tasks SET state = '' WHERE org = {caller.tenant} AND pg_catalog.lower(state) = ''", None),
            ("INSERT INTO tags (SELECT id, '' FROM tasks WHERE org = {caller.tenant}) UNION ALL SELECT 1, ''", None),
        ]);
        cases.push(("DELETE FROM tasks USING tags WHERE task_id <> id AND org = {caller.tenant}", Some(5)));
        cases.push(("DELETE FROM tasks WHERE org = {caller.tenant} AND pg_try_advisory_lock(id)", None));
    }
    let app = with_operations(kind, &Vec::from_iter(cases.iter().map(|(sql, _)| *sql))).await;
    for (number, (sql, expected)) in cases.into_iter().enumerate() {
        let arguments = if sql.contains("{state}") { json!({ "state": "new" }) } else { json!({}) };
        let proposed = app.propose(&format!("tasks_op{number}"), arguments).await.unwrap();
        assert_eq!(json!(proposed.approval.as_ref().unwrap().preview)["rows"].as_u64(), expected, "{sql}");
        let changed = app.confirm(proposed).await.unwrap()["changed"].as_u64();
        assert!(expected.is_none() || changed == expected, "{sql}");
    }
}

async fn more_rows_than_were_approved_are_not_changed(kind: DatabaseKind) {
    let close = "UPDATE tasks SET state = 'done' WHERE org = {caller.tenant} AND state = 'open'";
    let returning = if kind.is_mysql() { "" } else { "RETURNING id" };
    let app = with_operations(kind, &[&format!("{close} {returning}")]).await;
    let for_two = app.propose("tasks_op0", json!({})).await.unwrap();
    app.db.run("INSERT INTO tasks VALUES (5, 1, 'open')");
    let for_three = app.propose("tasks_op0", json!({})).await.unwrap();
    assert_refused(app.confirm(for_two).await, "stale_preview", "more rows");
    app.db.run("DELETE FROM tasks WHERE id < 3");
    let (key, expected) =
        if kind.is_mysql() { ("changed", json!(1)) } else { ("rows", json!([{ "id": 5 }])) };
    assert_eq!(app.confirm(for_three).await.unwrap()[key], expected);
}
