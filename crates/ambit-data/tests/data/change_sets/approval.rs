//! One preview, one approval, one transaction and one undo.

use serde_json::json;

use super::{bill_and_close, billing, billing_with, close, closed, is, lines, set};
use crate::{
    engines::{DatabaseKind, on_every_engine},
    support::{CONFIRM_ALL, assert_refused, update},
};

on_every_engine!(
    a_set_is_previewed_written_and_undone_as_one,
    a_failure_leaves_nothing_and_names_its_change,
    an_approval_covers_exactly_the_rows_that_it_showed,
    a_set_has_a_limit_and_a_refusal_gives_the_count,
    a_set_with_a_delete_cannot_be_undone,
    a_preview_words_money_times_and_references,
    a_summary_names_the_least_and_the_greatest_amount,
    a_summary_counts_a_row_once_and_says_how_it_ends,
    a_set_says_which_deletes_are_permanent,
    more_rows_than_one_statement_takes_are_written_and_undone,
);

const ALLOW_READS: &str = "\n[[rules]]\neffect = 'allow'\nrisk = ['R1']";

fn confirm_writes() -> String {
    format!("{CONFIRM_ALL}\nrisk = ['R3', 'R4']{ALLOW_READS}")
}

async fn a_set_is_previewed_written_and_undone_as_one(kind: DatabaseKind) {
    let mut app = billing(kind, &confirm_writes()).await;
    let before = lines(&app).await;
    let held = app.propose("data_change", bill_and_close(13)).await.unwrap();
    let preview = json!(held.approval.as_ref().unwrap().preview);
    assert_eq!((&preview["rows"], preview["changes"].as_array().unwrap().len()), (&json!(6), 6));
    let line = json!({
        "operation": "create", "entity": "lines", "after": { "price": 12, "invoice_id": { "ref": "new.id" } },
        "shown": { "after": { "invoice_id": "the new Invoice B-2" } },
    });
    let ticket = json!({
        "operation": "update", "entity": "tickets", "key": { "id": 3 },
        "before": { "status": "open" }, "after": { "status": "closed" },
    });
    assert_eq!((&preview["changes"][1], &preview["changes"][5]), (&line, &ticket));
    assert_eq!((lines(&app).await, closed(&app).await), (before.clone(), json!([])));

    let run = held.run_id.clone();
    let result = app.confirm(held).await.unwrap();
    assert_eq!(result["rows"], 6);
    assert_eq!(
        result["changes"][0],
        json!({ "op": "create", "entity": "invoices", "rows": 1, "key": { "id": 10 } })
    );
    assert_eq!(result["changes"][3], json!({ "op": "update", "entity": "tickets", "rows": 3 }));
    assert_eq!(lines(&app).await, json!([["A-1", 5], ["A-1", 6], ["B-2", 12], ["B-2", 13]]));
    assert_eq!(closed(&app).await, json!([1, 2, 3]));
    assert_eq!(closed(app.as_tenant("2")).await, json!([]));

    let undo = app.as_tenant("1").undo(&run).await.unwrap();
    let [approval] = &undo.approvals[..] else { panic!("{undo:?}") };
    assert_eq!(approval.preview.rows().len(), 6);
    app.approve(&approval.id.to_string()).await;
    assert_eq!((lines(&app).await, closed(&app).await), (before, json!([])));
    assert_eq!(app.sql_rows("SELECT count(*) FROM invoices").await, json!([[1]]));
    assert_eq!(app.column("lock_version", json!({ "entity": "tickets" })).await, json!([2, 2, 2, 0]));
}

