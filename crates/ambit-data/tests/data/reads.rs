use serde_json::json;

use crate::support::{App, count, shop};

#[tokio::test]
async fn describe_lists_entities_and_then_details_one() {
    let app = shop().await;
    let list = app.call("data_describe", json!(null)).await.unwrap();
    let names = json!([{ "name": "Customer" }, { "name": "Product", "description": "What is sold." }, { "name": "Invoice" }, { "name": "Line" }]);
    assert_eq!(list["entities"], names);
    let invoice = json!({
        "name": "Invoice",
        "fields": [
            { "name": "InvoiceId", "type": "integer", "nullable": false },
            { "name": "CustomerId", "type": "integer", "nullable": true },
            { "name": "City", "type": "text", "nullable": true },
        ],
        "key": ["InvoiceId"],
        "relations": [{ "name": "Customer", "to": "Customer", "on": "Invoice.CustomerId = Customer.CustomerId" }],
        "referencedBy": [{ "name": "Invoice", "from": "Line" }],
        "search": ["City"],
    });
    assert_eq!(
        app.call("data_describe", json!({ "entity": "invoice" })).await.unwrap()["entities"],
        json!([invoice])
    );
}

#[tokio::test]
async fn paths_computed_fields_and_fixed_filters_work_together() {
    let app = shop().await;
    let query = json!({ "entity": "line", "fields": ["amount", "invoice.customer.name", "Product.Name"], "orderBy": [{ "field": "Amount" }] });
    let rows = json!([
        { "Amount": "0.3", "Invoice.Customer.Name": "Lisbon Bakery", "Product.Name": "Lisbon oil" },
        { "Amount": "3.3", "Invoice.Customer.Name": "Lisbon Bakery", "Product.Name": "Flour" },
    ]);
    assert_eq!(app.rows(query).await, rows);
    let total = json!({ "entity": "Line", "metrics": [{ "fn": "sum", "field": "Amount", "as": "spent" }] });
    assert_eq!(app.totals(total).await, json!([{ "spent": "3.6" }]));
}

#[tokio::test]
async fn a_fixed_equality_and_an_operators_type_apply() {
    let sql = "CREATE TABLE t (id INTEGER PRIMARY KEY, state TEXT, price TEXT);
        INSERT INTO t VALUES (1, 'live', '10.50'), (2, 'draft', '1'), (3, 'live', '9')";
    let app = App::new(sql, "[entities.t]\nshared = true\nfields = ['id', 'price']\nfilter.state = 'live'\ntypes.price = 'decimal'").await;
    assert_eq!(
        app.column("price", json!({ "entity": "t", "orderBy": [{ "field": "price" }] })).await,
        json!(["9", "10.50"])
    );
}

#[tokio::test]
async fn search_covers_each_searchable_entity_of_this_tenant() {
    let found = shop().await.call("data_search", json!({ "text": " LISBON " })).await.unwrap();
    let matches = json!([
        { "entity": "Customer", "rows": [{ "CustomerId": 1, "Name": "Lisbon Bakery" }], "more": false },
        { "entity": "Product", "rows": [{ "ProductId": 2, "Name": "Lisbon oil" }], "more": false },
        { "entity": "Invoice", "rows": [{ "InvoiceId": 1, "CustomerId": 1, "City": "Lisbon" }], "more": false },
    ]);
    assert_eq!(found, json!({ "matches": matches, "truncated": false }));
}

#[tokio::test]
async fn a_mistake_teaches_the_nearest_names() {
    let app = shop().await;
    let sum = |field| json!([{ "fn": "sum", "field": field, "as": "x" }]);
    let cases = [
        (
            "data_query",
            json!({ "entity": "Invoices" }),
            "There is no entity `Invoices`. Did you mean `Invoice`?",
        ),
        (
            "data_query",
            json!({ "entity": "Line", "fields": ["Prize"] }),
            "`Line` has no field `Prize`. Did you mean `Price`",
        ),
        ("data_query", json!({ "entity": "Line", "fields": ["City"] }), "`Invoice.City`"),
        (
            "data_query",
            json!({ "entity": "Line", "fields": ["Invoice.Citi"] }),
            "`Invoice` has no field `Citi`, in `Invoice.Citi`. Did you mean `City`",
        ),
        ("data_query", json!({ "entity": "Line", "search": "x" }), "`Line` has no field to search"),
        (
            "data_query",
            json!({ "entity": "Line", "order": [] }),
            "`order` is not expected. Did you mean `orderBy`?",
        ),
        (
            "data_query",
            json!({ "entity": "Line", "where": [{ "field": "Price", "op": "=" }] }),
            "`where[0].op` must be one of",
        ),
        (
            "data_aggregate",
            json!({ "entity": "Invoice", "metrics": sum("City") }),
            "the type of `City` is text",
        ),
        (
            "data_aggregate",
            json!({ "entity": "Line", "metrics": count(), "orderBy": [{ "field": "Price" }] }),
            "Choose from `n`",
        ),
        (
            "data_query",
            json!({ "entity": "Line", "orderBy": "Price desc" }),
            "`orderBy` must look like [{field, direction?}].",
        ),
        (
            "data_query",
            json!({ "entity": "Line", "where": [{ "field": "LineId", "op": "in", "value": "1, 3" }] }),
            "must be a list",
        ),
        ("data_search", json!({ "text": " " }), "text is blank"),
    ];
    for (tool, arguments, lesson) in cases {
        let error = app.call(tool, arguments).await.unwrap_err();
        assert!(error.message().contains(lesson), "{error}");
    }
}

