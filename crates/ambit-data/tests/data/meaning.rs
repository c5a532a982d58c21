//! Labels, money, measures and titles, and the aggregates that need no SQL.

use serde_json::{Value, json};

use crate::{
    engines::{DatabaseKind, Db, on_every_engine},
    support::{App, assert_refused, count, create, update},
};

pub(crate) const BILLING: &str = "
    CREATE TABLE customers (id int PRIMARY KEY NOT NULL, org int NOT NULL, name text);
    CREATE TABLE invoices (
        id int PRIMARY KEY NOT NULL, org int NOT NULL, customer_id int REFERENCES customers, status int, channel text,
        cents int, currency text, fee numeric(10, 2), cost int, sent timestamp
    );
    INSERT INTO customers VALUES (1, 1, 'Bakery'), (2, 2, 'Garage');
    INSERT INTO invoices VALUES
        (1, 1, 1, 0, 'W', 1000, 'USD', 0.10, 1, '2026-03-02 09:15:00'), (2, 1, 1, 1, 'P', 2050, 'USD', 0.20, 1, '2026-03-02 09:45:00'),
        (3, 1, 1, 1, 'X', 4000, 'JPY', 0.70, 1, '2026-03-08 23:30:00'), (4, 1, 1, 7, NULL, 50, 'USD', 1.00, 1, NULL),
        (5, 1, 1, 9, 'W', 99999, 'USD', 9, 1, NULL), (6, 2, 2, 1, 'W', 0, 'USD', 9, 1, NULL);";

pub(crate) const BILLING_ENTITIES: &str = r#"
    sql = true
    [entities.customers]
    tenant = "org"
    fields = ["id", "name"]
    [entities.invoices]
    tenant = "org"
    description = "What was billed."
    fields = ["id", "customer_id", "status", "channel", "cents", "currency", "fee", "cost", "sent"]
    writable = ["id", "status", "channel"]
    title = "Invoice {id} ({status})"
    roles.cost = ["finance"]
    filter.status = { not_in = ["spam"] }
    labels.status = { 0 = "draft", 1 = "paid", 9 = "spam" }
    labels.channel = { W = "web", P = "phone" }
    money.cents = { scale = 2, currency_field = "currency" }
    money.fee = { currency = "EUR" }
    measures.revenue = { sql = "sum(cents) FILTER (WHERE status = 'paid') / 100.0", description = "Paid, before refunds." }
    measures.issued = { sql = "count(CASE WHEN status > 0 THEN 1 END)" }
    measures.margin = { sql = "sum(cents - cost) + sum(0 * (1 / cents))" }
    relations.customer = { to = "customers", on = { customer_id = "id" } }
"#;

async fn billing(kind: DatabaseKind) -> App {
    App::on(Db::of(kind, BILLING), &billing_entities(kind)).await.checked()
}

fn billing_entities(kind: DatabaseKind) -> String {
    let filter = "FILTER (WHERE status = 'paid')";
    let without_filter = BILLING_ENTITIES.replace(&format!("cents) {filter}"), "cents * (status = 'paid'))");
    if kind.is_mysql() { without_filter } else { BILLING_ENTITIES.into() }
}

on_every_engine!(
    the_read_tools_use_labels,
    sql_uses_labels,
    a_write_takes_a_label_and_shows_the_rows_title,
    a_measure_is_a_metric,
    money_has_its_unit_and_one_currency,
    medians_percentiles_and_hours,
    the_callers_own_limit_is_no_truncation,
    mistakes_in_meaning_are_reported,
);