async fn a_failure_leaves_nothing_and_names_its_change(kind: DatabaseKind) {
    let app = billing(kind, "").await;
    let before = lines(&app).await;
    let error = app.call("data_change", bill_and_close(-1)).await.unwrap_err();
    assert!(error.message().starts_with("In change 3: `price`"), "{error:?}");
    assert_eq!(
        (error.reason().as_str(), &error.details().unwrap()["change"]),
        ("constraint_failed", &json!(3))
    );
    assert_eq!((lines(&app).await, closed(&app).await), (before, json!([])));
    assert_eq!(app.sql_rows("SELECT count(*) FROM invoices").await, json!([[1]]));

    let ticket = |more: serde_json::Value| {
        let mut change = json!({ "op": "update", "entity": "tickets", "values": { "topic": "x" } });
        change.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        change
    };
    for (change, reason, saying) in [
        (ticket(json!({})), "invalid_arguments", "either `key` or `where`"),
        (ticket(json!({ "where": [] })), "invalid_arguments", "either `key` or `where`"),
        (
            ticket(json!({ "key": { "id": 1 }, "where": is("id", 1) })),
            "invalid_arguments",
            "either `key` or `where`",
        ),
        (ticket(json!({ "key": { "id": 9 } })), "unknown_row", "no row with this key"),
        (ticket(json!({ "where": is("secret", "s") })), "unknown_field", "no field `secret`"),
        (
            ticket(json!({ "key": { "id": 1 }, "values": { "secret": "x" } })),
            "unknown_field",
            "no field `secret`",
        ),
        (ticket(json!({ "key": { "id": 1 }, "values": { "status": 7 } })), "invalid_arguments", "`open`"),
        (
            ticket(json!({ "where": is("id", 1), "values": { "customer_id": 9 } })),
            "unknown_row",
            "`customer_id`",
        ),
        (
            ticket(json!({ "key": { "id": 1 }, "refs": { "customer_id": "nw.id" } })),
            "invalid_arguments",
            "`new`",
        ),
        (
            ticket(json!({ "key": { "id": 1 }, "refs": { "customer_id": "new.id" } })),
            "invalid_arguments",
            "no reference",
        ),
        (
            ticket(json!({ "key": { "id": 1 }, "refs": { "lock_version": "new.id" } })),
            "field_not_writable",
            "",
        ),
        (
            json!({ "op": "create", "entity": "invoices", "as": "new" }),
            "invalid_arguments",
            "already has the name",
        ),
    ] {
        let first = json!({ "op": "create", "entity": "invoices", "values": { "number": "N" }, "as": "new" });
        let refused = app.preview("data_change", set(json!([first, change]))).await;
        assert!(refused.as_ref().unwrap_err().message().starts_with("In change 2: "), "{refused:?}");
        assert_refused(refused, reason, saying);
    }
    assert_refused(
        app.call("data_change", set(json!([close(is("topic", "none"))]))).await,
        "unknown_row",
        "No row matches",
    );
}

async fn an_approval_covers_exactly_the_rows_that_it_showed(kind: DatabaseKind) {
    let app = billing(kind, &confirm_writes()).await;
    for edit in ["UPDATE tickets SET secret = 't' WHERE id = 2", "DELETE FROM tickets WHERE id = 3"] {
        let held = app.propose("data_change", bill_and_close(13)).await.unwrap();
        app.db.run(edit);
        assert_refused(app.confirm(held).await, "stale_preview", "nothing was written");
        assert_eq!((closed(&app).await, lines(&app).await.as_array().unwrap().len()), (json!([]), 2));
    }
    let held = app.propose("data_change", bill_and_close(13)).await.unwrap();
    app.db.run("UPDATE tickets SET topic = 'billing' WHERE id = 4");
    let run = held.run_id.clone();
    app.confirm(held).await.unwrap();
    assert_eq!(closed(&app).await, json!([1, 2]));

    app.db.run("UPDATE tickets SET owner = 'cy' WHERE id = 2");
    assert_refused(app.undo(&run).await, "stale_preview", "has changed since the write");
    assert_eq!(lines(&app).await.as_array().unwrap().len(), 4);
}

