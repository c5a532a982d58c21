use serde_json::{Value, json};

use super::app;
use crate::{
    engines::{DatabaseKind, on_mysql_servers},
    support::{assert_refused, count, create, update},
};

on_mysql_servers!(
    each_type_is_read_found_written_and_undone,
    a_zero_date_is_no_day,
    an_operation_takes_binary_uuids_and_a_limit,
    times_need_no_named_zones,
    an_enum_whose_labels_have_moved_is_not_misread,
);

async fn each_type_is_read_found_written_and_undone(kind: DatabaseKind) {
    let uuids = ["0b7f3a52-9c1e-4d6a-8f20-5e4c3b2a1d09", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"];
    let cases = [
        ("tinyint(1)", "2", json!(true), json!(false)),
        ("tinyint", "2", json!(2), json!(-128)),
        ("bit(1)", "b'1'", json!(true), json!(false)),
        ("bit(12)", "b'100000001'", json!(257), json!(4095)),
        (
            "bigint unsigned",
            "18446744073709551615",
            json!("18446744073709551615"),
            json!("9223372036854775808"),
        ),
        ("int(5) zerofill", "7", json!(7), json!(8)),
        (
            "decimal(30, 2)",
            "1234567890123456789012345.60",
            json!("1234567890123456789012345.60"),
            json!("0.10"),
        ),
        ("double(8, 2)", "3.333", json!("3.33"), json!("0.10")),
        ("float", "0.1", json!(0.1), json!(2.7)),
        ("enum('2', '1', 'it''s')", "'1'", json!("1"), json!("it's")),
        ("set('a', 'b')", "'b,a'", json!("a,b"), json!("b")),
        ("year", "1999", json!(1999), json!(2155)),
        ("date", "'2024-02-29'", json!("2024-02-29"), json!("1000-01-01")),
        (
            "datetime(3)",
            "'2024-01-31 23:30:00.25'",
            json!("2024-01-31T23:30:00.25Z"),
            json!("2025-01-01T00:00:00Z"),
        ),
        (
            "timestamp NULL",
            "'2024-01-31 23:30:00'",
            json!("2024-01-31T23:30:00Z"),
            json!("2025-01-01T00:00:00Z"),
        ),
        ("time", "'-25:00:00'", json!("-25:00:00"), json!("08:30:00")),
        ("binary(16)", &format!("X'{}'", uuids[0].replace('-', "")), json!(uuids[0]), json!(uuids[1])),
        ("char(5)", "'é😀'", json!("é😀"), json!("a\\'b")),
        ("varchar(5) CHARSET latin1", "'é'", json!("é"), json!("ü")),
        ("json", r#"'{"a": [1, "é"]}'"#, json!({ "a": [1, "é"] }), json!({ "b": null })),
    ];
    for (declared, stored, shown, new) in cases {
        let sql =
            format!("CREATE TABLE t (id int PRIMARY KEY, v {declared}); INSERT INTO t VALUES (1, {stored})");
        let app =
            app(kind, &sql, "[entities.t]\nshared = true\nfields = ['id', 'v']\nwritable = ['id', 'v']")
                .await;
        let before = app.db.mysql("SELECT hex(v) FROM t");
        let values = async || app.column("v", json!({ "entity": "t" })).await;
        assert_eq!(values().await, json!([shown]), "{declared}");

        let updated = app.propose("data_update", update("t", 1, json!({ "v": new }))).await;
        let updated = updated.unwrap_or_else(|error| panic!("{declared}: {error:?}"));
        assert_eq!(values().await, json!([new]), "{declared}");
        app.undo(&updated.run_id).await.unwrap_or_else(|error| panic!("{declared}: {error:?}"));
        assert_eq!(app.db.mysql("SELECT hex(v) FROM t"), before, "{declared}");

        app.call("data_create", create("t", json!({ "id": 2, "v": new }))).await.unwrap();
        if declared != "json" {
            assert_eq!(app.ids_where("v", "eq", shown).await, json!([1]), "{declared}");
            let paged =
                app.column("id", json!({ "entity": "t", "orderBy": [{ "field": "v" }], "limit": 1 })).await;
            assert!(paged == json!([1, 2]) || paged == json!([2, 1]), "{declared}: {paged}");
        }
    }
}

async fn a_zero_date_is_no_day(kind: DatabaseKind) {
    let sql = "CREATE TABLE t (id int PRIMARY KEY, v date, note text); INSERT INTO t VALUES (1, '0000-00-00', ''), (2, '2024-02-29', '')";
    let app =
        app(kind, sql, "[entities.t]\nshared = true\nfields = ['id', 'v', 'note']\nwritable = ['v', 'note']")
            .await;
    let sorted = json!({ "entity": "t", "orderBy": [{ "field": "v" }], "limit": 1 });
    assert_eq!(app.column("v", sorted.clone()).await, json!(["0000-00-00", "2024-02-29"]));
    assert_eq!(app.ids_where("v", "lt", json!("2025-01-01")).await, json!([2]));
    let earliest = json!({ "entity": "t", "metrics": [{ "fn": "min", "field": "v", "as": "day" }] });
    assert_eq!(app.totals(earliest).await, json!([{ "day": "2024-02-29" }]));

    app.call("data_update", update("t", 1, json!({ "note": "new" }))).await.unwrap();
    let dated = app.propose("data_update", update("t", 1, json!({ "v": "2025-01-01" }))).await.unwrap();
    app.undo(&dated.run_id).await.unwrap();
    assert_eq!(app.column("v", sorted).await[0], "0000-00-00");
}

/// The test servers have loaded none.
async fn times_need_no_named_zones(kind: DatabaseKind) {
    let sql = "CREATE TABLE t (id int PRIMARY KEY, plain datetime, zoned timestamp NULL);
        INSERT INTO t VALUES (1, '2024-01-31 18:30', '2024-01-31 23:30'), (2, '2024-06-30 18:30', '2024-06-30 22:30')";
    let contract = "sql = true\ntime_zone = 'America/New_York'
        [entities.t]\nshared = true\nfields = ['id', 'plain', 'zoned']\nwritable = ['plain', 'zoned']";
    let mut app = app(kind, sql, contract).await;
    assert_eq!(app.db.mysql("SELECT CONVERT_TZ(NOW(), 'UTC', 'Europe/Paris')"), "");
    app.in_zone("Europe/Paris");
    for field in ["plain", "zoned"] {
        let times = json!(["2024-02-01T00:30:00+01:00", "2024-07-01T00:30:00+02:00"]);
        assert_eq!(app.column(field, json!({ "entity": "t" })).await, times);
        assert_eq!(app.ids_where(field, "eq", times[1].clone()).await, json!([2]));
        let by_month = json!({ "entity": "t", "metrics": count(), "groupBy": [{ "field": field, "bucket": "month", "as": "m" }] });
        let months = Value::from_iter(
            app.totals(by_month).await.as_array().unwrap().iter().map(|row| row["m"].clone()),
        );
        assert_eq!(months, json!(["2024-02-01", "2024-07-01"]));
        let hours =
            format!("SELECT day({field}), hour({field}) FROM t WHERE {field} >= '2024-02-01' ORDER BY id");
        assert_eq!(app.sql_rows(&hours).await, json!([[1, 0], [1, 0]]));
    }
    for (id, time) in [(1, "2025-01-01T12:00:00Z"), (2, "2025-07-01T12:00:00Z")] {
        app.call("data_update", update("t", id, json!({ "plain": time, "zoned": time }))).await.unwrap();
    }
    let stored = "2025-01-01 07:00:00|2025-01-01 12:00:00\n2025-07-01 08:00:00|2025-07-01 12:00:00";
    assert_eq!(app.db.mysql("SELECT plain, zoned FROM t"), stored);
}

async fn an_enum_whose_labels_have_moved_is_not_misread(kind: DatabaseKind) {
    let sql =
        "CREATE TABLE t (id int PRIMARY KEY, v enum('a', 'b')); INSERT INTO t VALUES (1, 'a'), (2, 'b')";
    let app = app(kind, sql, "[entities.t]\nshared = true\nfields = ['id', 'v']").await;
    assert_eq!(app.ids_where("v", "eq", json!("a")).await, json!([1]));
    app.db.mysql("ALTER TABLE t MODIFY v enum('a', 'b', 'added'); INSERT INTO t VALUES (3, 'added')");
    assert_eq!(app.ids_where("v", "eq", json!("b")).await, json!([2]));
    let greatest = json!({ "entity": "t", "metrics": [{ "fn": "max", "field": "v", "as": "v" }] });
    assert_eq!(app.call("data_aggregate", greatest).await.unwrap()["rows"], json!([{ "v": "added" }]));

    app.db.mysql("ALTER TABLE t MODIFY v enum('b', 'a', 'added')");
    assert_refused(app.call("data_query", json!({ "entity": "t" })).await, "schema_changed", "");
}

async fn an_operation_takes_binary_uuids_and_a_limit(kind: DatabaseKind) {
    let uuid = "0b7f3a52-9c1e-4d6a-8f20-5e4c3b2a1d09";
    let sql = format!(
        "CREATE TABLE t (id binary(16), n int); INSERT INTO t VALUES (X'{0}', 1), (X'{0}', 2), (X'{0}', 3), (NULL, 0)",
        uuid.replace('-', "")
    );
    let contract = "[operations.find]\ndescription = 'It.'\nrisk = 'R1'\nshared = true
        sql = 'SELECT n FROM t WHERE id = {id} AND id IN ({ids}) ORDER BY n LIMIT {skip}, {most}'
        parameters = { id.type = 'text', ids = { type = 'text', list = true }, skip.type = 'integer', most.type = 'integer' }";
    let found = app(kind, &sql, contract)
        .await
        .call("find", json!({ "id": uuid, "ids": [uuid], "skip": 1, "most": 1 }))
        .await;
    assert_eq!(found.unwrap()["rows"], json!([{ "n": 2 }]));
}
