use ambit_core::json_size;
use serde_json::{Value, json};

use crate::support::App;

#[tokio::test]
async fn each_limit_can_be_reached_and_not_passed() {
    let sql = "CREATE TABLE t (id INTEGER PRIMARY KEY, up INTEGER REFERENCES t, at DATETIME, v TEXT); INSERT INTO t VALUES (1, 1, '2026-01-01', '')";
    let app = App::inferred(sql, None).await;
    fn test(field: &str, op: &str, value: Value) -> Value {
        json!({ "field": field, "op": op, "value": value })
    }
    type Query = fn(usize) -> Value;
    let limits: [(usize, Query); 7] = [
        (200, |n| json!({ "where": vec![test("at", "ne", json!("2020-01-01")); n] })),
        (1000, |n| json!({ "where": [test("id", "in", json!(Vec::from_iter(0..n)))] })),
        (5, |n| json!({ "whereAny": vec![test("at", "in", json!(vec!["2026-01-01"; 1000])); n] })),
        (4096, |n| json!({ "search": "x".repeat(n) })),
        (8, |n| json!({ "fields": ["t.".repeat(n) + "id"] })),
        (500, |n| json!({ "fields": vec!["id"; n] })),
        (16, |n| json!({ "orderBy": vec![json!({ "field": "at" }); n] })),
    ];
    for (limit, query) in limits {
        let (mut within, mut past) = (query(limit), query(limit + 1));
        (within["entity"], past["entity"]) = (json!("t"), json!("t"));
        app.call("data_query", within).await.unwrap();
        assert_eq!(app.refusal("data_query", past).await, "arguments_too_large", "{limit}");
    }
}

#[tokio::test]
async fn the_tool_list_stays_small_with_500_tables() {
    let tables: String = (0..500)
        .map(|n| format!("CREATE TABLE table_{n} (id INTEGER PRIMARY KEY, org INTEGER, name TEXT);"))
        .collect();
    let app = App::inferred(
        &format!("BEGIN; {tables} INSERT INTO table_499 VALUES (1, 1, 'needle'); COMMIT"),
        Some("org"),
    )
    .await;
    let snapshot = app.engine.snapshot();
    let catalog = snapshot.catalog(app.caller());
    assert!(catalog.tools.len() == 5 && json_size(&catalog) < 12_000, "{} bytes", json_size(&catalog));
    assert_eq!(
        app.call("data_describe", json!({})).await.unwrap()["entities"].as_array().unwrap().len(),
        500
    );
    assert_eq!(
        app.call("data_search", json!({ "text": "needle" })).await.unwrap()["matches"][0]["entity"],
        "table_499"
    );
}