async fn a_set_has_a_limit_and_a_refusal_gives_the_count(kind: DatabaseKind) {
    let app = billing_with(kind, "", "max_change_rows = 3", "").await;
    let all = close(json!([{ "field": "id", "op": "gt", "value": 0 }]));
    let new = json!({ "op": "create", "entity": "tickets" });
    for (changes, rows) in
        [(json!([all]), 4), (json!([new, all, close(is("topic", "billing"))]), 8), (json!(vec![&new; 5]), 5)]
    {
        let error = app.call("data_change", set(changes)).await.unwrap_err();
        assert_eq!(error.details(), Some(&json!({ "rows": rows, "limit": 3 })));
        assert_refused(Err::<(), _>(error), "too_many_rows", &format!("change {rows} rows"));
    }
    let with_none = json!([close(is("topic", "billing")), close(is("topic", "none"))]);
    let result = app.call("data_change", set(with_none)).await.unwrap();
    assert_eq!((&result["rows"], &result["changes"][1]["rows"]), (&json!(3), &json!(0)));
}

async fn a_set_with_a_delete_cannot_be_undone(kind: DatabaseKind) {
    let app = billing(kind, "").await;
    let changes =
        json!([close(is("id", 1)), { "op": "delete", "entity": "customers", "where": is("name", "Birch") }]);
    let held = app.propose("data_change", set(changes)).await.unwrap();
    let preview = json!(held.approval.as_ref().expect("a delete needs an approver").preview);
    assert_eq!(preview["cascade"], json!([{ "entity": "tickets", "operation": "delete", "rows": 2 }]));
    let run = held.run_id.clone();
    app.confirm(held).await.unwrap();
    assert_eq!(app.column("id", json!({ "entity": "tickets" })).await, json!([1, 4]));
    assert_refused(app.undo(&run).await, "not_undoable", "data_change");
}

async fn a_preview_words_money_times_and_references(kind: DatabaseKind) {
    let mut app = billing(kind, "").await;
    let values =
        json!({ "customer_id": 2, "total_cents": 5, "currency": "USD", "due_at": "2026-07-01T10:00:30.25Z" });
    let preview =
        app.in_zone("Europe/Berlin").preview("data_update", update("invoices", 1, values)).await.unwrap();
    let before = json!({ "customer_id": "Acme (1)", "total_cents": "12.50 EUR", "due_at": "1 Mar 2026, 10:00 Europe/Berlin" });
    let after = json!({ "customer_id": "Birch (2)", "total_cents": "0.05 USD", "due_at": "1 Jul 2026, 12:00:30.25 Europe/Berlin" });
    assert_eq!(
        (&preview["title"], &preview["shown"]),
        (&json!("Invoice A-1"), &json!({ "before": before, "after": after }))
    );

    let rules = "[[rules]]\neffect = 'allow'\nrisk = ['R3']";
    let app = billing(kind, rules).await;
    let preview =
        app.preview("data_update", update("invoices", 1, json!({ "customer_id": 2 }))).await.unwrap();
    assert!(preview["shown"].is_null(), "a caller who may not read customers gets no name: {preview}");
}

async fn a_summary_names_the_least_and_the_greatest_amount(kind: DatabaseKind) {
    let app = billing(kind, &confirm_writes()).await;
    let invoice = |cents| json!({ "op": "create", "entity": "invoices", "values": { "total_cents": cents } });
    let changes = [900, 20, 99_999_900, 100, 5, 600, 700].map(invoice);
    let held = app.propose("data_change", set(json!(changes))).await.unwrap().approval.unwrap();
    assert_eq!(
        held.description().layout.lines()[1],
        "+ total_cents: 7 different values in 7 rows, from 0.05 (stored as 5) to 999999.00 (stored as 99999900)"
    );
    let invoice = |(cents, currency)| json!({ "op": "create", "entity": "invoices", "values": { "total_cents": cents, "currency": currency } });
    let amounts =
        [(1, "USD"), (2, "USD"), (9000, "USD"), (3, "USD"), (10_000, "JPY"), (20_000, "JPY"), (5, "EUR")];
    let held = app.propose("data_change", set(json!(amounts.map(invoice)))).await.unwrap().approval.unwrap();
    assert_eq!(
        held.description().layout.lines()[1],
        "+ total_cents: 7 different values in 7 rows, 0.05 EUR, from 100.00 JPY to 200.00 JPY, from 0.01 USD to 90.00 USD"
    );
}

