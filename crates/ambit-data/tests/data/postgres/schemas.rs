use serde_json::json;

use super::{db, inferred};
use crate::{
    engines::Db,
    support::{App, assert_refused, count, create, delete},
};

#[tokio::test]
#[ignore = "needs PostgreSQL, which scripts/test installs"]
async fn names_that_differ_only_in_case_or_need_quotes_are_all_usable() {
    let sql = r#"CREATE SCHEMA "Billing"; CREATE SCHEMA billing;
        CREATE TABLE "Billing"."Order" (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, "group" int, "Preço ""net""" numeric, twice numeric GENERATED ALWAYS AS ("Preço ""net""" * 2) STORED);
        CREATE TABLE billing."order" ("group" int, v text); INSERT INTO billing."order" VALUES (1, 'b'), (1, 'a'), (2, 'c');
        COMMENT ON TABLE "Billing"."Order" IS 'What was sold.'; COMMENT ON COLUMN "Billing"."Order".twice IS 'For two.'"#;
    let app = inferred(db(sql), Some("group"), &["Billing.Order"]).await;
    let made =
        app.call("data_create", create("Billing.Order", json!({ "Preço \"net\"": "1.5" }))).await.unwrap();
    assert_eq!(made["row"], json!({ "id": 1, "group": 1, "Preço \"net\"": "1.5", "twice": "3.0" }));
    assert_eq!(app.column("v", json!({ "entity": "billing.order", "limit": 1 })).await, json!(["b", "a"]));
    let described =
        app.call("data_describe", json!({ "entity": "Billing.Order" })).await.unwrap()["entities"][0].take();
    assert_eq!(
        json!([described["description"], described["fields"][3]["description"], described["writable"]]),
        json!(["What was sold.", "For two.", ["Preço \"net\""]])
    );
}

#[tokio::test]
#[ignore = "needs PostgreSQL, which scripts/test installs"]
async fn views_are_entities_and_partitions_are_one() {
    let parts: String =
        (0..500).map(|n| format!("CREATE TABLE part_{n} PARTITION OF events FOR VALUES IN ({n});")).collect();
    let sql = format!(
        "CREATE TABLE events (org int, n int, body json, PRIMARY KEY (org, n)) PARTITION BY LIST (n); {parts}
        INSERT INTO events SELECT 1 + n % 2, n, '{{}}' FROM generate_series(0, 499) n;
        CREATE VIEW seen AS SELECT * FROM events; CREATE MATERIALIZED VIEW kept AS SELECT * FROM events"
    );
    let app = inferred(db(&sql), Some("org"), &["events"]).await;
    assert_eq!(
        app.call("data_describe", json!({})).await.unwrap()["entities"],
        json!([{ "name": "events" }, { "name": "kept" }, { "name": "seen" }])
    );
    app.call("data_delete", json!({ "entity": "events", "key": { "n": 2 } })).await.unwrap();
    for (entity, rows) in [("events", 249), ("seen", 249), ("kept", 250)] {
        assert_eq!(app.rows(json!({ "entity": entity, "limit": 200 })).await.as_array().unwrap().len(), rows);
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL, which scripts/test installs"]
async fn only_what_the_role_may_read_is_seen_and_the_rest_is_never_cascaded_into() {
    let owner = db("CREATE ROLE modest LOGIN; CREATE TABLE t (id int PRIMARY KEY, org int, v text, private text);
        CREATE TABLE closed (t int REFERENCES t ON DELETE CASCADE); INSERT INTO t VALUES (1, 1); INSERT INTO closed VALUES (1);
        GRANT SELECT (id, org, v), DELETE ON t TO modest");
    let app = inferred(Db::at(owner.url.replace("postgres@", "modest@")), Some("org"), &["t"]).await;
    assert_eq!(
        (app.rows(json!({ "entity": "t" })).await, &app.dropped[..]),
        (json!([{ "id": 1, "org": 1, "v": null }]), &[][..])
    );
    assert_refused(app.call("data_delete", delete("t", 1)).await, "cascade_refused", "cannot all see");
    let error = app.call("data_create", create("t", json!({ "id": 2 }))).await.unwrap_err();
    assert!(
        error.reason().as_str() == "database_privilege" && error.cause().unwrap().contains("for table t"),
        "{error:?}"
    );
    owner.psql("ALTER TABLE t DROP COLUMN v");
    assert_refused(app.call("data_query", json!({ "entity": "t" })).await, "schema_changed", "ambit check");
}

#[tokio::test]
#[ignore = "needs PostgreSQL, which scripts/test installs"]
async fn a_computed_field_reads_one_row() {
    for sql in ["(SELECT max(v) FROM t)", "sum(v)", "$1", "v) FROM t; --", "nothing"] {
        let contract = format!(
            "[entities.t]\nshared = true\nfields = ['v']\ncomputed.c = {{ sql = '{sql}', type = 'integer' }}"
        );
        let app = App::on(db("CREATE TABLE t (v int)"), &contract).await;
        assert!(app.problems.iter().any(|problem| problem.message.contains("one expression")), "{sql}");
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL, which scripts/test installs"]
async fn a_thousand_tables_are_all_served() {
    let tables: String = (1..1000)
        .map(|n| {
            format!("CREATE TABLE t{n} (id int PRIMARY KEY, org int NOT NULL REFERENCES t0, a int, b date);")
        })
        .collect();
    let db = db(&format!("CREATE TABLE t0 (id int PRIMARY KEY); {tables}"));
    let app = inferred(db, Some("t0.id"), &[]).await;
    assert_eq!(app.totals(json!({ "entity": "t999", "metrics": count() })).await[0]["n"], 0);
}

#[tokio::test]
#[ignore = "needs PostgreSQL, which scripts/test installs"]
async fn a_table_with_heirs_is_read_whole_and_gives_no_row_its_tenant() {
    let sql = "CREATE TABLE parent (id int PRIMARY KEY, org int, v text); CREATE TABLE heir () INHERITS (parent);
        CREATE TABLE notes (id int PRIMARY KEY, parent int REFERENCES parent);
        INSERT INTO parent VALUES (1, 1, 'a'); INSERT INTO heir VALUES (1, 2, 'b'), (1, 1, 'c'); INSERT INTO notes VALUES (1, 1)";
    let app = inferred(db(sql), Some("org"), &[]).await;
    assert_eq!(app.column("v", json!({ "entity": "parent", "limit": 1 })).await, json!(["a", "c"]));
    assert!(app.dropped.iter().any(|dropped| dropped.name == "notes"));
    let contract = "[entities.parent]\ntenant = 'org'\nfields = ['id', 'v']\nwritable = ['v']
        [entities.notes]\ntenant = { via = 'p' }\nfields = ['id']\nrelations.p = { to = 'parent', on = { parent = 'id' } }";
    assert_eq!(
        App::on(db(sql), contract).await.problems.iter().filter(|problem| problem.is_error()).count(),
        2
    );
}
