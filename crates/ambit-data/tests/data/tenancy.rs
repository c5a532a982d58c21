use ambit_data::init::Choices;
use serde_json::json;

use crate::{
    engines::{DatabaseKind, Db, on_every_engine},
    support::{App, count, shop},
};

#[tokio::test]
async fn without_a_tenant_only_shared_rows_are_read() {
    let mut app = shop().await;
    app.as_tenant("");
    assert_eq!(app.refusal("data_query", json!({ "entity": "Line" })).await, "tenant_required");
    assert_eq!(
        app.refusal("data_aggregate", json!({ "entity": "Invoice", "metrics": count() })).await,
        "tenant_required"
    );
    assert_eq!(app.refusal("data_search", json!({ "text": "Lisbon" })).await, "tenant_required");
    assert_eq!(app.column("ProductId", json!({ "entity": "Product" })).await, json!([1, 2]));
}

#[tokio::test]
async fn a_tenant_matches_only_its_exact_spelling() {
    const UUID: &str = "0b7f3a52-9c1e-4d6a-8f20-5e4c3b2a1d09";
    let cases: &[(&str, &str, &[&str], &[&str])] = &[
        ("INTEGER", "1", &["1"], &["01", "1.0", " 1", "+1", "1e0", "1 OR 1=1"]),
        ("INTEGER", "9007199254740993", &["9007199254740993"], &["9007199254740992"]),
        ("TEXT", "'01'", &["01"], &["1", "%"]),
        ("TEXT COLLATE NOCASE", "'acme'", &["acme"], &["ACME"]),
        ("TEXT COLLATE RTRIM", "'acme'", &["acme"], &["acme "]),
        ("", "1", &["1"], &["01"]),
        ("", "'1'", &["1"], &["01"]),
        ("UUID", &format!("'{UUID}'"), &[UUID], &["0"]),
        ("BLOB", &format!("x'{}'", UUID.replace('-', "")), &[UUID], &["0b"]),
        ("INTEGER", "NULL", &[], &["NULL", "0"]),
    ];
    for (declared, stored, owners, strangers) in cases {
        let sql = format!(
            "CREATE TABLE t (id INTEGER PRIMARY KEY, org {declared}); INSERT INTO t VALUES (1, {stored})"
        );
        let mut app = App::inferred(&sql, Some("org")).await;
        for tenant in owners.iter().chain(*strangers) {
            let seen = app.as_tenant(tenant).column("id", json!({ "entity": "t" })).await != json!([]);
            assert_eq!(seen, owners.contains(tenant), "{tenant:?} on {declared} {stored}");
        }
    }
}

#[tokio::test]
async fn a_reference_finds_its_owner_as_a_foreign_key_would() {
    let sql = "CREATE TABLE p (code TEXT PRIMARY KEY, org INTEGER);
        CREATE TABLE t (id INTEGER PRIMARY KEY, code INTEGER COLLATE NOCASE REFERENCES p);
        INSERT INTO p VALUES ('7', 1), ('07', 2), ('a', 1), ('A', 2); INSERT INTO t VALUES (1, 7), (2, 'a'), (3, 'A'), (4, NULL)";
    let choices = Choices { tenant: Some("org".into()), owners: vec!["t.code".into()], ..Choices::default() };
    let mut app = App::chosen(Db::new(sql), &choices).await;
    assert_eq!(app.column("id", json!({ "entity": "t" })).await, json!([1, 2]));
    assert_eq!(app.as_tenant("2").column("id", json!({ "entity": "t" })).await, json!([3]));
}

#[tokio::test]
async fn a_view_can_be_an_entity() {
    let sql = "CREATE TABLE t (org INTEGER, n INTEGER); INSERT INTO t VALUES (1, 5), (1, 5), (2, 6), (1, 4);
        CREATE VIEW v AS SELECT org, n, n * 2 AS twice FROM t";
    let app = App::inferred(sql, Some("org")).await;
    assert_eq!(app.column("twice", json!({ "entity": "v", "limit": 1 })).await, json!([8, 10, 10]));
}

#[tokio::test]
async fn another_tenants_cursor_reaches_none_of_its_rows() {
    let mut app = shop().await;
    let page = app.call("data_query", json!({ "entity": "Invoice", "limit": 1 })).await.unwrap();
    let query = json!({ "entity": "Invoice", "cursor": page["nextCursor"] });
    assert_eq!(app.as_tenant("2").column("CustomerId", query).await, json!([2]));
}

on_every_engine!(a_uuid_with_dashes_matches_a_column_without_them);

async fn a_uuid_with_dashes_matches_a_column_without_them(kind: DatabaseKind) {
    let [org, row] = ["0b7f3a52-9c1e-4d6a-8f20-5e4c3b2a1d09", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"];
    let [stored_org, stored_row] = [org, row].map(|uuid| uuid.replace('-', ""));
    let sql = format!(
        "CREATE TABLE t (id char(32) PRIMARY KEY, org char(32), name text); INSERT INTO t VALUES ('{stored_row}', '{stored_org}', 'old')"
    );
    let contract = "[entities.t]\ntenant = 'org'\nfields = ['id', 'name']\nwritable = ['name']";
    let mut app = App::on(Db::of(kind, &sql), contract).await.checked();
    for tenant in [org, &stored_org] {
        assert_eq!(app.as_tenant(tenant).ids_where("id", "eq", json!(row)).await, json!([stored_row]));
    }
    let rename = json!({ "entity": "t", "key": { "id": row }, "values": { "name": "new" } });
    app.as_tenant(org).call("data_update", rename).await.unwrap();
    assert_eq!(app.column("name", json!({ "entity": "t" })).await, json!(["new"]));
    assert_eq!(app.as_tenant(row).rows(json!({ "entity": "t" })).await, json!([]));
}