#[tokio::test]
async fn odd_names_stay_names() {
    let sql = r#"
        CREATE TABLE "Order ""x""; --" ("group" INTEGER PRIMARY KEY, "Preço ""net""" NUMERIC(5,2), "a.b" TEXT, "true" TEXT, c0 TEXT);
        CREATE TABLE "t0" ("rowid" TEXT, "o" INTEGER REFERENCES "order ""x""; --", user_id TEXT, userId TEXT);
        INSERT INTO "Order ""x""; --" VALUES (1, 2, 'dot', 'yes', 'zero'), (2, 3, '', '', '');
        INSERT INTO t0 VALUES ('r', 1, 'snake', 'camel'), ('s', 2, '', '');"#;
    let app = App::inferred(sql, Some(r#"Order "x"; --.group"#)).await;
    let order = json!([{ "group": 1, "Preço \"net\"": "2.00", "a.b": "dot", "true": "yes", "c0": "zero" }]);
    assert_eq!(app.rows(json!({ "entity": r#"Order "x"; --"# })).await, order);
    let path = r#"Order "x"; --.a.b"#;
    assert_eq!(
        app.rows(json!({ "entity": "t0", "fields": [path, "userId"] })).await,
        json!([{ path: "dot", "userId": "camel" }])
    );
    assert_eq!(
        app.refusal("data_query", json!({ "entity": "t0", "fields": ["USERID"] })).await,
        "unknown_field"
    );
}

#[tokio::test]
async fn a_value_reaches_sql_only_as_a_parameter() {
    let app = shop().await;
    let text = "x'); DROP TABLE Line; --";
    let request = json!({
        "entity": "Invoice",
        "metrics": [{ "fn": "count", "as": text }],
        "where": [{ "field": "City", "op": "in", "value": [text, "b"] }, { "field": "City", "op": "contains", "value": text }],
    });
    let plan = app
        .engine
        .calls()
        .explain(app.caller(), "data_aggregate", request.clone())
        .await
        .unwrap()
        .plan
        .unwrap();
    assert!(!plan["statements"][0]["sql"].as_str().unwrap().to_lowercase().contains("drop"));
    // The tenant comes first, as it does in the statement.
    assert_eq!(plan["statements"][0]["parameters"][1], text);
    assert_eq!(app.totals(request).await, json!([{ text: 0 }]));
}

#[tokio::test]
async fn habits_from_sql_are_understood() {
    let app = shop().await;
    let all = app.rows(json!({ "entity": "Invoice" })).await;
    assert_eq!(
        app.rows(json!({ "entity": "Invoice", "fields": ["*"], "orderBy": [{ "field": "invoice.City" }] }))
            .await,
        all
    );
    assert_eq!(
        app.totals(json!({ "entity": "Invoice", "metrics": [{ "fn": "count", "field": "*", "as": "n" }] }))
            .await,
        json!([{ "n": 2 }])
    );
}

/// The second read finds an idle connection, and so is first tried without a thread of its own.
#[tokio::test]
async fn a_key_read_of_a_long_cell_or_a_locked_file_still_answers() {
    let app = crate::support::values("TEXT", &["'short'", "hex(zeroblob(100000))"]).await;
    let read =
        |id| app.column("v", json!({ "entity": "t", "where": [{ "field": "id", "op": "eq", "value": id }] }));
    assert_eq!([read(1).await, read(2).await], [json!(["short"]), json!(["0".repeat(8192)])]);

    let writer = app.db.connect();
    writer.execute_batch("BEGIN EXCLUSIVE; UPDATE t SET v = 'new'").unwrap();
    let commit = async {
        tokio::time::sleep(std::time::Duration::from_millis(100)).await;
        writer.execute_batch("COMMIT").unwrap();
    };
    assert_eq!(tokio::join!(read(1), commit).0, json!(["new"]));
}
