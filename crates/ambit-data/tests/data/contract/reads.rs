use ambit_data::contract::Manifest;
use serde_json::{Value, json};

use super::{db, manifest, on_every_engine, parts, salon};
use crate::{
    engines::DatabaseKind,
    support::{App, assert_refused, count},
};

on_every_engine!(reads_keep_the_contracts_names_columns_and_filters);

async fn reads_keep_the_contracts_names_columns_and_filters(kind: DatabaseKind) {
    let mut app = salon(kind, "").await;
    let rows = async |app: &App, tool, arguments| app.call(tool, arguments).await.unwrap()["rows"].take();
    let first = json!([{ "id": 1, "name": "First client", "phoneNumber": null }]);
    for search in ["", "FIRST", "uno"] {
        assert_eq!(
            rows(&app, "searchRecords", json!({ "entity": "person:client", "search": search })).await,
            first
        );
    }
    assert_eq!(rows(&app, "data_query", json!({ "entity": "person:client" })).await, first);
    assert_eq!(
        app.call("findAnything", json!({ "search": "first" })).await.unwrap()["matches"],
        json!([{ "entity": "person:client", "rows": first, "more": false }])
    );
    assert_eq!(
        rows(&app, "data_query", json!({ "entity": "colour" })).await,
        json!([{ "id": 1, "name": "red" }])
    );

    let newest = app.call("searchRecords", json!({ "entity": "booking", "limit": 1 })).await.unwrap();
    assert_eq!(
        newest["rows"],
        json!([{ "id": 2, "clientId": 1, "status": "open", "total": "20.00", "createdAt": "2020-02-10T10:00:00Z" }])
    );
    assert_eq!(
        rows(&app, "searchRecords", json!({ "entity": "booking", "cursor": newest["nextCursor"] })).await[0]
            ["id"],
        1
    );
    assert_eq!(rows(&app, "listBookings", json!({})).await, newest["rows"]);
    assert_eq!(
        rows(&app, "listBookings", json!({ "status": "done", "filters": { "client.name": "First client" } }))
            .await[0]["id"],
        1
    );

    let february = json!({ "entity": "booking", "metric": "sum", "field": "total", "from": "2020-02-01", "to": "2020-02-10" });
    assert_eq!(rows(&app, "queryData", february.clone()).await, json!([{ "sum": "20.00" }]));
    assert_eq!(rows(app.in_zone("Asia/Tokyo"), "queryData", february).await, json!([{ "sum": "30.50" }]));
    assert_eq!(
        rows(
            app.as_tenant("2"),
            "queryData",
            json!({ "entity": "booking", "metric": "count", "groupBy": "status" })
        )
        .await,
        json!([{ "status": "open", "count": 1 }])
    );

    for field in ["notes", "nickname", "full_name", "tenant_id"] {
        assert_eq!(
            app.refusal("searchRecords", json!({ "entity": "person:client", "orderBy": field })).await,
            "unknown_field"
        );
    }
    for entity in ["colour", "people", "voucher"] {
        assert_eq!(app.refusal("searchRecords", json!({ "entity": entity })).await, "unknown_entity");
    }
    assert_eq!(app.as_tenant("").refusal("listBookings", json!({})).await, "tenant_required");
}

#[tokio::test]
async fn the_catalog_has_three_parts_and_a_reason_for_what_is_left_out() {
    let app = salon(DatabaseKind::Sqlite, "").await;
    let [served, clients, dropped] = parts(&app);
    assert_eq!(served, ["searchRecords", "findAnything", "queryData", "listBookings"]);
    assert_eq!(
        clients,
        ["navigateTo", "createRecord", "updateRecord", "mergeClients", "sendReminder", "bookVisit"]
    );
    assert_eq!(dropped, ["listVouchers", "listBookings.mood", "dream", "echo"]);
    assert!(!json!(app.engine.snapshot().catalog(app.caller())).to_string().contains("vouchers"));
    for (name, saying) in [
        ("voucher", "no table `vouchers`"),
        ("leak", "a column for the tenant"),
        ("person:client.visits", "no column `visits`"),
        ("colour.recipe", "`selectColumns`"),
        ("colour.maker(name, city)", "own columns"),
        ("people.notes", "no entity lists"),
    ] {
        assert!(
            app.dropped.iter().any(|dropped| dropped.name == name && dropped.reason.contains(saying)),
            "{name}: {:#?}",
            app.dropped
        );
    }
    assert_eq!(
        app.engine.snapshot().instructions,
        "Your name is Front desk.\n\nBe brief.\n\nhours: Closed on Mondays.\nstatuses: [\"open\",\"done\"]"
    );
    let described = app.call("data_describe", json!({ "entity": "booking" })).await.unwrap();
    assert_eq!(described["entities"][0]["fields"][2]["description"], "One of `open`, `done`.");
}