async fn the_read_tools_use_labels(kind: DatabaseKind) {
    let app = billing(kind).await;
    let query = |field: &str, op: &str, value: Value| json!({ "entity": "invoices", "where": [{ "field": field, "op": op, "value": value }] });
    assert_eq!(
        app.column("status", json!({ "entity": "invoices" })).await,
        json!(["draft", "paid", "paid", 7])
    );
    assert_eq!(
        app.column("channel", json!({ "entity": "invoices" })).await,
        json!(["web", "phone", "X", null])
    );
    let cases = [
        (query("status", "eq", json!("paid")), json!([2, 3])),
        (query("status", "eq", json!(1)), json!([2, 3])),
        (query("status", "in", json!(["Draft", 7])), json!([1, 4])),
        (query("status", "gte", json!("paid")), json!([2, 3, 4])),
        (query("status", "contains", json!("RAF")), json!([1])),
        (query("status", "eq", json!("spam")), json!([])),
        (query("channel", "ne", json!("web")), json!([2, 3, 4])),
        (query("channel", "eq", json!("X")), json!([3])),
    ];
    for (query, ids) in cases {
        assert_eq!(app.column("id", query.clone()).await, ids, "{query}");
    }
    assert_refused(
        app.call("data_query", query("status", "eq", json!("settled"))).await,
        "invalid_arguments",
        "one of `draft`, `paid`, `spam`",
    );
    assert_refused(
        app.call("data_query", query("channel", "in", json!(["mail"]))).await,
        "invalid_arguments",
        "one of `web`, `phone`",
    );
    let groups = app
        .totals(json!({ "entity": "invoices", "metrics": count(), "groupBy": [{ "field": "status" }] }))
        .await;
    assert_eq!(
        groups,
        json!([{ "status": "draft", "n": 1 }, { "status": "paid", "n": 2 }, { "status": 7, "n": 1 }])
    );
    let sum = json!({ "entity": "invoices", "metrics": [{ "fn": "sum", "field": "status", "as": "n" }] });
    assert_refused(app.call("data_aggregate", sum).await, "invalid_arguments", "holds labels");
}

async fn sql_uses_labels(kind: DatabaseKind) {
    let app = billing(kind).await;
    assert_eq!(
        app.sql_rows("SELECT status, count(*) FROM invoices GROUP BY status ORDER BY 1").await,
        json!([["7", 1], ["draft", 1], ["paid", 2]])
    );
    assert_eq!(app.sql_rows("SELECT min(status), max(status) FROM invoices").await, json!([["draft", "7"]]));
    let cases = [
        ("status = 'paid'", 2),
        ("'paid' = status", 2),
        ("status = 1", 2),
        ("status IN (0, 'paid', 7)", 4),
        ("status <> 'draft'", 3),
        ("status > 0", 3),
        ("status BETWEEN 'draft' AND 'paid'", 3),
        ("status + 1 = 2", 2),
        ("status = customer_id", 2),
        ("status LIKE 'p%'", 2),
        ("coalesce(status, 0) = 1", 2),
        ("coalesce(nullif(status, 0), -1) < 0", 1),
        ("coalesce(nullif(status, 'paid'), 'none') = 'none'", 2),
        ("coalesce(status, customer_id) = 1", 2),
        ("CASE WHEN id > 2 THEN status ELSE 0 END = 0", 2),
        ("status = (SELECT max(status) FROM invoices)", 1),
        ("CASE status WHEN 0 THEN 1 ELSE 0 END = 1", 1),
        ("channel IN ('web', 'X')", 2),
        ("channel = 'P'", 1),
    ];
    for (test, rows) in cases {
        for from in ["invoices", "(SELECT * FROM invoices) AS again"] {
            assert_eq!(
                app.sql_rows(&format!("SELECT count(*) FROM {from} WHERE {test}")).await,
                json!([[rows]]),
                "{test}"
            );
        }
    }
    let wrong = app
        .sql("WITH w AS (SELECT status AS s FROM invoices) SELECT 1 FROM w WHERE s IN ('paid', 'open')")
        .await;
    assert_refused(
        wrong,
        "sql_refused",
        "column 82: `open` is no value of `status`. Write one of `draft`, `paid`, `spam`.",
    );
}

