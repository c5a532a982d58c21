//! Changes that depend on earlier ones in their set.

use serde_json::{Value, json};

use super::{bill_and_close, billing, billing_with, close, is, lines, set};
use crate::{
    engines::{DatabaseKind, on_every_engine},
    support::assert_refused,
};

on_every_engine!(
    a_parent_can_be_deleted_after_its_rows_are_deleted_or_moved,
    lines_can_be_replaced,
    a_row_can_be_updated_twice_and_is_undone_to_its_first_state,
    a_swap_of_unique_values_is_undone_step_by_step,
    soft_deletes_find_their_rows_as_they_were_at_the_start,
    changes_that_contradict_each_other_are_refused,
    a_new_row_can_be_referred_to_by_the_key_that_it_is_given,
    what_triggers_do_to_earlier_rows_does_not_stop_the_undo,
);

fn delete(entity: &str, conditions: Value) -> Value {
    json!({ "op": "delete", "entity": entity, "where": conditions })
}

async fn a_parent_can_be_deleted_after_its_rows_are_deleted_or_moved(kind: DatabaseKind) {
    let app = billing(kind, "").await;
    let invoice = delete("invoices", is("id", 1));
    let too_early = set(json!([invoice, delete("lines", is("invoice_id", 1))]));
    assert_refused(
        app.preview("data_change", too_early).await,
        "constraint_failed",
        "In change 1: `id` is still referred to",
    );
    let changes = json!([
        { "op": "create", "entity": "invoices", "values": { "number": "A-2" }, "as": "new" },
        { "op": "update", "entity": "lines", "key": { "id": 1 }, "refs": { "invoice_id": "new.id" } },
        delete("lines", is("price", 6)),
        invoice,
    ]);
    app.call("data_change", set(changes)).await.unwrap();
    assert_eq!(lines(&app).await, json!([["A-2", 5]]));
}

/// SQLite gives the new line the id of a deleted one.
async fn lines_can_be_replaced(kind: DatabaseKind) {
    let app = billing_with(kind, "DELETE FROM lines WHERE id = 9;", "", "").await;
    let new = json!({ "op": "create", "entity": "lines", "values": { "invoice_id": 1, "price": 11 } });
    app.call("data_change", set(json!([delete("lines", is("invoice.number", "A-1")), new]))).await.unwrap();
    assert_eq!(lines(&app).await, json!([["A-1", 11]]));
}

async fn a_row_can_be_updated_twice_and_is_undone_to_its_first_state(kind: DatabaseKind) {
    let app = billing(kind, "").await;
    let topic = |from, to| json!({ "op": "update", "entity": "tickets", "where": is("topic", from), "values": { "topic": to } });
    let between =
        json!({ "op": "update", "entity": "customers", "key": { "id": 1 }, "values": { "credit": 0 } });
    let topics = async || app.column("topic", json!({ "entity": "tickets" })).await;
    for changes in [
        json!([topic("login", "a"), topic("login", "b")]),
        json!([topic("login", "a"), between, topic("login", "b")]),
    ] {
        let preview = app.preview("data_change", set(changes.clone())).await.unwrap();
        assert_eq!(preview["changes"].as_array().unwrap().last().unwrap()["before"], json!({ "topic": "a" }));
        let reply = app.propose("data_change", set(changes)).await.unwrap();
        assert_eq!(topics().await[3], "b");
        app.undo(&reply.run_id).await.unwrap();
        assert_eq!(topics().await[3], "login");
    }
}

async fn a_swap_of_unique_values_is_undone_step_by_step(kind: DatabaseKind) {
    let app =
        billing_with(kind, "INSERT INTO invoices (id, org, number) VALUES (2, 1, 'A-2');", "", "").await;
    let numbers = async || app.column("number", json!({ "entity": "invoices" })).await;
    let renumber = |(id, number)| json!({ "op": "update", "entity": "invoices", "key": { "id": id }, "values": { "number": number } });
    let swap = [(1, "aside"), (2, "A-1"), (1, "A-2")].map(renumber);
    let reply = app.propose("data_change", set(swap.into())).await.unwrap();
    assert_eq!(numbers().await, json!(["A-2", "A-1"]));
    app.undo(&reply.run_id).await.unwrap();
    assert_eq!(numbers().await, json!(["A-1", "A-2"]));
}

