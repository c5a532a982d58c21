//! A contract's tools keep their names, and its limits hold, whatever a migration does.

use serde_json::json;

use super::{WRITES, client, db, manifest, on_every_engine, parts, salon};
use crate::{
    engines::DatabaseKind,
    support::{App, assert_refused},
};

on_every_engine!(a_tool_without_its_entity_is_withheld, a_limit_that_cannot_be_enforced_stops_creates);

async fn a_tool_without_its_entity_is_withheld(kind: DatabaseKind) {
    let app = salon(kind, WRITES).await;
    let new = app.migrated("ALTER TABLE bookings RENAME salon TO moved").await;
    assert_refused(new.call("listBookings", json!({})).await, "unknown_tool", "withheld");
    new.call("createRecord", client("New")).await.unwrap();

    let functions = if kind == DatabaseKind::Postgres { "DROP FUNCTION book, echo" } else { "" };
    let new = app.migrated(&format!("DROP TABLE people; DROP TABLE colours; {functions}")).await;
    assert_eq!(parts(&new)[0], [""; 0]);
    assert!(parts(&new)[2].contains(&"createRecord".into()));
}

async fn a_limit_that_cannot_be_enforced_stops_creates(kind: DatabaseKind) {
    let booking = || json!({ "entity": "booking", "values": { "status": "open" } });
    let app =
        salon(kind, &format!("{WRITES}plan = 'SELECT plan FROM salons WHERE id = {{caller.tenant}}'")).await;
    let new = app.migrated("ALTER TABLE bookings RENAME created_at TO moved").await;
    assert!(new.mismatches[0].message.contains("`bookings_month` cannot be counted"));
    assert_eq!(new.refusal("createRecord", booking()).await, "schema_changed");
    new.preview("createRecord", client("New")).await.unwrap();

    let new = app.migrated("ALTER TABLE salons RENAME plan TO moved").await;
    assert_eq!(new.mismatches[0].at.to_string(), "contract.plan");
    assert_eq!(new.refusal("createRecord", client("New")).await, "schema_changed");
}

#[tokio::test]
async fn an_entity_that_shares_its_table_with_other_kinds_needs_their_column() {
    let mut manifest = manifest();
    let data = &mut manifest["agent"]["entities"][0]["data"];
    (data["filters"], data["archetypeKind"]) = (json!({}), json!("client"));
    let mut app = App::described(db(DatabaseKind::Sqlite), "", manifest).await;
    let new = app.with_scopes(&["clients:read"]).migrated("ALTER TABLE people RENAME kind TO sort").await;
    assert_eq!(new.refusal("searchRecords", json!({ "entity": "person:client" })).await, "unknown_entity");
}
