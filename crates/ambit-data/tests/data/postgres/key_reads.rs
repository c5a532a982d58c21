//! A read by key is one prepared statement, on a connection that keeps settings.

use futures_util::future::join_all;
use serde_json::{Value, json};

use super::{Cluster, app, db};
use crate::{
    engines::Db,
    support::{App, assert_refused, update},
};

const TABLE: &str = "CREATE TABLE t (id int PRIMARY KEY, org int, v numeric(5, 2));
    INSERT INTO t VALUES (1, 1, 1.5), (2, 2, 2.5); CREATE SEQUENCE counter;
    CREATE VIEW session AS SELECT count(*) AS prepared, sum(generic_plans + custom_plans) AS runs,
        (SELECT reset_val = setting FROM pg_settings WHERE name = 'default_transaction_read_only') AS is_reset
    FROM pg_prepared_statements";
const CONTRACT: &str = "max_connections = 1
    [entities.t]\ntenant = 'org'\nfields = ['id', 'v']\nwritable = ['v']
    [entities.session]\nshared = true\nfields = ['prepared', 'runs', 'is_reset']";

fn by_key(id: u8) -> Value {
    json!({ "entity": "t", "where": [{ "field": "id", "op": "eq", "value": id }] })
}

async fn session(app: &App) -> Value {
    app.call("data_query", json!({ "entity": "session" })).await.unwrap()["rows"][0].take()
}

#[tokio::test]
#[ignore = "needs PostgreSQL, which scripts/test installs"]
async fn tenants_share_one_statement_and_its_settings_reach_no_transaction() {
    let mut app = app(TABLE, CONTRACT).await;
    for (tenant, id, found) in
        [(1, 1, json!(["1.50"])), (2, 1, json!([])), (2, 2, json!(["2.50"])), (1, 2, json!([]))]
    {
        assert_eq!(app.as_tenant(&tenant.to_string()).column("v", by_key(id)).await, found);
    }
    assert_eq!(session(&app).await, json!({ "prepared": 1, "runs": "4", "is_reset": true }));

    for value in ["3.00", "4.00"] {
        app.call("data_update", update("t", 1, json!({ "v": value }))).await.unwrap();
        assert_eq!(app.column("v", by_key(1)).await, json!([value]));
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL, which scripts/test installs"]
async fn a_prepared_read_notices_a_migration_and_a_lost_connection() {
    let app = app(TABLE, CONTRACT).await;
    let changes = [
        "ALTER TABLE t ADD unused text",
        "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = 'ambit' AND datname = current_database()",
    ];
    for change in changes {
        assert_eq!(app.column("v", by_key(1)).await, json!(["1.50"]));
        app.db.psql(change);
        assert_eq!(app.column("v", by_key(1)).await, json!(["1.50"]));
    }

    let app = super::app(TABLE, CONTRACT).await;
    app.call("data_query", by_key(1)).await.unwrap();
    app.db.psql("ALTER TABLE t ALTER v TYPE numeric(7, 4)");
    for _ in 0..3 {
        assert_refused(app.call("data_query", by_key(1)).await, "schema_changed", "");
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL, which scripts/test installs"]
async fn a_read_by_key_cannot_write() {
    let app = app(TABLE, "[entities.t]\ntenant = 'org'\nfields = ['id']\ncomputed.n = { sql = \"nextval('counter')\", type = 'integer' }").await;
    app.call("data_query", by_key(1)).await.unwrap_err();
    assert_eq!(app.db.psql("SELECT is_called FROM counter"), "f");
}

#[tokio::test]
#[ignore = "needs PostgreSQL, which scripts/test installs"]
async fn the_server_gives_a_read_by_key_all_the_time_of_its_call() {
    let contract = "timeout_ms = 90000\n[entities.t]\ntenant = 'org'\nfields = ['id']
        computed.timeout = { sql = \"extract(epoch FROM current_setting('statement_timeout')::interval)::int\", type = 'integer' }";
    let seconds = app(TABLE, contract).await.column("timeout", by_key(1)).await[0].as_u64().unwrap();
    assert!((60..=91).contains(&seconds), "{seconds}");
}

#[tokio::test]
#[ignore = "needs PostgreSQL, which scripts/test installs"]
async fn through_a_pooler_nothing_is_prepared() {
    let direct = db(TABLE);
    let (mut pooler, port) = Cluster::shared().pooler();
    let url = direct.url.replace(&Cluster::shared().port.to_string(), &port.to_string());
    let app = App::on(Db::at(url), CONTRACT).await.checked();
    for found in join_all((0..10).map(|_| app.column("v", by_key(1)))).await {
        assert_eq!(found, json!(["1.50"]));
    }
    assert_eq!(session(&app).await, json!({ "prepared": 0, "runs": null, "is_reset": true }));
    pooler.kill().and_then(|()| pooler.wait()).unwrap();
}