async fn a_write_takes_a_label_and_shows_the_rows_title(kind: DatabaseKind) {
    let deny = "[[rules]]\neffect = 'allow'\nrisk = ['R1', 'R3']\n[[rules]]\neffect = 'deny'\ntools = ['data_create']\nwhen = 'args.values.status == \"paid\"'";
    let app = App::on(Db::of(kind, BILLING), &(billing_entities(kind) + deny)).await.checked();
    let change = update("invoices", 1, json!({ "status": "paid", "channel": "phone" }));
    let preview = app.preview("data_update", change.clone()).await.unwrap();
    assert_eq!(
        [&preview["title"], &preview["before"]["status"], &preview["after"]["status"]],
        ["Invoice 1 (draft)", "draft", "paid"]
    );
    assert_eq!(app.call("data_update", change).await.unwrap()["row"]["channel"], "phone");
    assert_eq!(app.sql_rows("SELECT status + 0 FROM invoices WHERE id = 1").await, json!([[1]]));
    for value in [json!("settled"), json!(99)] {
        assert_refused(
            app.call("data_update", update("invoices", 1, json!({ "status": value }))).await,
            "invalid_arguments",
            "one of `draft`",
        );
    }
    // A rule sees the label, so its code is no way round the rule.
    assert_refused(
        app.call("data_create", create("invoices", json!({ "id": 9, "status": 1 }))).await,
        "policy_denied",
        "",
    );
}

async fn a_measure_is_a_metric(kind: DatabaseKind) {
    let mut app = billing(kind).await;
    let by_currency = json!({
        "entity": "invoices", "metrics": [{ "measure": "Revenue" }, { "measure": "issued", "as": "n" }],
        "groupBy": [{ "field": "currency" }], "orderBy": [{ "field": "revenue" }],
    });
    assert_eq!(
        app.totals(by_currency).await,
        json!([{ "currency": "USD", "revenue": 20.5, "n": 2 }, { "currency": "JPY", "revenue": 40, "n": 1 }])
    );
    let margin = json!({ "entity": "invoices", "metrics": [{ "measure": "margin" }] });
    assert_refused(
        app.call("data_aggregate", margin.clone()).await,
        "invalid_arguments",
        "no measure `margin`. Choose from `revenue`, `issued`.",
    );
    assert_refused(app.sql("SELECT margin FROM invoices").await, "sql_refused", "there is no column");
    assert_refused(app.sql("SELECT revenue FROM invoices").await, "sql_refused", "Write its SQL: sum(cents");
    assert_eq!(app.as_role("finance").totals(margin).await, json!([{ "margin": 7096 }]));
}

async fn money_has_its_unit_and_one_currency(kind: DatabaseKind) {
    let app = billing(kind).await;
    let mut request = json!({ "entity": "invoices", "metrics": [{ "fn": "sum", "field": "cents", "as": "billed" }, { "fn": "max", "field": "fee", "as": "fee" }] });
    assert_refused(
        app.call("data_aggregate", request.clone()).await,
        "invalid_arguments",
        "Group by `currency`",
    );
    request["where"] = json!([{ "field": "currency", "op": "eq", "value": "USD" }]);
    let totals = app.call("data_aggregate", request).await.unwrap();
    assert_eq!(totals["rows"], json!([{ "billed": 3100, "fee": "1.00" }]));
    assert_eq!(totals["units"], json!({ "billed": "1/100 of the row's currency", "fee": "EUR" }));
    let columns =
        app.sql("SELECT sum(fee), sum(cents) / 100.0 FROM invoices").await.unwrap()["columns"].take();
    assert_eq!([&columns[0]["unit"], &columns[1]["unit"]], [&json!("EUR"), &Value::Null]);
}

async fn medians_percentiles_and_hours(kind: DatabaseKind) {
    let mut app = billing(kind).await;
    let metrics = json!([{ "fn": "median", "field": "fee", "as": "median" }, { "fn": "percentile", "fraction": 0.9, "field": "id", "as": "p90" }]);
    assert_eq!(
        app.totals(json!({ "entity": "invoices", "metrics": metrics })).await,
        json!([{ "median": "0.45", "p90": 3.7 }])
    );
    for (metric, saying) in [
        (json!({ "fn": "percentile", "field": "id", "as": "p" }), "needs a `fraction`"),
        (json!({ "fn": "median", "field": "sent", "as": "p" }), "needs a number"),
    ] {
        assert_refused(
            app.call("data_aggregate", json!({ "entity": "invoices", "metrics": [metric] })).await,
            "invalid_arguments",
            saying,
        );
    }
    app.in_zone("Asia/Kolkata");
    let cases = [
        (
            "hour",
            json!([
                "2026-03-02T14:00:00+05:30",
                "2026-03-02T15:00:00+05:30",
                "2026-03-09T05:00:00+05:30",
                null
            ]),
        ),
        ("hour_of_day", json!([5, 14, 15, null])),
        ("day_of_week", json!([1, null])),
    ];
    for (bucket, groups) in cases {
        let rows = app.totals(json!({ "entity": "invoices", "metrics": count(), "groupBy": [{ "field": "sent", "bucket": bucket }] })).await;
        assert_eq!(Value::from_iter(rows.as_array().unwrap().iter().map(|row| row["sent"].clone())), groups);
    }
}