#[tokio::test]
async fn a_permission_is_a_scope_on_every_way_to_its_entity() {
    let mut app = salon(DatabaseKind::Sqlite, "").await;
    app.with_scopes(&[]);
    for (tool, arguments, scope) in [
        ("listBookings", json!({}), "agenda:read"),
        ("searchRecords", json!({ "entity": "person:client" }), "clients:read"),
        ("searchRecords", json!({ "entity": "booking", "orderBy": "client.name" }), "clients:read"),
        ("data_aggregate", json!({ "entity": "person:client", "metrics": count() }), "clients:read"),
        ("data_describe", json!({ "entity": "person:client" }), "clients:read"),
    ] {
        assert_refused(app.call(tool, arguments).await, "scope_missing", scope);
    }
    for (tool, arguments) in
        [("findAnything", json!({ "search": "first" })), ("data_search", json!({ "text": "first" }))]
    {
        assert_eq!(app.call(tool, arguments).await.unwrap()["matches"], json!([]));
    }
    assert!(!app.call("data_describe", json!({})).await.unwrap().to_string().contains("client"));
}

#[tokio::test]
async fn grants_narrow_by_table_or_entity_and_rules_still_decide() {
    for grant in ["people", "public.people", "person:client"] {
        let app = salon(DatabaseKind::Sqlite, &format!("grants = ['{grant}', 'vouchers']")).await;
        assert!(parts(&app)[2].contains(&"listBookings".into()));
        assert_eq!(app.refusal("searchRecords", json!({ "entity": "booking" })).await, "unknown_entity");
        app.call("searchRecords", json!({ "entity": "person:client" })).await.unwrap();
    }
    assert_eq!(parts(&salon(DatabaseKind::Sqlite, "grants = ['vouchers']").await)[0], [""; 0]);
    let misspelt = App::described(db(DatabaseKind::Sqlite), "grants = ['peple']", manifest()).await;
    assert!(
        misspelt.problems.iter().any(|problem| problem.is_error() && problem.message.contains("`people`"))
    );

    let app = salon(DatabaseKind::Sqlite, "[[rules]]\neffect = 'allow'\nresources = ['booking']").await;
    assert_eq!(app.refusal("searchRecords", json!({ "entity": "person:client" })).await, "policy_denied");
    assert_eq!(app.call("findAnything", json!({ "search": "first" })).await.unwrap()["matches"], json!([]));
}

#[tokio::test]
async fn an_entity_whose_filter_has_no_column_goes_whole() {
    let mut manifest = manifest();
    manifest["agent"]["entities"][1]["data"]["filters"] = json!({ "archived": "false" });
    let app = App::described(db(DatabaseKind::Sqlite), "", manifest).await.checked();
    assert_eq!(app.refusal("data_query", json!({ "entity": "booking" })).await, "unknown_entity");
}

#[test]
fn a_malformed_manifest_is_refused_with_the_place() {
    let cases: [(Value, &str); 5] = [
        (json!([]), "JSON object"),
        (json!({ "agent": "yes" }), "agent: invalid type"),
        (json!({ "agent": { "tools": [{ "mode": "read" }] } }), "agent.tools[0]: missing field `name`"),
        (
            json!({ "entities": [{ "key": "a", "data": { "tenantScoped": "no" } }] }),
            "entities[0].data.tenantScoped",
        ),
        (
            json!({ "agent": { "tools": [{ "name": "a", "permission": { "feature": "a" } }] } }),
            "missing field `action`",
        ),
    ];
    for (manifest, saying) in cases {
        let why = Manifest::parse(manifest).unwrap_err();
        assert!(why.contains(saying), "{why}");
    }
}
