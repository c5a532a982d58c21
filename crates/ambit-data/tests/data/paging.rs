use ambit_core::json_size;
use serde_json::json;

use crate::support::{App, count, values};

fn numbered(rows: usize, value: &str) -> String {
    format!(
        "CREATE TABLE t (id INTEGER PRIMARY KEY, v TEXT, w TEXT);
         WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {rows}) INSERT INTO t SELECT i, {value}, {value} FROM n"
    )
}

#[tokio::test]
async fn a_limit_has_a_default_and_a_ceiling() {
    let app = App::inferred(&numbered(250, "i"), None).await;
    for (limit, rows, clamped) in
        [(json!(null), 20, json!(null)), (json!(200), 200, json!(null)), (json!(1e30), 200, json!(true))]
    {
        let page = app.call("data_query", json!({ "entity": "t", "limit": limit })).await.unwrap();
        assert_eq!(
            (page["rows"].as_array().unwrap().len(), &page["clamped"], &page["truncated"]),
            (rows, &clamped, &json!(false))
        );
    }
    let groups = app
        .call("data_aggregate", json!({ "entity": "t", "metrics": count(), "groupBy": [{ "field": "v" }] }))
        .await
        .unwrap();
    assert_eq!((groups["rows"].as_array().unwrap().len(), &groups["truncated"]), (200, &json!(true)));
    assert_eq!(app.totals(json!({ "entity": "t", "metrics": count() })).await, json!([{ "n": 250 }]));
}

#[tokio::test]
async fn a_full_last_page_has_no_cursor() {
    let app = values("TEXT", &["1", "2"]).await;
    assert_eq!(
        app.call("data_query", json!({ "entity": "t", "limit": 2 })).await.unwrap()["nextCursor"],
        json!(null)
    );
}

#[tokio::test]
async fn long_cells_and_results_are_cut_and_paging_still_reaches_every_row() {
    let app = App::inferred(&numbered(60, "replace(hex(zeroblob(2000)), '0', '€') || (i % 7)"), None).await;
    let query = json!({ "entity": "t", "limit": 200, "orderBy": [{ "field": "v", "direction": "desc" }] });
    let page = app.call("data_query", query.clone()).await.unwrap();
    assert!(page["truncated"] == true && json_size(&page) <= 256 * 1024);
    assert_eq!(page["rows"][0]["v"], "€".repeat(8192 / 3));
    let mut expected: Vec<_> = (1..=60).collect();
    expected.sort_by_key(|id| -(id % 7));
    assert_eq!(app.column("id", query).await, json!(expected));
}

#[tokio::test]
async fn rows_that_change_between_pages_are_neither_repeated_nor_skipped() {
    let app = App::inferred(&numbered(6, "i"), None).await;
    let first = app.call("data_query", json!({ "entity": "t", "limit": 3 })).await.unwrap();
    app.db.connect().execute_batch("DELETE FROM t WHERE id IN (1, 3)").unwrap();
    assert_eq!(
        app.column("id", json!({ "entity": "t", "cursor": first["nextCursor"] })).await,
        json!([4, 5, 6])
    );
}

#[tokio::test]
async fn tables_without_a_usable_key_are_paged_whole() {
    for columns in ["k TEXT, n INTEGER", "k TEXT PRIMARY KEY, n INTEGER", "token TEXT PRIMARY KEY, n INTEGER"]
    {
        let app = App::inferred(
            &format!("CREATE TABLE t ({columns}); INSERT INTO t VALUES (NULL, 1), (NULL, 1), (NULL, 2)"),
            None,
        )
        .await;
        assert_eq!(
            app.column("n", json!({ "entity": "t", "limit": 1 })).await,
            json!([1, 1, 2]),
            "{columns}"
        );
    }
}

#[tokio::test]
async fn a_cursor_holds_no_hidden_key() {
    use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};

    for storage in ["", "WITHOUT ROWID"] {
        let sql = format!(
            "CREATE TABLE t (token TEXT PRIMARY KEY, n INTEGER) {storage}; INSERT INTO t VALUES ('hunter1', 1), ('hunter2', 2)"
        );
        let app = App::inferred(&sql, None).await;
        let page = app.call("data_query", json!({ "entity": "t", "limit": 1 })).await.unwrap();
        let cursor = BASE64_URL_SAFE_NO_PAD.decode(page["nextCursor"].as_str().unwrap()).unwrap();
        assert!(!String::from_utf8(cursor).unwrap().contains("hunter"));
        assert_eq!(app.column("n", json!({ "entity": "t", "limit": 1 })).await, json!([1, 2]));
    }
}

#[tokio::test]
async fn a_cursor_of_another_query_is_refused() {
    let app = values("TEXT", &["1", "2"]).await;
    let page = app.call("data_query", json!({ "entity": "t", "limit": 1 })).await.unwrap();
    for cursor in [&page["nextCursor"], &json!("made up")] {
        let query = json!({ "entity": "t", "orderBy": [{ "field": "v" }], "cursor": cursor });
        assert_eq!(app.refusal("data_query", query).await, "invalid_arguments");
    }
}

#[tokio::test]
async fn large_and_small_tenants_of_a_long_table_get_exactly_their_rows() {
    let sql = "CREATE TABLE p (id INTEGER PRIMARY KEY, org INTEGER); CREATE INDEX by_org ON p (org);
        CREATE TABLE t (id INTEGER PRIMARY KEY, p INTEGER NOT NULL REFERENCES p); CREATE INDEX by_p ON t (p);
        WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 6000)
            INSERT INTO p SELECT i, iif(i > 5000, 3, iif(i % 1000 = 0, 2, i % 2)) FROM n;
        INSERT INTO t SELECT id, id FROM p";
    let mut app = App::inferred(sql, Some("org")).await;
    for (tenant, ids) in
        [("1", (1..5000).step_by(2)), ("2", (1000..5001).step_by(1000)), ("3", (5001..6001).step_by(1))]
    {
        assert_eq!(
            app.as_tenant(tenant).column("id", json!({ "entity": "t", "limit": 150 })).await,
            json!(Vec::from_iter(ids))
        );
    }
}
