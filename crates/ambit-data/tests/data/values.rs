//! Stored values → JSON, and back as conditions.

use serde_json::json;

use crate::support::{App, count, values};

#[tokio::test]
async fn each_type_has_its_json_form_and_a_stray_cell_is_returned_as_stored() {
    let cases: &[(&str, &[&str], _)] = &[
        (
            "BIGINT",
            &["9007199254740991", "9007199254740993", "-9007199254740992", "'n/a'", "1.5"],
            json!([9_007_199_254_740_991_i64, "9007199254740993", "-9007199254740992", "n/a", 1.5]),
        ),
        (
            "NUMERIC(10,2)",
            &["1", "1.1", "0.1 + 0.2", "-2.675", "NULL", "'NaN'"],
            json!(["1.00", "1.10", "0.30", "-2.68", null, "NaN"]),
        ),
        ("DECIMAL", &["1", "1.25", "1e21"], json!(["1", "1.25", "1000000000000000000000"])),
        (
            "DECIMAL TEXT(40,2)",
            &["'12345678901234567890123456789012.10'"],
            json!(["12345678901234567890123456789012.10"]),
        ),
        ("REAL", &["1.5", "9e999"], json!([1.5, "Infinity"])),
        ("BOOLEAN", &["0", "1", "2"], json!([false, true, 2])),
        (
            "DATE",
            &["'2026-01-31'", "'2026-01-31 00:00:00'", "'soon'"],
            json!(["2026-01-31", "2026-01-31", "soon"]),
        ),
        ("JSON", &[r#"'{"a":[1,null]}'"#, "'not json'"], json!([{ "a": [1, null] }, "not json"])),
        ("JSON", &["'[123456789012345678901234567, 1.5]'"], json!([["123456789012345678901234567", 1.5]])),
        ("BLOB", &["x'00ff'"], json!([{ "base64": "AP8=" }])),
        (
            "TEXT",
            &["'a' || char(0) || 'b'", "CAST(x'61ff' AS TEXT)", "90210"],
            json!(["a\0b", "a\u{fffd}", "90210"]),
        ),
        ("", &["1", "'1'"], json!([1, "1"])),
    ];
    for (declared, stored, expected) in cases {
        assert_eq!(
            &values(declared, stored).await.column("v", json!({ "entity": "t" })).await,
            expected,
            "{declared}"
        );
    }
}

#[tokio::test]
async fn a_large_id_is_accepted_back_and_never_matches_its_neighbour() {
    for declared in ["INTEGER", ""] {
        let app = values(declared, &["9007199254740992", "9007199254740993"]).await;
        assert_eq!(app.ids_where("v", "eq", json!("9007199254740993")).await, json!([2]));
        assert_eq!(app.ids_where("v", "in", json!([9_007_199_254_740_992_i64])).await, json!([1]));
    }
}

#[tokio::test]
async fn totals_are_exact() {
    let total = async |declared, stored: &[&str], function| {
        let request = json!({ "entity": "t", "metrics": [{ "fn": function, "field": "v", "as": "x" }] });
        values(declared, stored).await.totals(request).await[0]["x"].take()
    };
    assert_eq!(total("NUMERIC(10,2)", &["0.99"; 400], "sum").await, "396.00");
    assert_eq!(total("NUMERIC(10,2)", &["0.1", "0.2", "NULL"], "avg").await, "0.15");
    assert_eq!(total("NUMERIC(10,2)", &["NULL"], "sum").await, json!(null));
    assert_eq!(total("NUMERIC(10,2)", &["1.5", "10", "''"], "max").await, "10.00");
    assert_eq!(total("INTEGER", &["9223372036854775807", "1"], "sum").await, "9223372036854775808");
    assert_eq!(total("INTEGER", &["1", "2", "''"], "avg").await, 1.5);
    assert_eq!(total("INTEGER", &["1", "2", "''"], "max").await, 2);
    assert_eq!(total("REAL", &["0.1", "0.2"], "sum").await, 0.3);
    assert_eq!(
        total("DECIMAL TEXT", &["'12345678901234567890.1'", "'0.01'"], "sum").await,
        "12345678901234567890.11"
    );
}

#[tokio::test]
async fn conditions_agree_with_the_values_that_are_shown() {
    let app = values("NUMERIC(10,2)", &["0.1 + 0.2", "0.31", "NULL", "''"]).await;
    assert_eq!(app.ids_where("v", "eq", json!("0.30")).await, json!([1]));
    assert_eq!(app.ids_where("v", "gt", json!(0.3)).await, json!([2]));
    assert_eq!(app.ids_where("v", "not_in", json!([0.3])).await, json!([2, 3, 4]));
    let app = values("INTEGER", &["2", "3", "''"]).await;
    assert_eq!(app.ids_where("v", "gt", json!(2.5)).await, json!([2]));
    assert_eq!(app.ids_where("v", "in", json!([])).await, json!([]));
    assert_eq!(app.ids_where("v", "in", json!("[2, 3]")).await, json!([1, 2]));
    assert_eq!(values("BOOLEAN", &["0", "1"]).await.ids_where("v", "eq", json!("true")).await, json!([2]));
    assert_eq!(
        values("BLOB", &["x'00'", "x'00ff'"]).await.ids_where("v", "eq", json!({ "base64": "AP8=" })).await,
        json!([2])
    );
}

#[tokio::test]
async fn text_matches_ignore_case_in_any_script_and_have_no_wildcards() {
    let app = values(
        "TEXT",
        &[
            "'SÃO PAULO'",
            "'Straße'",
            "'ΟΔΟΣ'",
            "'100%_\\'",
            "'İstanbul'",
            "'Sa' || char(771) || 'o'",
            "'x'' OR 1 --'",
        ],
    )
    .await;
    let cases = [
        ("são", json!([1, 6])),
        ("STRASSE", json!([2])),
        ("οδος", json!([3])),
        ("%", json!([4])),
        ("_\\", json!([4])),
        ("istanbul", json!([5])),
        ("' OR 1", json!([7])),
    ];
    for (text, ids) in cases {
        assert_eq!(app.ids_where("v", "contains", json!(text)).await, ids, "{text}");
        assert_eq!(app.column("id", json!({ "entity": "t", "search": text })).await, ids, "{text}");
    }
    assert_eq!(app.ids_where("v", "starts_with", json!("s")).await, json!([1, 2, 6]));
}

#[tokio::test]
async fn timestamps_are_instants_however_they_were_written() {
    let sql = "CREATE TABLE t (id INTEGER PRIMARY KEY, at DATETIME, day DATE); INSERT INTO t (at, day) VALUES
        ('2026-03-01 02:00:00', '2026-03-01'), ('2026-03-01T00:30:00.250Z', NULL), ('2026-03-01 09:00:00+09:00', NULL),
        ('9999-12-31 23:59:59Z', NULL)";
    let mut app = App::new(
        sql,
        "time_zone = 'Europe/Berlin'\n[entities.t]\nshared = true\nfields = ['id', 'at', 'day']",
    )
    .await;
    assert_eq!(
        app.column("at", json!({ "entity": "t", "orderBy": [{ "field": "at" }], "limit": 1 })).await,
        json!([
            "2026-03-01T00:00:00Z",
            "2026-03-01T00:30:00.25Z",
            "2026-03-01T01:00:00Z",
            "9999-12-31T23:59:59Z"
        ])
    );
    app.in_zone("America/Sao_Paulo");
    let first = app.rows(json!({ "entity": "t" })).await[0].take();
    assert_eq!(first, json!({ "id": 1, "at": "2026-02-28T22:00:00-03:00", "day": "2026-03-01" }));
    assert_eq!(app.ids_where("at", "eq", json!("2026-02-28")).await, json!([1, 2, 3]));
    assert_eq!(app.ids_where("at", "gt", json!("2026-02-28")).await, json!([4]));
    assert_eq!(app.ids_where("at", "lt", json!("2026-02-28T21:30:00")).await, json!([3]));
    assert_eq!(app.ids_where("day", "eq", json!("2026-03-01")).await, json!([1]));
}

#[tokio::test]
async fn buckets_start_on_their_first_local_day() {
    let mut app = values("DATETIME", &["'2026-04-01 01:00:00'"]).await;
    let firsts = [
        ("day", "2026-03-31"),
        ("week", "2026-03-30"),
        ("month", "2026-03-01"),
        ("quarter", "2026-01-01"),
        ("year", "2026-01-01"),
    ];
    for (bucket, first) in firsts {
        let request =
            json!({ "entity": "t", "metrics": count(), "groupBy": [{ "field": "v", "bucket": bucket }] });
        assert_eq!(app.in_zone("America/New_York").totals(request).await, json!([{ "v": first, "n": 1 }]));
    }
    let request =
        json!({ "entity": "t", "metrics": count(), "groupBy": [{ "field": "v", "bucket": "month" }] });
    assert_eq!(
        values("DATE", &["'2026-04-01'"]).await.in_zone("America/New_York").totals(request).await[0]["v"],
        "2026-04-01"
    );
}

#[tokio::test]
async fn a_day_on_which_clocks_change_is_whole() {
    let stored =
        ["'2026-10-24 21:59:59'", "'2026-10-24 22:00:00'", "'2026-10-25 22:59:59'", "'2026-10-25 23:00:00'"];
    let mut app = values("DATETIME", &stored).await;
    assert_eq!(app.in_zone("Europe/Berlin").ids_where("v", "eq", json!("2026-10-25")).await, json!([2, 3]));
}

#[tokio::test]
async fn a_value_of_the_wrong_type_is_an_error_that_names_the_field() {
    let cases = [
        ("DATE", json!("2026-02-30")),
        ("DATETIME", json!("yesterday")),
        ("INTEGER", json!(1e17)),
        ("NUMERIC", json!("1e999999999")),
        ("TEXT", json!(null)),
    ];
    for (declared, value) in cases {
        let query = json!({ "entity": "t", "where": [{ "field": "V", "op": "eq", "value": value }] });
        let error = values(declared, &["NULL"]).await.call("data_query", query).await.unwrap_err();
        assert!(error.to_string().starts_with("invalid_arguments: In the condition on `v`"), "{error}");
    }
}

#[tokio::test]
async fn times_stored_as_counts_are_noticed_and_can_be_declared() {
    for (unit, count) in [("ms", "1709251200500"), ("s", "1709251200.5")] {
        let sql = format!(
            "CREATE TABLE t (id INTEGER PRIMARY KEY, at DATETIME); INSERT INTO t (at) VALUES (CAST({count} AS INTEGER)), ({count}), (NULL)"
        );
        let entity = "[entities.t]\nshared = true\nfields = ['id', 'at']";
        let remedy = format!(r#"unix_time = {{ "at" = "{unit}" }}"#);
        assert!(App::new(&sql, entity).await.problems[0].message.contains(&remedy));

        let app = App::new(&sql, &format!("time_zone = 'Asia/Tokyo'\n{entity}\n{remedy}")).await;
        assert_eq!(app.problems, []);
        assert_eq!(app.column("at", json!({ "entity": "t" })).await[1], "2024-03-01T00:00:00.5Z");
        assert_eq!(app.ids_where("at", "eq", json!("2024-03-01")).await, json!([1, 2]));
    }
}

#[tokio::test]
async fn the_habits_of_common_frameworks_are_understood() {
    let times = [
        "'2026-01-31 11:00:00 +0100 CET m=+0.1'",
        "'2026-01-31 10:00:00 UTC'",
        "'2026-01-31 07:00:00 -03:00'",
    ];
    assert_eq!(
        values("DATETIME", &times).await.ids_where("v", "eq", json!("2026-01-31T10:00:00Z")).await,
        json!([1, 2, 3])
    );
    assert_eq!(values("TINYINT(1)", &["0", "1"]).await.ids_where("v", "eq", json!(true)).await, json!([2]));
    assert!(values("BOOLEAN", &["'maybe'"]).await.problems[0].message.contains("no boolean"));
}
