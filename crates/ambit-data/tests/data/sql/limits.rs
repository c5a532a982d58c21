//! A query is stopped by the limits on its size, time and memory.

use std::time::{Duration, Instant};

use fastrand::Rng;
use serde_json::json;

use super::world::{ENTITIES, World};
use crate::{
    engines::{DatabaseKind, Db, on_every_engine},
    support::{App, assert_refused},
};

const COUNTING: &str = "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n)";

on_every_engine!(
    a_query_past_a_limit_on_its_size_is_refused_quickly,
    an_endless_query_ends_at_the_timeout,
    a_query_that_builds_huge_values_is_stopped,
    a_result_has_at_most_200_rows_and_says_when_it_is_cut,
);

async fn a_query_past_a_limit_on_its_size_is_refused_quickly(kind: DatabaseKind) {
    let World { app, .. } = World::usual(kind).await;
    let doubling =
        String::from_iter((1..40).map(|n| format!(", w{n} AS (SELECT a + a AS a FROM w{})", n - 1)));
    let cases = [
        (format!("SELECT '{}'", "x".repeat(70_000)), "at most 65536 bytes"),
        (format!("SELECT 1{}", "+1".repeat(4000)), "at most 8000 words"),
        (format!("SELECT 1{}", "+1".repeat(3900)), "too many operators"),
        (format!("SELECT 1{}", " UNION SELECT 1".repeat(2000)), "too many operators"),
        (format!("SELECT {}1{}", "(".repeat(2000), ")".repeat(2000)), "nested too deeply"),
        (format!("SELECT * FROM {}orders{}", "(".repeat(2000), ")".repeat(2000)), "nested too deeply"),
        (format!("SELECT {}", "position(CASE WHEN ceil(CAST(".repeat(20)), "Expected"),
        (format!("SELECT {} FROM orders", ["*"; 100].join(",")), "at most 500 columns"),
        (format!("WITH w0 AS (SELECT id AS a FROM orders){doubling} SELECT * FROM w39"), "too large"),
        (
            format!("SELECT 1 FROM orders{}", String::from_iter((0..64).map(|n| format!(", orders o{n}")))),
            "so many tables",
        ),
    ];
    for (sql, saying) in cases {
        let started = Instant::now();
        assert_refused(app.sql(&sql).await, "sql_refused", saying);
        assert!(started.elapsed() < Duration::from_secs(5), "{}", &sql[..40]);
    }
    assert_eq!(app.sql_rows(&format!("SELECT 1{}", " + 1".repeat(390))).await, json!([[391]]));
    let list = Vec::from_iter((0..3000).map(|n| format!("'{n}'"))).join(",");
    assert_eq!(
        app.sql_rows(&format!("SELECT count(*) FROM orders WHERE id IN ({list})")).await,
        json!([[6]])
    );
}

async fn an_endless_query_ends_at_the_timeout(kind: DatabaseKind) {
    let World { app, .. } =
        World::new(kind, &format!("timeout_ms = 700\n{ENTITIES}"), &mut Rng::with_seed(1)).await;
    let cross_join = String::from_iter((0..16).map(|n| format!(", products p{n}")));
    assert_refused(
        app.sql(&format!("SELECT sum(products.id) FROM products{cross_join}")).await,
        "timeout",
        "",
    );
    // MySQL may first reach its limit on the steps of a recursion.
    let reason =
        app.refusal("data_sql", json!({ "sql": format!("{COUNTING} SELECT count(*) FROM n") })).await;
    assert!(reason == "timeout" || (kind.is_mysql() && reason == "sql_failed"), "{reason}");
    assert_eq!(app.sql_rows("SELECT count(*) FROM orders").await, json!([[6]]));
}

