//! The columns and values of a result.

use serde_json::{Value, json};

use crate::{
    engines::{DatabaseKind, Db, on_every_engine},
    support::App,
};

on_every_engine!(values_are_written_as_data_query_writes_them, a_test_of_a_key_is_copied_behind_the_barrier);

async fn values_are_written_as_data_query_writes_them(kind: DatabaseKind) {
    let (more_columns, more_values) = match kind {
        DatabaseKind::Postgres => (
            "bytes bytea, doc jsonb, zoned timestamptz, tags text[], prices numeric[], span interval, single real, cost price",
            r#"'\x00ff', '{"a": [1]}', '2024-01-31 23:30+00', '{a,b}', '{1.50}', '1 day', 0.1, 2.5"#,
        ),
        DatabaseKind::MySql(_) => (
            "bytes blob, doc json, uid binary(16), flags bit(4), born year, huge bigint unsigned, size enum('s','m'), span time",
            r#"X'00ff', '{"a": [1]}', X'0b7f3a529c1e4d6a8f205e4c3b2a1d09', 5, 1999, 18446744073709551615, 'm', '25:00'"#,
        ),
        DatabaseKind::Sqlite => ("bytes blob, doc json, word boolean", r#"X'00ff', '{"a": [1]}', 't'"#),
    };
    let domain = if kind == DatabaseKind::Postgres { "CREATE DOMAIN price AS numeric(10, 2);" } else { "" };
    let table = format!(
        "{domain} CREATE TABLE t (id bigint, total numeric(10, 2), rate float, paid boolean, day date, at timestamp, seen int, {more_columns});
         INSERT INTO t VALUES (9007199254740993, 1.5, 0.25, true, '2024-01-31', '2024-01-31 23:30:00', 86400, {more_values});
         INSERT INTO t (id) VALUES (9007199254740994);"
    );
    let more_names = Vec::from_iter(more_columns.split(", ").filter_map(|column| column.split(' ').next()));
    let fields = json!([&["id", "total", "rate", "paid", "day", "at", "seen"][..], &more_names].concat());
    let entity = format!(
        "sql = true\ntime_zone = 'America/New_York'\n[entities.t]\nshared = true\nfields = {fields}\nunix_time.seen = 's'"
    );
    let mut app = App::on(Db::of(kind, &table), &entity).await.checked();
    for zone in ["America/New_York", "Asia/Tokyo"] {
        let rows = app.in_zone(zone).rows(json!({ "entity": "t", "orderBy": [{ "field": "id" }] })).await;
        let lists = rows
            .as_array()
            .unwrap()
            .iter()
            .map(|row| Value::from_iter(row.as_object().unwrap().values().cloned()));
        assert_eq!(app.sql_rows("SELECT * FROM t ORDER BY id").await, Value::from_iter(lists), "{zone}");
    }
    let described = app.call("data_describe", json!({ "entity": "t" })).await.unwrap();
    let headings = described["entities"][0]["fields"]
        .as_array()
        .unwrap()
        .iter()
        .map(|field| json!({ "name": field["name"], "type": field["type"] }));
    let empty = app.sql("WITH w AS (SELECT * FROM t) SELECT * FROM w WHERE id < 0").await.unwrap();
    assert_eq!(empty, json!({ "columns": Value::from_iter(headings), "rows": [], "truncated": false }));
    let first = if kind.is_mysql() { "doc->>'$.a[0]'" } else { "doc -> 'a' ->> 0" };
    assert_eq!(
        app.sql_rows(&format!("SELECT {first} IS NOT NULL AND paid FROM t WHERE total > 1")).await[0][0]
            .to_string()
            .replace("true", "1"),
        "1"
    );
}

#[tokio::test]
async fn in_sqlite_a_boolean_that_is_stored_as_a_word_is_one_or_zero() {
    let table = "CREATE TABLE t (paid boolean); INSERT INTO t VALUES ('t'), (1), ('f')";
    let app = App::new(table, "sql = true\n[entities.t]\nshared = true\nfields = ['paid']").await;
    for test in ["paid", "paid = true", "paid = 1", "paid = 't'"] {
        assert_eq!(
            app.sql_rows(&format!("SELECT count(*) FROM t WHERE {test}")).await,
            json!([[2]]),
            "{test}"
        );
    }
}

#[tokio::test]
async fn sqlite_has_its_optional_math_and_percentiles() {
    let table = "CREATE TABLE t (n int); INSERT INTO t VALUES (1), (2), (4), (10), (NULL)";
    let app = App::new(table, "sql = true\n[entities.t]\nshared = true\nfields = ['n']").await;
    let math = "SELECT ceil(1.2), floor(3), sqrt('16'), pow(2, 3), log(100), log(2, 8), ln(0), sqrt(-1), mod(7, 2), exp('x')";
    assert_eq!(app.sql_rows(math).await, json!([[2.0, 3, 4.0, 8.0, 2.0, 3.0, null, null, 1.0, null]]));
    let percentiles =
        "SELECT median(n), percentile(n, 100), percentile_cont(n, 0.25), percentile_disc(n, 0.5) FROM t";
    assert_eq!(app.sql_rows(percentiles).await, json!([[3.0, 10.0, 1.75, 2.0]]));
    let moving = "SELECT median(n) OVER (ORDER BY n DESC ROWS 1 PRECEDING) FROM t";
    assert_eq!(app.sql_rows(moving).await, json!([[10.0], [7.0], [3.0], [1.5], [1.0]]));
}

#[tokio::test]
#[ignore = "needs PostgreSQL, which scripts/test installs"]
async fn days_and_hours_are_the_callers() {
    let table = "CREATE TABLE t (org int, plain timestamp, zoned timestamptz);
        INSERT INTO t VALUES (1, '2024-01-31 23:30', '2024-01-31 23:30+00'), (1, now() AT TIME ZONE 'UTC', now());";
    let entity = "sql = true\n[entities.t]\ntenant = 'org'\nfields = ['plain', 'zoned']";
    let mut app = App::on(Db::of(DatabaseKind::Postgres, table), entity).await;
    let local = "SELECT plain::date, zoned::date, extract(hour FROM plain)::int, (plain AT TIME ZONE 'UTC' AT TIME ZONE 'Europe/Paris')::text FROM t WHERE plain < '2025-01-01'";
    assert_eq!(app.sql_rows(local).await, json!([["2024-01-31", "2024-01-31", 23, "2024-02-01 00:30:00"]]));
    assert_eq!(
        app.in_zone("Asia/Tokyo").sql_rows(local).await,
        json!([["2024-02-01", "2024-02-01", 8, "2024-02-01 00:30:00"]])
    );
    for test in ["plain > now() - interval '1 hour'", "plain BETWEEN '2024-02-01' AND '2024-02-01 09:00'"] {
        assert_eq!(
            app.sql_rows(&format!("SELECT count(*) FROM t WHERE {test}")).await,
            json!([[1]]),
            "{test}"
        );
    }
}

async fn a_test_of_a_key_is_copied_behind_the_barrier(kind: DatabaseKind) {
    let world = super::world::World::usual(kind).await;
    let statement = |sql: &str| {
        let call = ambit_engine::authorize(
            &world.app.engine.snapshot(),
            world.app.caller(),
            "data_sql",
            json!({ "sql": sql }),
            jiff::Timestamp::now(),
        );
        let explained = call.ok().unwrap().plan().action.explain().unwrap();
        explained["statements"][0]["sql"].as_str().unwrap().replace(['"', '`'], "")
    };
    let barrier = match kind {
        DatabaseKind::Postgres => "OFFSET 0",
        DatabaseKind::MySql(_) => "LIMIT 18446744073709551615",
        DatabaseKind::Sqlite => "LIMIT -1",
    };
    let joined = statement(
        "SELECT 1 FROM carts k JOIN lines l ON l.cart_id = k.id WHERE k.id = 3 AND 1 / l.qty = 1 AND k.name <> 'text to bind'",
    );
    assert!(
        joined.contains(&format!("WHERE k.id = 3 {barrier}"))
            && joined.contains(&format!("WHERE l.cart_id = 3 {barrier}")),
        "{joined}"
    );
    assert!(!joined.contains("text to bind"), "{joined}");
    let correlated = statement(
        "SELECT (SELECT count(*) FROM orders o WHERE o.customer_id = c.id) FROM customers c WHERE tier = 'paid'",
    );
    assert!(
        // In MySQL, a table in FROM cannot refer to an outer query.
        correlated.contains(&format!("WHERE o.customer_id = c.id {barrier}")) != kind.is_mysql()
            && correlated.contains(&format!("WHERE c.tier IN (1) {barrier}")),
        "{correlated}"
    );
}
