//! Changes that each name one row share statements, and still act as if each were made by itself.

use serde_json::{Value, json};

use super::{billing, billing_with, close, closed, is, set};
use crate::{
    engines::{DatabaseKind, on_every_engine},
    support::assert_refused,
};

on_every_engine!(
    they_are_written_and_undone,
    a_key_that_names_no_row_of_the_tenant_names_its_change,
    a_row_that_the_database_refuses_names_its_change,
    the_last_change_of_a_row_counts,
    a_rule_judges_each_of_them,
    a_table_needs_no_primary_key,
    a_key_names_only_the_row_that_spells_it_so,
);

fn updates(entity: &str, keys: Value, values: &Value) -> Vec<Value> {
    let update = |id| json!({ "op": "update", "entity": entity, "key": { "id": id }, "values": values });
    keys.as_array().unwrap().iter().map(update).collect()
}

fn close_each(ids: Value) -> Value {
    set(updates("tickets", ids, &json!({ "status": "closed" })).into())
}

async fn they_are_written_and_undone(kind: DatabaseKind) {
    let app = billing_with(kind, "UPDATE tickets SET lock_version = 7 WHERE id = 2;", "", "").await;
    let reply = app.propose("data_change", close_each(json!([4, 1, 2]))).await.unwrap();
    assert_eq!(
        app.sql_rows("SELECT id, status, lock_version FROM tickets ORDER BY id").await,
        json!([[1, "closed", 1], [2, "closed", 8], [3, "open", 0], [4, "closed", 1]])
    );
    app.db.run("UPDATE tickets SET owner = 'cy' WHERE id = 1");
    assert_refused(app.undo(&reply.run_id).await, "stale_preview", "In change 2: The row has changed");
    app.db.run("UPDATE tickets SET owner = 'ann' WHERE id = 1");
    app.undo(&reply.run_id).await.unwrap();
    assert_eq!(closed(&app).await, json!([]));
}

async fn a_key_that_names_no_row_of_the_tenant_names_its_change(kind: DatabaseKind) {
    let app = billing(kind, "").await;
    for other in [9, 77, i64::MAX] {
        let outcome = app.call("data_change", close_each(json!([1, other.to_string(), 3]))).await;
        assert_refused(outcome, "unknown_row", "In change 2");
    }
    assert_eq!(closed(&app).await, json!([]));
}

async fn a_row_that_the_database_refuses_names_its_change(kind: DatabaseKind) {
    let table =
        "CREATE TABLE seats (id SERIAL_KEY, org INTEGER, taken INTEGER, most INTEGER, CHECK (taken <= most));
        INSERT INTO seats VALUES (1, 1, 0, 9), (2, 1, 0, 9), (3, 1, 0, 1), (4, 1, 0, 9);";
    let entity = "[entities.seats]\ntenant = 'org'\nfields = ['id', 'taken']\nwritable = ['taken']";
    let app = billing_with(kind, table, "", entity).await;
    let changes = updates("seats", json!([1, 2, 3, 4]), &json!({ "taken": 2 }));
    assert_refused(app.call("data_change", set(changes.into())).await, "constraint_failed", "In change 3");
    assert_eq!(app.sql_rows("SELECT sum(taken) FROM seats").await, json!([[0]]));
}

async fn the_last_change_of_a_row_counts(kind: DatabaseKind) {
    let app = billing(kind, "").await;
    let [closing, opening] = ["closed", "open"].map(|status| json!({ "status": status }));
    let changes = [(json!([1, 2, 3]), &closing), (json!([1, 2]), &opening), (json!([2, 2]), &closing)];
    let changes = changes.into_iter().flat_map(|(ids, values)| updates("tickets", ids, values));
    assert_eq!(app.call("data_change", set(changes.collect())).await.unwrap()["rows"], 3);
    assert_eq!(closed(&app).await, json!([2, 3]));
    assert_eq!(app.column("lock_version", json!({ "entity": "tickets" })).await, json!([2, 4, 1, 0]));
}

