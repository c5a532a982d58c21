//! SQLite lets a column hold values of another type. No answer passes over one in silence.

use serde_json::json;

use crate::support::{App, assert_refused, count, update, values};

#[tokio::test]
async fn an_answer_that_depends_on_an_unreadable_value_is_refused() {
    let cases = [
        ("NUMERIC(10, 2)", "12.5", "'1,200.00'", json!(1)),
        ("INTEGER", "3", "'12 boxes'", json!(1)),
        ("REAL", "0.5", "'$4'", json!(0.1)),
        ("DATETIME", "'2026-03-01 10:00:00'", "'03/02/2026'", json!("2026-01-01")),
        ("DATE", "'2026-03-01'", "'yesterday'", json!("2026-01-01")),
    ];
    for (declared, plain, odd, least) in cases {
        let app = values(declared, &[plain, "NULL", "''", odd]).await;
        let more = json!({ "field": "v", "op": "gt", "value": least });
        let questions = [
            ("data_query", json!({ "entity": "t", "where": [more] })),
            ("data_query", json!({ "entity": "t", "orderBy": [{ "field": "v" }] })),
            (
                "data_aggregate",
                json!({ "entity": "t", "metrics": [{ "fn": "max", "field": "v", "as": "n" }] }),
            ),
            ("data_aggregate", json!({ "entity": "t", "metrics": count(), "groupBy": [{ "field": "v" }] })),
        ];
        for (tool, question) in questions {
            assert_refused(app.call(tool, question).await, "unreadable_value", odd.trim_matches('\''));
        }
        let without = json!({ "entity": "t", "where": [more, { "field": "id", "op": "lt", "value": 4 }] });
        assert_eq!(app.column("id", without).await, json!([1]), "{declared}");
        assert_eq!(app.column("v", json!({ "entity": "t" })).await[3], odd.trim_matches('\''));
    }
}

#[tokio::test]
async fn only_the_tenants_own_unreadable_value_stops_a_total() {
    let sql = "CREATE TABLE t (id INTEGER PRIMARY KEY, org INTEGER, v NUMERIC(10, 2));
        INSERT INTO t VALUES (1, 1, 12.5), (2, 2, '1,200.00')";
    let contract = "[entities.t]\ntenant = 'org'\nfields = ['id', 'v']\ncomputed.twice = { sql = 'v * 2', type = 'decimal', scale = 2 }";
    let mut app = App::new(sql, contract).await;
    for (field, total) in [("v", "12.50"), ("twice", "25.00")] {
        let sum = json!({ "entity": "t", "metrics": [{ "fn": "sum", "field": field, "as": "n" }] });
        assert_eq!(app.as_tenant("1").totals(sum.clone()).await, json!([{ "n": total }]));
        assert_refused(app.as_tenant("2").call("data_aggregate", sum).await, "unreadable_value", "");
    }
}

#[tokio::test]
async fn the_words_that_frameworks_store_are_booleans() {
    let app = values("BOOLEAN", &["1", "'t'", "'TRUE'", "'Y'", "0", "'f'", "'false'", "NULL"]).await;
    assert_eq!(app.ids_where("v", "eq", json!(true)).await, json!([1, 2, 3, 4]));
    assert_eq!(app.ids_where("v", "eq", json!(false)).await, json!([5, 6, 7]));
    assert_eq!(
        app.totals(json!({ "entity": "t", "metrics": count(), "groupBy": [{ "field": "v" }] })).await,
        json!([{ "v": false, "n": 3 }, { "v": true, "n": 4 }, { "v": null, "n": 1 }])
    );

    let sql = "CREATE TABLE t (id INTEGER PRIMARY KEY, v BOOLEAN); INSERT INTO t VALUES (1, 'f')";
    let app = App::new(sql, "[entities.t]\nshared = true\nfields = ['id', 'v']\nwritable = ['v']").await;
    app.call("data_update", update("t", 1, json!({ "v": true }))).await.unwrap();
    assert_eq!(app.db.show("v", "t"), "'t'");
}

#[tokio::test]
async fn a_computed_field_takes_its_inputs_as_they_are_shown_unless_it_reads_their_text() {
    let sql = "CREATE TABLE t (id INTEGER PRIMARY KEY, amount NUMERIC(10, 2), paid BOOLEAN);
        INSERT INTO t VALUES (1, 10, 't'), (2, 20, 'f'), (3, '', 1), (4, '1,200.00', 0)";
    let unreadable = "(made from an unreadable value)";
    let cases = [
        ("CASE WHEN paid THEN 0 ELSE amount END", "integer", json!([0, 20, 0, unreadable])),
        ("amount * 2", "integer", json!([20, 40, null, unreadable])),
        ("amount > 15", "boolean", json!([false, true, null, unreadable])),
        ("iif(amount > 15, 'large', 'small')", "text", json!(["small", "large", "small", unreadable])),
        ("NOT paid", "boolean", json!([false, true, false, true])),
        ("CAST(replace(amount, ',', '') AS INTEGER)", "integer", json!([10, 20, 0, 1200])),
        ("paid = 't'", "boolean", json!([true, false, false, false])),
    ];
    for (expression, kind, expected) in cases {
        let contract = format!(
            "[entities.t]\nshared = true\nfields = ['id']\ncomputed.v = {{ sql = \"{expression}\", type = '{kind}' }}"
        );
        let app = App::new(sql, &contract).await;
        assert_eq!(app.column("v", json!({ "entity": "t" })).await, expected, "{expression}");
        let like_the_second =
            json!({ "entity": "t", "where": [{ "field": "v", "op": "eq", "value": expected[1] }] });
        assert_eq!(
            app.call("data_query", like_the_second).await.is_err(),
            expected[3] == unreadable,
            "{expression}"
        );
    }
}