async fn the_callers_own_limit_is_no_truncation(kind: DatabaseKind) {
    let app = billing(kind).await;
    let top = |limit| json!({ "entity": "invoices", "metrics": count(), "groupBy": [{ "field": "id" }], "limit": limit });
    let two = app.call("data_aggregate", top(2)).await.unwrap();
    assert_eq!([&two["truncated"], &two["more"]], [false, true]);
    assert_eq!(app.call("data_aggregate", top(4)).await.unwrap().get("more"), None);
}

async fn mistakes_in_meaning_are_reported(kind: DatabaseKind) {
    let entity = r#"
        sql = true
        [entities.invoices]
        tenant = "org"
        fields = ["id", "status", "channel", "cents", "fee", "sent"]
        title = "Invoice {nmber}"
        labels = { status = { 0 = "same", 1 = "same" }, id = { one = "first" }, fee = { 1 = "one" }, stats = { 1 = "one" } }
        money = { cents = { currency = "USD", currency_field = "channel" }, sent = { currency = "USD" }, cost = { currency_field = "currency" } }
        measures.unlisted = { sql = "sum(cost)" }
        measures.bare = { sql = "cents + 1" }
        measures.nested = { sql = "sum((SELECT count(*) FROM invoices))" }
        measures.rejected = { sql = "sum(cents, 1, 2)" }
        [[examples]]
        question = "?"
        sql = "SELECT totl FROM invoices"
        [[examples]]
        question = "?"
        sql = "SELECT id FROM invoices WHERE count(*) > 1"
    "#;
    let app = App::on(Db::of(kind, BILLING), entity).await;
    let errors = Vec::from_iter(
        app.problems
            .iter()
            .filter(|problem| problem.is_error())
            .map(|problem| format!("{}: {}", problem.at, problem.message)),
    );
    let expected = [
        ("title", "`nmber` is not among the fields"),
        ("labels.status", "also stands for another code"),
        ("labels.id", "`one` is no integer"),
        ("labels.fee", "only integers and text"),
        ("labels.stats", "Did you mean `status`?"),
        ("money.cents", "either `currency` or `currency_field`"),
        ("money.sent", "money is a number"),
        ("money.cost", "list `currency` in `fields`"),
        ("measures.unlisted", "no column `cost`"),
        ("measures.bare", "inside an aggregate"),
        ("measures.nested", "a subquery in a measure"),
        ("measures.rejected", "The database rejects"),
        ("examples[0]", "no column `totl`"),
        ("examples[1]", "The database rejects"),
    ];
    for (at, saying) in expected {
        assert!(errors.iter().any(|error| error.contains(at) && error.contains(saying)), "{at}: {errors:#?}");
    }
    assert_eq!(errors.len(), expected.len(), "{errors:#?}");
}

#[tokio::test]
async fn a_filter_takes_a_list_and_binds_writes_too() {
    let listed = BILLING_ENTITIES.replace(r#"{ not_in = ["spam"] }"#, r#"["draft", 7]"#);
    let app = App::new(BILLING, &listed).await;
    assert_eq!(app.column("id", json!({ "entity": "invoices" })).await, json!([1, 4]));
    assert_eq!(app.sql_rows("SELECT count(*) FROM invoices").await, json!([[2]]));
    assert_refused(
        app.call("data_update", update("invoices", 2, json!({ "status": "draft" }))).await,
        "unknown_row",
        "",
    );
}