async fn a_rule_judges_each_of_them(kind: DatabaseKind) {
    for arguments in ["args", ".args"] {
        let rules = format!(
            "[[rules]]\neffect = 'allow'\nrisk = ['R1', 'R3']
            [[rules]]\neffect = 'deny'\ntools = ['data_update']\nwhen = '{arguments}.key.id == 3'"
        );
        let app = billing(kind, &rules).await;
        assert_eq!(app.refusal("data_change", close_each(json!([1, 2, 3]))).await, "policy_denied");
        app.call("data_change", close_each(json!([1, 2]))).await.unwrap();
        assert_eq!(closed(&app).await, json!([1, 2]));
    }
}

async fn a_table_needs_no_primary_key(kind: DatabaseKind) {
    let table = "CREATE TABLE seats (id INTEGER NOT NULL UNIQUE, org INTEGER, taken INTEGER);
        INSERT INTO seats VALUES (1, 1, 0), (2, 1, 0), (3, 1, 0);";
    let entity =
        "[entities.seats]\ntenant = 'org'\nkey = ['id']\nfields = ['id', 'taken']\nwritable = ['taken']";
    let app = billing_with(kind, table, "", entity).await;
    let taken = async || app.sql_rows("SELECT sum(taken) FROM seats").await;
    let by_key = updates("seats", json!([1, 2]), &json!({ "taken": 1 }));
    let matching =
        json!({ "op": "update", "entity": "seats", "where": is("taken", 0), "values": { "taken": 1 } });
    for (changes, total) in [(by_key, 2), (vec![matching], 3)] {
        let reply = app.propose("data_change", set(changes.into())).await.unwrap();
        assert_eq!(taken().await, json!([[total]]));
        app.undo(&reply.run_id).await.unwrap();
        assert_eq!(taken().await, json!([[0]]));
    }
    let twice = [1, 2].map(|taken| updates("seats", json!([1]), &json!({ "taken": taken })));
    let outcome = app.call("data_change", set(twice.concat().into())).await;
    match kind {
        DatabaseKind::Postgres => assert_refused(outcome, "changes_conflict", "in one change"),
        _ => assert_eq!((&outcome.unwrap()["rows"], taken().await), (&json!(1), json!([[2]]))),
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_trigger_sees_them_in_their_order() {
    let log = "CREATE TABLE log (ticket INTEGER);
        CREATE TRIGGER logs AFTER UPDATE ON tickets BEGIN INSERT INTO log VALUES (NEW.id); END;";
    let app =
        billing_with(DatabaseKind::Sqlite, &format!("UPDATE tickets SET lock_version = -id; {log}"), "", "")
            .await;
    app.call("data_change", close_each(json!([3, 1, 2]))).await.unwrap();
    app.call("data_change", set(json!([close(is("topic", "billing"))]))).await.unwrap();
    let order: String =
        app.db.connect().query_row("SELECT group_concat(ticket) FROM log", [], |row| row.get(0)).unwrap();
    assert_eq!(order, "3,1,2,1,2,3");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL, which scripts/test installs"]
async fn a_trigger_on_a_partition_sees_them_one_by_one() {
    let table = "CREATE TABLE cards (id int PRIMARY KEY, org int, main int) PARTITION BY RANGE (id);
        CREATE TABLE all_cards PARTITION OF cards DEFAULT;
        INSERT INTO cards VALUES (1, 1, 0), (2, 1, 0);
        CREATE FUNCTION one_main() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            UPDATE cards SET main = 0 WHERE main = 1 AND id <> NEW.id; RETURN NULL;
        END $$;
        CREATE TRIGGER t AFTER UPDATE ON all_cards FOR EACH ROW WHEN (NEW.main = 1) EXECUTE FUNCTION one_main();";
    let entity = "[entities.cards]\ntenant = 'org'\nfields = ['id', 'main']\nwritable = ['main']";
    let app = billing_with(DatabaseKind::Postgres, table, "", entity).await;
    app.call("data_change", set(updates("cards", json!([1, 2]), &json!({ "main": 1 })).into()))
        .await
        .unwrap();
    assert_eq!(app.column("main", json!({ "entity": "cards" })).await, json!([0, 1]));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL, which scripts/test installs"]
async fn a_row_without_a_primary_key_that_a_trigger_moves_is_not_called_deleted() {
    let table = "CREATE TABLE pins (id int UNIQUE NOT NULL, org int, place int); INSERT INTO pins VALUES (1, 1, 1), (2, 1, 2);
        CREATE FUNCTION close_gap() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            UPDATE pins SET place = place - 1 WHERE place > OLD.place; RETURN NULL;
        END $$;
        CREATE TRIGGER t AFTER DELETE ON pins FOR EACH ROW EXECUTE FUNCTION close_gap();";
    let entity = "[entities.pins]\ntenant = 'org'\nkey = ['id']\nfields = ['id']\noperations = ['delete']";
    let app = billing_with(DatabaseKind::Postgres, table, "", entity).await;
    let deletes = |ids: [i64; 2]| {
        set(ids.map(|id| json!({ "op": "delete", "entity": "pins", "key": { "id": id } })).into())
    };
    assert_refused(app.call("data_change", deletes([1, 2])).await, "changes_conflict", "In change 2");
    app.call("data_change", deletes([2, 1])).await.unwrap();
    assert_eq!(app.db.psql("SELECT count(*) FROM pins"), "0");
}

async fn a_key_names_only_the_row_that_spells_it_so(kind: DatabaseKind) {
    const UUID: &str = "0a0b0c0d-0000-4000-8000-00000000000a";
    let (extension, without_case, refusal) = match kind {
        DatabaseKind::Sqlite => ("", "TEXT COLLATE NOCASE", "invalid_key"),
        DatabaseKind::Postgres => ("CREATE EXTENSION citext;", "citext", "invalid_key"),
        DatabaseKind::MySql(_) => ("", "varchar(20)", "unknown_row"),
    };
    let undashed = UUID.replace('-', "");
    let tables = format!(
        "{extension}CREATE TABLE tags (id {without_case} PRIMARY KEY, org INTEGER, uses INTEGER);
        CREATE TABLE files (id char(32) PRIMARY KEY, org INTEGER, uses INTEGER);
        INSERT INTO tags VALUES ('red', 1, 0), ('Blue', 1, 0), ('locked', 1, 0);
        INSERT INTO files VALUES ('{undashed}', 1, 0), ('short', 1, 0);"
    );
    let entity =
        |name| format!("[entities.{name}]\ntenant = 'org'\nfields = ['id', 'uses']\nwritable = ['uses']\n");
    let config = format!(
        "{}{}[[rules]]\neffect = 'allow'\nrisk = ['R1', 'R3']
        [[rules]]\neffect = 'deny'\ntools = ['data_update']\nwhen = \"args.key.id in ['locked', '{undashed}']\"",
        entity("tags"),
        entity("files")
    );
    let app = billing_with(kind, &tables, "", &config).await;
    let used = json!({ "uses": 1 });
    let using = |entity, ids| set(updates(entity, ids, &used).into());
    assert_eq!(app.refusal("data_change", using("tags", json!(["red", "LOCKED"]))).await, refusal);
    let single = json!({ "entity": "tags", "key": { "id": "Locked" }, "values": used });
    assert_eq!(app.refusal("data_update", single).await, refusal);
    assert_eq!(app.refusal("data_change", using("files", json!([UUID]))).await, "policy_denied");
    app.call("data_change", using("files", json!(["short"]))).await.unwrap();
    app.call("data_change", using("tags", json!(["red", "Blue"]))).await.unwrap();
    assert_eq!(app.sql_rows("SELECT id FROM tags WHERE uses = 0").await, json!([["locked"]]));
}
