//! The app's schema changes under a running engine.

use serde_json::json;

use crate::support::{App, Db, Maker, assert_refused, on_both, update};

on_both!(a_column_of_another_type_is_neither_read_nor_written, an_added_column_stops_nothing);

async fn prices(maker: Maker) -> App {
    let sql =
        "CREATE TABLE t (id integer PRIMARY KEY, org integer, price integer); INSERT INTO t VALUES (1, 1, 2)";
    let contract = "[entities.t]\ntenant = 'org'\nfields = ['id', 'price']\nwritable = ['price']
        [operations.prices]\ndescription = 'Lists them.'\nrisk = 'R1'\nsql = 'SELECT price FROM t WHERE org = {caller.tenant}'";
    App::on(Db::of(maker, sql), contract).await.checked()
}

async fn a_column_of_another_type_is_neither_read_nor_written(maker: Maker) {
    let app = prices(maker).await;
    assert_eq!(app.column("price", json!({ "entity": "t" })).await, json!([2]));
    app.db.run("ALTER TABLE t DROP COLUMN price; ALTER TABLE t ADD COLUMN price numeric(10, 2); UPDATE t SET price = 2.50");
    let sum = json!({ "entity": "t", "metrics": [{ "fn": "sum", "field": "price", "as": "n" }] });
    assert_refused(app.call("data_query", json!({ "entity": "t" })).await, "schema_changed", "");
    assert_refused(app.call("data_aggregate", sum).await, "schema_changed", "");
    assert_refused(app.call("prices", json!({})).await, "schema_changed", "");
    assert_refused(
        app.preview("data_update", update("t", 1, json!({ "price": 4 }))).await,
        "schema_changed",
        "",
    );
}

async fn an_added_column_stops_nothing(maker: Maker) {
    let app = prices(maker).await;
    app.db.run("ALTER TABLE t ADD COLUMN note text");
    app.call("data_update", update("t", 1, json!({ "price": 4 }))).await.unwrap();
    assert_eq!(app.column("price", json!({ "entity": "t" })).await, json!([4]));
}
