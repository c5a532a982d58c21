use serde_json::json;

use super::{WRITES, client, on_every_engine, parts, salon};
use crate::{engines::DatabaseKind, support::assert_refused};

on_every_engine!(a_persist_tool_always_waits_and_can_be_undone);

async fn a_persist_tool_always_waits_and_can_be_undone(kind: DatabaseKind) {
    let mut app = salon(kind, WRITES).await;
    let names =
        async |app: &crate::support::App| app.column("name", json!({ "entity": "person:client" })).await;
    let proposed = app.propose("createRecord", client("Second")).await.unwrap();
    let approval = json!(proposed.approval);
    assert_eq!(
        json!([approval["approvers"], approval["preview"]["after"]]),
        json!([["requester"], { "name": "Second" }])
    );
    assert_eq!(names(&app).await, json!(["First client"]));
    assert_eq!(
        app.confirm(proposed).await.unwrap()["row"],
        json!({ "id": 4, "name": "Second", "phoneNumber": null })
    );
    assert_refused(
        app.call("createRecord", client("Second")).await,
        "constraint_failed",
        "`name` must be unique",
    );

    let rename = |id| json!({ "entity": "person:client", "id": id, "values": { "name": "Renamed" } });
    let proposed = app.propose("updateRecord", rename("1")).await.unwrap();
    let (run, preview) = (proposed.run_id.clone(), json!(proposed.approval.as_ref().unwrap().preview));
    assert_eq!(
        json!([preview["before"], preview["after"]]),
        json!([{ "name": "First client" }, { "name": "Renamed" }])
    );
    app.confirm(proposed).await.unwrap();
    let undo = json!(app.undo(&run).await.unwrap());
    assert_eq!(names(&app).await, json!(["Renamed", "Second"]));
    app.approve(undo["approvals"][0]["id"].as_str().unwrap()).await;
    assert_eq!(names(&app).await, json!(["First client", "Second"]));

    let booking = |values| json!({ "entity": "booking", "values": values });
    for (tool, arguments, reason) in [
        ("updateRecord", rename("2"), "unknown_row"),
        ("updateRecord", rename("3"), "unknown_row"),
        ("createRecord", booking(json!({ "clientId": 3 })), "unknown_row"),
        ("createRecord", booking(json!({ "status": "lost" })), "invalid_arguments"),
        ("createRecord", booking(json!({ "createdAt": "2020-01-01" })), "field_not_writable"),
        ("createRecord", json!({ "entity": "person:client", "values": {} }), "invalid_arguments"),
        ("createRecord", json!({ "entity": "colour", "values": { "name": "blue" } }), "entity_not_writable"),
        ("data_create", client("Unconfirmed"), "unknown_tool"),
    ] {
        assert_eq!(
            app.propose(tool, arguments.clone()).await.unwrap_err().reason().as_str(),
            reason,
            "{arguments}"
        );
    }
    assert_refused(
        app.with_scopes(&["clients:read"]).call("createRecord", client("Third")).await,
        "scope_missing",
        "clients:create",
    );
}

#[tokio::test]
async fn a_write_with_no_way_to_run_stays_with_the_client() {
    let [served, clients, _] = parts(&salon(DatabaseKind::Sqlite, WRITES).await);
    assert_eq!(served[4..], ["createRecord", "updateRecord"]);
    assert_eq!(clients, ["navigateTo", "mergeClients", "sendReminder", "bookVisit"]);
}

#[tokio::test]
async fn the_generic_tools_are_no_way_round_the_confirmation() {
    let own = "[entities.salons]\ntenant = 'id'\nfields = ['id', 'plan']\nwritable = ['plan']";
    let app = salon(DatabaseKind::Sqlite, &format!("{WRITES}{own}")).await;
    assert_eq!(app.refusal("data_create", client("Unconfirmed")).await, "entity_not_writable");
    assert_eq!(app.refusal("queryData", json!({ "entity": "salons" })).await, "unknown_entity");
}

#[tokio::test]
async fn waiting_permits_nothing_and_yields_to_a_rules_approvers() {
    let app = salon(DatabaseKind::Sqlite, &WRITES.replace(", 'R3', 'R4'", "")).await;
    assert_eq!(app.refusal("createRecord", client("Second")).await, "policy_denied");
    let app =
        salon(DatabaseKind::Sqlite, &WRITES.replace("'allow'", "'approve'\napprovers = ['owner']")).await;
    assert_eq!(
        json!(app.propose("createRecord", client("Second")).await.unwrap().approval)["approvers"],
        json!(["owner"])
    );
}

#[tokio::test]
#[ignore = "needs PostgreSQL, which scripts/test installs"]
async fn an_rpc_gets_its_caller_from_the_host_and_the_rest_as_its_payload() {
    let app = salon(DatabaseKind::Postgres, WRITES).await;
    let forged = json!({ "p_tenant_id": 2 });
    assert_eq!(
        app.call("echo", forged.clone()).await.unwrap()["rows"],
        json!([{ "echo": [1, "user", forged] }])
    );
    assert_eq!(app.refusal("bookVisit", forged).await, "invalid_arguments");
    assert_eq!(app.refusal("book", json!({})).await, "unknown_tool");

    let proposed = app.propose("bookVisit", json!({ "times": "1" })).await.unwrap();
    let booked = || app.db.psql("SELECT salon FROM bookings WHERE status = 'user'");
    assert_eq!(
        (&json!(proposed.approval.as_ref().unwrap().preview)["arguments"], booked().as_str()),
        (&json!({ "times": 1 }), "")
    );
    assert_eq!(app.confirm(proposed).await.unwrap()["rows"], json!([{ "book": { "ok": true } }]));
    assert_eq!(booked(), "1");
}