async fn a_summary_counts_a_row_once_and_says_how_it_ends(kind: DatabaseKind) {
    let app = billing(kind, &confirm_writes()).await;
    let all = json!([{ "field": "id", "op": "gt", "value": 0 }]);
    let update = |values| json!({ "op": "update", "entity": "tickets", "where": all, "values": values });
    let changes = [json!({ "topic": "a" }), json!({ "topic": "b", "status": "closed" })].map(update);
    let held = app.propose("data_change", set(json!(changes))).await.unwrap();
    let approval = held.approval.as_ref().unwrap();
    assert_eq!(
        approval.description().layout.lines()[..4],
        [
            "Change 4 rows of tickets: id 1, id 2, id 3 and 1 more",
            "* topic: \"billing\" in 3 rows, \"login\" in 1 row → \"b\"",
            "* status: \"open\" → \"closed\"",
            "Some rows are changed more than once. This shows how they end.",
        ]
    );
    assert!(approval.lines_with_every_row().contains(&"* topic: \"a\" → \"b\"".into()));
    assert_eq!(
        [json!(approval.preview)["rows"].take(), app.confirm(held).await.unwrap()["rows"].take()],
        [4, 4]
    );
}

async fn a_set_says_which_deletes_are_permanent(kind: DatabaseKind) {
    let table = "CREATE TABLE notes (id SERIAL_KEY, org INTEGER, body TEXT, deleted_at TIMESTAMP NULL);
        INSERT INTO notes VALUES (1, 1, 'Call back', NULL);
        INSERT INTO invoices (id, org, number) VALUES (2, 1, 'A-2');";
    let entity =
        "[entities.notes]\ntenant = 'org'\ntitle = '{body}'\nfields = ['id', 'body']\nwritable = ['body']
        soft_delete = 'deleted_at'";
    let app = billing_with(kind, table, "", &format!("{entity}\n{}", confirm_writes())).await;
    let delete = |entity, id| json!({ "op": "delete", "entity": entity, "key": { "id": id } });
    let changes = json!([delete("notes", 1), delete("invoices", 2)]);
    let held = app.propose("data_change", set(changes)).await.unwrap().approval.unwrap();
    assert_eq!(
        held.description().layout.lines(),
        [
            "Delete \"Call back\" (notes, id 1)",
            "Permanently delete \"Invoice A-2\" (invoices, id 2)",
            "This cannot be undone."
        ]
    );
    assert!(held.lines_with_every_row().contains(&"- number: \"A-2\"".into()));
}

async fn more_rows_than_one_statement_takes_are_written_and_undone(kind: DatabaseKind) {
    let rows = Vec::from_iter((100..2200).map(|id| format!("({id}, 1, 'bulk', {})", id % 2))).join(", ");
    let many = &format!("INSERT INTO tickets (id, org, topic, lock_version) VALUES {rows};");
    let app = billing_with(kind, many, "max_change_rows = 2100", "").await;
    let count = async || {
        app.sql_rows("SELECT count(*), sum(lock_version) FROM tickets WHERE status = 'closed'").await
    };
    let reply = app.propose("data_change", set(json!([close(is("topic", "bulk"))]))).await.unwrap();
    assert_eq!(count().await, json!([[2100, 3150]]));
    app.undo(&reply.run_id).await.unwrap();
    assert_eq!(count().await, json!([[0, null]]));
}