async fn soft_deletes_find_their_rows_as_they_were_at_the_start(kind: DatabaseKind) {
    let tables = "CREATE TABLE projects (id SERIAL_KEY, org INTEGER, removed BOOLEAN NOT NULL);
        CREATE TABLE tasks (id SERIAL_KEY, project_id INTEGER REFERENCES projects, removed BOOLEAN NOT NULL);
        INSERT INTO projects VALUES (1, 1, false); INSERT INTO tasks VALUES (1, 1, false);";
    let soft = "soft_delete = 'removed'\nfilter.removed = { not_in = [true] }";
    let entities = format!(
        "[entities.projects]\ntenant = 'org'\nfields = ['id']\noperations = ['delete']\n{soft}
        [entities.tasks]\ntenant = {{ via = 'project' }}\nfields = ['id', 'project_id']\nwritable = ['project_id']
        relations.project = {{ to = 'projects', on = {{ project_id = 'id' }} }}\n{soft}"
    );
    let app = billing_with(kind, tables, "", &entities).await;
    let tasks = async || app.sql_rows("SELECT count(*) FROM tasks").await;
    app.call("data_create", json!({ "entity": "tasks", "values": { "project_id": 1 } })).await.unwrap();
    assert_eq!(tasks().await, json!([[2]]));

    let all_tasks = delete("tasks", is("project_id", 1));
    let twice = set(json!([delete("tasks", is("id", 1)), all_tasks]));
    assert_refused(app.preview("data_change", twice).await, "changes_conflict", "In change 2");
    let run = app.run("data_change", set(json!([delete("projects", is("id", 1)), all_tasks]))).await;
    assert_eq!(tasks().await, json!([[0]]));
    app.undo_confirmed(&run).await;
    assert_eq!(tasks().await, json!([[2]]));
}

async fn changes_that_contradict_each_other_are_refused(kind: DatabaseKind) {
    let app = billing(kind, "").await;
    let birch = delete("customers", is("id", 2));
    for (changes, saying) in [
        (json!([birch, close(is("id", 2))]), "An earlier change deletes"),
        (json!([close(is("id", 2)), birch]), "an earlier change updates"),
        (json!([close(is("id", 1)), delete("tickets", is("id", 1))]), "an earlier change updates"),
    ] {
        assert_refused(app.preview("data_change", set(changes)).await, "changes_conflict", saying);
    }
    let doomed = json!({ "op": "create", "entity": "tickets", "values": { "customer_id": 2 } });
    assert_refused(
        app.call("data_change", set(json!([doomed, birch]))).await,
        "changes_conflict",
        "In change 2",
    );
    assert_eq!(app.column("id", json!({ "entity": "tickets" })).await, json!([1, 2, 3, 4]));
}

async fn a_new_row_can_be_referred_to_by_the_key_that_it_is_given(kind: DatabaseKind) {
    let app = billing(kind, "").await;
    let with_line = |id| {
        set(json!([
            { "op": "create", "entity": "invoices", "values": { "id": id, "number": "C" } },
            { "op": "create", "entity": "lines", "values": { "invoice_id": id, "price": 20 } },
        ]))
    };
    assert_refused(app.call("data_change", with_line(9)).await, "constraint_failed", "In change 1");
    app.call("data_change", with_line(7)).await.unwrap();
    assert_eq!(lines(&app).await[2], json!(["C", 20]));
}

async fn what_triggers_do_to_earlier_rows_does_not_stop_the_undo(kind: DatabaseKind) {
    let notes =
        "CREATE TABLE notes (id SERIAL_KEY, invoice_id INTEGER REFERENCES invoices ON DELETE CASCADE);";
    let total =
        "UPDATE invoices SET total_cents = coalesce(total_cents, 0) + NEW.price WHERE id = NEW.invoice_id;";
    let note = "INSERT INTO notes (invoice_id) VALUES (NEW.id);";
    let entity = "[entities.notes]\ntenant = { via = 'invoice' }\nfields = ['id']
        relations.invoice = { to = 'invoices', on = { invoice_id = 'id' } }";
    let app = billing_with(
        kind,
        &format!("{notes}{}{}", kind.after_insert("lines", total), kind.after_insert("invoices", note)),
        "",
        entity,
    )
    .await;
    let state =
        async || app.sql_rows("SELECT sum(total_cents), (SELECT count(*) FROM notes) FROM invoices").await;
    let reply = app.propose("data_change", bill_and_close(13)).await.unwrap();
    assert_eq!(state().await, json!([[1275, 1]]));
    app.undo(&reply.run_id).await.unwrap();
    assert_eq!(state().await, json!([[1250, 0]]));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL, which scripts/test installs"]
async fn a_deferred_constraint_sees_the_whole_set() {
    let needs_lines = "
        CREATE FUNCTION has_lines() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            IF NOT EXISTS (SELECT FROM lines WHERE invoice_id = NEW.id) THEN RAISE 'no lines'; END IF; RETURN NULL;
        END $$;
        CREATE CONSTRAINT TRIGGER t AFTER INSERT ON invoices INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION has_lines();";
    let app = billing_with(DatabaseKind::Postgres, needs_lines, "", "").await;
    let alone = set(json!([{ "op": "create", "entity": "invoices" }, close(is("id", 1))]));
    assert_refused(app.call("data_change", alone).await, "constraint_failed", "Nothing was changed");
    app.call("data_change", bill_and_close(13)).await.unwrap();
}
