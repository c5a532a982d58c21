//! Manifests that say too little, or say it strangely. None may open more than its app does.

use serde_json::{Value, json};

use super::{WRITES, db, manifest, parts};
use crate::{
    engines::DatabaseKind,
    support::{App, assert_refused},
};

async fn changed(sql: &str, settings: &str, change: impl FnOnce(&mut Value)) -> App {
    let (mut manifest, db) = (manifest(), db(DatabaseKind::Sqlite));
    change(&mut manifest);
    db.run(sql);
    let mut app = App::described(db, &format!("{WRITES}{settings}"), manifest).await;
    app.with_scopes(&["clients:read", "clients:create"]);
    app
}

fn add(list: &mut Value, item: Value) {
    list.as_array_mut().unwrap().insert(0, item);
}

#[track_caller]
fn assert_reported(app: &App, saying: &str) {
    assert!(app.problems.iter().any(|problem| problem.message.contains(saying)), "{:#?}", app.problems);
}

#[tokio::test]
async fn a_write_is_served_only_if_its_name_speaks_of_the_row() {
    let app = changed("", "", |manifest| {
        for name in ["removeDiscount", "addPayment", "removeBooking"] {
            let execution = json!({ "plane": "server", "kind": "entity_read", "entity": "booking" });
            let tool = json!({ "name": name, "mode": "persist", "parameters": { "properties": { "id": {} } }, "execution": execution });
            add(&mut manifest["agent"]["tools"], tool);
        }
    });
    let [served, clients, _] = parts(&app.await);
    assert_eq!(
        (&served[0], &clients[..2]),
        (&"removeBooking".into(), &["addPayment", "removeDiscount"].map(String::from)[..])
    );
}

#[tokio::test]
#[ignore = "needs PostgreSQL, which scripts/test installs"]
async fn a_function_is_held_to_its_tool_and_to_its_payload() {
    let mut manifest = manifest();
    add(
        &mut manifest["agent"]["tools"],
        json!({ "name": "ask", "execution": { "plane": "client", "rpc": "echo" } }),
    );
    manifest["agent"]["tools"][12]["parameters"] = json!({ "type": "object" });
    let app = App::described(db(DatabaseKind::Postgres), WRITES, manifest).await;
    assert_refused(app.call("echo", json!({})).await, "unknown_tool", "no tool");
    assert_refused(app.call("ask", json!({})).await, "unknown_tool", "own client");
    assert_eq!(app.refusal("bookVisit", json!({ "discount": 100 })).await, "invalid_arguments");
}

#[tokio::test]
async fn letter_case_opens_nothing() {
    let app = changed("ALTER TABLE people RENAME kind TO Kind", "", |manifest| {
        let client = &mut manifest["agent"]["entities"][0];
        add(&mut client["fields"], json!({ "key": "notes", "type": "Password" }));
        (client["data"]["filters"], client["data"]["archetypeKind"]) = (json!({}), json!("client"));
    });
    let found = app.await.call("searchRecords", json!({ "entity": "person:client" })).await.unwrap();
    assert_eq!(found["rows"], json!([{ "id": 1, "name": "First client", "phoneNumber": null }]));
}

#[tokio::test]
async fn a_new_row_gets_its_time_and_no_reference_that_cannot_be_checked() {
    let app = changed("", "", |manifest| {
        manifest["agent"]["entities"][1]["fields"][0]["relationTable"] = Value::Null
    })
    .await;
    let booking = |values| json!({ "entity": "booking", "values": values });
    assert_eq!(app.refusal("createRecord", booking(json!({ "clientId": 3 }))).await, "field_not_writable");
    let created = app.call("createRecord", booking(json!({ "status": "open" }))).await.unwrap();
    assert!(created["row"]["createdAt"].is_string(), "{created}");
}

#[tokio::test]
async fn a_limit_counts_by_the_entity_that_names_it_wherever_it_is_declared() {
    let app = changed("ALTER TABLE people ADD referrer int", "limits.clients = 1", |manifest| {
        let referred =
            json!({ "key": "referred", "data": { "table": "people", "tenantIdColumn": "referrer" } });
        add(&mut manifest["agent"]["entities"], referred);
        manifest["agent"]["limitDeclarations"] = manifest["limitDeclarations"].take();
    });
    assert_eq!(app.await.refusal("createRecord", super::client("Second")).await, "quota_reached");
}

#[tokio::test]
async fn what_would_not_hold_is_reported_and_an_odd_part_stops_nothing_else() {
    let plan = "plan = 'SELECT plan FROM salons WHERE id = {caller.tenant}'";
    let app = changed("UPDATE bookings SET created_at = 1580000000", plan, |manifest| {
        let agent = &mut manifest["agent"];
        agent["entities"][0]["limitKey"] = "client".into();
        agent["entities"][0]["label"] = json!({ "en": "Client" });
        agent["entities"][1]["fields"][1]["options"] = json!({ "open": "Open" });
        add(
            &mut agent["entities"],
            json!({ "key": "all", "data": { "table": "people", "tenantScoped": false } }),
        );
        add(
            &mut agent["entities"],
            json!({ "key": "some", "data": { "table": "people", "filters": { "kind": ["a"] } } }),
        );
        agent["tools"][1]["name"] = "data_query".into();
    })
    .await;
    assert_reported(&app, "no limit `client`");
    assert_reported(&app, "no cap under the plan `pro`");
    assert_reported(&app, "`created_at` does not hold timestamps");
    assert_reported(&app, "every tenant reads all of `all`");
    assert_reported(&app, "without that of `listBookings`");
    assert_reported(&app, "`kind` is no single value");
    assert_reported(&app, "needs PostgreSQL");
    assert!(parts(&app)[2].contains(&"data_query".into()));
}