async fn a_query_that_builds_huge_values_is_stopped(kind: DatabaseKind) {
    let World { app, .. } =
        World::new(kind, &format!("sql_memory_mib = 8\n{ENTITIES}"), &mut Rng::with_seed(1)).await;
    let long = "x".repeat(1000);
    let mut queries = vec![format!(
        "SELECT length(replace(replace(replace('{long}', 'x', '{long}'), 'x', '{long}'), 'x', '{long}'))"
    )];
    if !kind.is_mysql() {
        queries.extend([
            "WITH RECURSIVE s (v) AS (SELECT CAST('x' AS text) UNION ALL SELECT v || v FROM s) SELECT max(length(v)) FROM s".to_owned(),
            format!("{COUNTING} SELECT length(string_agg('{long}', '')) FROM (SELECT * FROM n LIMIT 100000) AS few"),
        ]);
    }
    queries.extend(match kind {
        DatabaseKind::MySql(_) => vec![
            "SELECT repeat('x', 500000000)".into(),
            "SELECT length(lpad('x', id * 100000000, 'y')) FROM orders".into(),
            "SELECT length(hex(hex(hex(repeat('x', 500000)))))".into(),
            format!("SELECT length(group_concat('{long}')) FROM products{}", String::from_iter((0..5).map(|n| format!(", products p{n}")))),
        ],
        DatabaseKind::Postgres => vec![
            "SELECT translate(repeat('a', 1000000), repeat('b', 100000), '')".into(),
            "SELECT repeat('a', 1000000) LIKE '%' || repeat('a', 100000) || 'b'".into(),
            format!("SELECT cardinality(ARRAY[{}]) FROM (SELECT repeat('x', 8000000) AS x) AS t", ["x"; 60].join(", ")),
            format!("SELECT length(t::text) FROM {}(SELECT '\"') AS t{}", "(SELECT t AS r FROM ".repeat(30), " OFFSET 0) AS t".repeat(30)),
            "SELECT repeat('x', 500000000)".into(),
            "SELECT CAST(lpad('x', id * 100000000) AS int) FROM orders".into(),
            "SELECT format('%500000000s', 'x')".into(),
            "WITH RECURSIVE s (v) AS (SELECT ARRAY[1] UNION ALL SELECT ARRAY[v, v, v, v, v, v, v, v, v, v, v, v, v, v, v, v, v, v] FROM s) SELECT count(*) FROM s".into(),
            format!("{COUNTING} SELECT cardinality(ARRAY(SELECT i FROM n))"),
        ],
        DatabaseKind::Sqlite => vec![
            "SELECT printf('%.*c', 500000000, 'x')".into(),
            format!("{COUNTING} SELECT i, '{long}' || i FROM n ORDER BY i DESC"),
            format!("{COUNTING} SELECT median(i) FROM n"),
            format!("SELECT {} FROM orders", ["printf('%.*c', 1000000 + id, 'x')"; 30].join(", ")),
            "SELECT trim(printf('%.*c', 1000000, 'x'), printf('%.*c', 1000000, 'y') || 'x')".into(),
        ],
    });
    for sql in queries {
        let outcome = app.sql(&sql).await.map(|_| sql.clone());
        assert_refused(outcome, "sql_failed", "8 MiB of memory");
    }
    assert_eq!(app.sql_rows("SELECT count(*) FROM orders").await, json!([[6]]));
}

async fn a_result_has_at_most_200_rows_and_says_when_it_is_cut(kind: DatabaseKind) {
    let World { app, .. } = World::usual(kind).await;
    let long = "x".repeat(3000);
    // MySQL finishes a recursion before it returns any of its rows.
    let counting =
        if kind.is_mysql() { COUNTING.replace("FROM n", "FROM n WHERE i < 999") } else { COUNTING.into() };
    let cases = [
        (format!("{counting} SELECT i FROM n"), 200, true),
        (format!("{counting} SELECT i FROM n LIMIT 200"), 200, false),
        ("SELECT id FROM orders ORDER BY id LIMIT 5".into(), 5, false),
        (format!("SELECT '{long}{long}{long}'"), 1, true),
        (format!("{counting} SELECT '{long}' AS v FROM n LIMIT 100"), 86, true),
    ];
    for (sql, rows, is_truncated) in cases {
        let result = app.sql(&sql).await.unwrap();
        assert_eq!(
            (result["rows"].as_array().unwrap().len(), &result["truncated"]),
            (rows, &json!(is_truncated)),
            "{}",
            &sql[..30]
        );
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL, which scripts/test installs"]
async fn a_query_that_ignores_its_cancellation_keeps_its_connection() {
    // The operator's own expression has no checks, and the server cannot interrupt it.
    let entity = "sql = true\ntimeout_ms = 200\nmax_connections = 2\n[entities.t]\ntenant = 'org'\nfields = ['size']\n\
        computed.slow = { sql = \"translate(repeat('a', size), repeat('b', size), '')\", type = 'text' }";
    let table = "CREATE TABLE t (org int, size int); INSERT INTO t VALUES (1, 35000);";
    let app = App::on(Db::of(DatabaseKind::Postgres, table), entity).await;
    let running = "SELECT count(*) FROM pg_stat_activity \
        WHERE datname = current_database() AND state = 'active' AND pid <> pg_backend_pid()";
    for _ in 0..3 {
        assert_refused(app.sql("SELECT slow FROM t").await, "timeout", "");
        assert!(app.db.psql(running).trim().parse::<u8>().unwrap() <= 1);
    }
}
