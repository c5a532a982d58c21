use serde_json::json;

use super::{app, db, inferred};
use crate::support::{assert_refused, count, create, update};

const TYPES: &str = r#"
    CREATE TYPE mood AS ENUM ('sad', 'fine', 'glad');
    CREATE DOMAIN cents AS numeric(8, 2) CHECK (VALUE >= 0);
    CREATE DOMAIN feeling AS mood;
    CREATE TABLE t (
        id bigint PRIMARY KEY, big numeric, tags text[], moods mood[], prices numeric[], doc tsvector, naive timestamp,
        zoned timestamptz(3), day date, mood mood, feeling feeling, cost cents, uid uuid, span interval, body jsonb,
        raw bytea, flag bool, ratio real, code varchar(3)
    );
    INSERT INTO t VALUES (
        9007199254740993, 12345678901234567890123456789012.10, '{"a,b",NULL}', '{glad,sad}', '{1.10}', 'a b', '2026-07-01 12:00',
        '2026-07-01 12:00Z', '2026-02-28', 'glad', 'sad', 1.5, 'A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11', '1 day 02:00', '{"a": [1]}',
        '\x00ff', true, 0.1, 'ß'
    );
    INSERT INTO t (id, big) VALUES (9007199254740992, 'NaN');"#;

#[tokio::test]
#[ignore = "needs PostgreSQL, which scripts/test installs"]
async fn every_type_is_read_filtered_written_and_restored() {
    let fields = "['id', 'big', 'tags', 'moods', 'prices', 'naive', 'zoned', 'day', 'mood', 'feeling', 'cost', 'uid', 'span', 'body', 'raw', 'flag', 'ratio', 'code']";
    let app =
        app(TYPES, &format!("[entities.t]\nshared = true\nfields = {fields}\nwritable = {fields}")).await;
    let row = json!({
        "id": "9007199254740993", "big": "12345678901234567890123456789012.10", "tags": ["a,b", null], "moods": ["glad", "sad"],
        "prices": ["1.10"], "naive": "2026-07-01T12:00:00Z", "zoned": "2026-07-01T12:00:00Z", "day": "2026-02-28", "mood": "glad",
        "feeling": "sad", "cost": "1.50", "uid": "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11", "span": "1 day 02:00:00", "body": { "a": [1] },
        "raw": { "base64": "AP8=" }, "flag": true, "ratio": 0.1, "code": "ß",
    });
    let rows = app.rows(json!({ "entity": "t", "limit": 1 })).await;
    assert_eq!((&rows[1], &rows[0]["big"], &rows[0]["day"]), (&row, &json!("NaN"), &json!(null)));
    assert!(app.dropped.iter().any(|dropped| dropped.name == "t.doc" && dropped.reason.contains("tsvector")));

    let mut values = row.as_object().unwrap().clone();
    for (field, value) in
        values.iter().filter(|(field, _)| !["tags", "moods", "prices", "body"].contains(&field.as_str()))
    {
        for (op, value) in [("eq", value.clone()), ("in", json!([value, value]))] {
            assert_eq!(app.ids_where(field, op, value).await, json!([row["id"]]), "{field} {op}");
        }
        assert_eq!(
            app.rows(json!({ "entity": "t", "limit": 1, "orderBy": [{ "field": field }] }))
                .await
                .as_array()
                .unwrap()
                .len(),
            2
        );
        let lowest = app.totals(json!({ "entity": "t", "metrics": [{ "fn": "min", "field": field, "as": "x" }], "where": [{ "field": "day", "op": "not_null" }] })).await;
        assert_eq!(&lowest[0]["x"], value, "{field}");
    }
    assert_eq!(app.ids_where("code", "contains", json!("SS")).await, json!([row["id"]]));
    assert_eq!(app.ids_where("mood", "gt", json!("fine")).await, json!([row["id"]]));

    values.remove("id");
    values["big"] = json!("1.25");
    let before = app.db.psql("SELECT t FROM t ORDER BY id");
    let copied = app.propose("data_update", update("t", 9_007_199_254_740_992, json!(values))).await.unwrap();
    assert!(values.iter().all(|(field, value)| copied.result["row"][field] == *value), "{}", *copied.result);
    values.values_mut().for_each(|value| *value = json!(null));
    let cleared =
        app.propose("data_update", update("t", 9_007_199_254_740_993, json!(values))).await.unwrap();
    for write in [cleared, copied] {
        app.undo(&write.run_id).await.unwrap();
    }
    assert_eq!(app.db.psql("SELECT t FROM t ORDER BY id"), before);
}

#[tokio::test]
#[ignore = "needs PostgreSQL, which scripts/test installs"]
async fn a_value_that_does_not_fit_names_its_field() {
    let app = inferred(db(TYPES), None, &["t"]).await;
    for (field, value, saying) in [
        ("day", "2026-02-30", "real date"),
        ("mood", "meh", "`sad`, `fine`"),
        ("uid", "x", "UUID"),
        ("code", "\0", "NUL"),
    ] {
        let query = json!({ "entity": "t", "where": [{ "field": field, "op": "eq", "value": value }] });
        assert_refused(app.call("data_query", query).await, "invalid_arguments", saying);
    }
    for (field, value, reason) in [
        ("code", json!("long"), "invalid_arguments"),
        ("zoned", json!("2026-01-01T00:00:00.0001Z"), "invalid_arguments"),
        ("tags", json!("a"), "invalid_arguments"),
        ("span", json!("soon"), "invalid_arguments"),
        ("cost", json!("-1"), "constraint_failed"),
    ] {
        assert_refused(
            app.call("data_update", update("t", 9_007_199_254_740_992, json!({ field: value }))).await,
            reason,
            &format!("`{field}`"),
        );
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL, which scripts/test installs"]
async fn a_tenant_that_does_not_fit_its_column_matches_no_row() {
    let uuid = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11";
    for (declared, tenant) in [("uuid", uuid), ("smallint", "1"), ("char(4)", "ab"), ("numeric", "1")] {
        let sql = format!(
            "CREATE TABLE t (id serial PRIMARY KEY, org {declared}, v text); INSERT INTO t (org) VALUES ('{tenant}')"
        );
        let mut app = inferred(db(&sql), Some("org"), &["t"]).await;
        app.as_tenant(tenant).call("data_create", create("t", json!({}))).await.unwrap();
        for (tenant, rows) in [(tenant, 2), ("01", 0), ("ab ", 0), ("99999999999", 0), ("x' OR '1' = '1", 0)]
        {
            assert_eq!(
                app.as_tenant(tenant).totals(json!({ "entity": "t", "metrics": count() })).await[0]["n"],
                rows,
                "{declared} {tenant}"
            );
        }
        assert!(app.call("data_create", create("t", json!({}))).await.is_err());
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL, which scripts/test installs"]
async fn times_without_a_zone_totals_and_computed_fields_are_as_on_sqlite() {
    let sql = "CREATE TABLE t (id int PRIMARY KEY, at timestamp, ms bigint, price numeric(10, 2), n int, secret int);
        INSERT INTO t VALUES (1, '2026-06-30 23:30', 1782862200000, 0.10, 1, 0), (2, '2026-07-01 00:30', 0, 0.20, 1, 0), (3, NULL, NULL, 0.40, 2, 0)";
    let contract = "time_zone = 'Europe/Lisbon'\n[entities.t]\nshared = true\nfields = ['id', 'at', 'ms', 'price', 'n']\nunix_time.ms = 'ms'\nroles.secret = ['boss']
        computed.amount = { sql = 'price * n / 3', type = 'decimal', scale = 2 }\ncomputed.leak = { sql = 'SECRET + 1', type = 'integer' }";
    let mut answers = Vec::new();
    for mut app in [
        app(sql, contract).await,
        crate::support::App::new(&sql.replace("0.40, 2", "0.40, 2.0"), &contract.replace("/ 3", "/ 3.0"))
            .await,
    ] {
        app.in_zone("America/Sao_Paulo");
        let metrics = [("sum", "price"), ("avg", "price"), ("avg", "n"), ("sum", "amount"), ("max", "ms")];
        let metrics = Vec::from_iter(metrics.iter().map(|(function, field)| json!({ "fn": function, "field": field, "as": format!("{function} {field}") })));
        answers.push(json!([
            app.rows(json!({ "entity": "t" })).await,
            app.totals(json!({ "entity": "t", "metrics": metrics })).await,
            app.totals(
                json!({ "entity": "t", "metrics": metrics, "groupBy": [{ "field": "at", "bucket": "week" }] })
            )
            .await,
            app.ids_where("at", "gte", json!("2026-06-30T23:00:00Z")).await,
            app.ids_where("ms", "eq", json!("2026-06-30")).await,
        ]));
    }
    assert_eq!(answers[0], answers[1]);
    assert_eq!(
        (&answers[0][0][0]["at"], answers[0][0][0].get("leak")),
        (&json!("2026-06-30T19:30:00-03:00"), None)
    );
}

#[tokio::test]
#[ignore = "needs PostgreSQL, which scripts/test installs"]
async fn a_day_is_the_callers_in_a_zone_named_like_an_abbreviation() {
    let sql = "CREATE TABLE t (id int PRIMARY KEY, at timestamptz, naive timestamp);
        INSERT INTO t VALUES (1, '2026-07-01 22:30Z', '2026-07-02 00:30'), (2, '2026-07-01 23:30Z', NULL)";
    let mut app =
        app(sql, "time_zone = 'CET'\n[entities.t]\nshared = true\nfields = ['id', 'at', 'naive']").await;
    let by_day =
        json!({ "entity": "t", "metrics": count(), "groupBy": [{ "field": "at", "bucket": "day" }] });
    let day = |day: &str, rows: u8| json!({ "at": day, "n": rows });
    assert_eq!(app.in_zone("CET").totals(by_day.clone()).await, json!([day("2026-07-02", 2)]));
    assert_eq!(app.in_zone("WET").totals(by_day).await, json!([day("2026-07-01", 1), day("2026-07-02", 1)]));
    assert_eq!(app.ids_where("naive", "eq", json!("2026-07-01T22:30:00Z")).await, json!([1]));
}

#[tokio::test]
#[ignore = "needs PostgreSQL, which scripts/test installs"]
async fn numbers_in_json_keep_every_digit() {
    const LONG: [&str; 2] = ["123456789012345678901234567", "0.12345678901234567890123"];
    let contract = "[entities.t]\nshared = true\nfields = ['id', 'body']\nwritable = ['body']";
    let app =
        app("CREATE TABLE t (id int PRIMARY KEY, body jsonb); INSERT INTO t VALUES (1, '[]')", contract)
            .await;
    let exact = format!("[{}]", LONG.join(", "));
    let typed = format!(r#"{{ "entity": "t", "key": {{ "id": 1 }}, "values": {{ "body": {exact} }} }}"#);
    app.call("data_update", ambit_core::long_numbers::parse_arguments(&typed).unwrap()).await.unwrap();
    assert_eq!(app.db.psql("SELECT body FROM t"), exact);

    assert_eq!(app.column("body", json!({ "entity": "t" })).await, json!([LONG]));
    app.call("data_update", update("t", 1, json!({ "body": [LONG[0], "edited"] }))).await.unwrap();
    assert_eq!(app.db.psql("SELECT body FROM t"), format!(r#"[{}, "edited"]"#, LONG[0]));
}
