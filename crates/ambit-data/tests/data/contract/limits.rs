use futures_util::future::join_all;
use jiff::{Timestamp, tz::TimeZone};
use serde_json::{Value, json};

use super::{WRITES, client, db, manifest, on_every_engine, salon};
use crate::{
    engines::DatabaseKind,
    support::{App, assert_refused},
};

const PLAN: &str = "plan = 'SELECT plan FROM salons WHERE id = {caller.tenant}'\n";

/// A receipt is left between the count and the commit, where without a lock each write would miss the others.
const SLOW_COMMITS: &str = "
    CREATE TABLE ambit_receipts (effect text PRIMARY KEY, written_ms bigint NOT NULL);
    CREATE FUNCTION slow() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN PERFORM pg_sleep(0.2); RETURN NULL; END $$;
    CREATE TRIGGER slow AFTER INSERT ON ambit_receipts FOR EACH ROW EXECUTE FUNCTION slow()";

on_every_engine!(
    concurrent_creates_stop_at_the_cap,
    a_tenants_plan_gives_its_caps,
    a_month_begins_in_the_callers_zone
);

fn booking() -> Value {
    json!({ "entity": "booking", "values": { "status": "open" } })
}

/// Each is proposed while there is room, and then all are confirmed at once. Returns how many were written.
async fn race(app: &App, tool: &str, arguments: impl Fn(usize) -> Value) -> usize {
    let proposed = join_all((0..16).map(|n| app.propose(tool, arguments(n)))).await;
    let outcomes = join_all(proposed.into_iter().map(|reply| app.confirm(reply.unwrap()))).await;
    let refusals = Vec::from_iter(outcomes.into_iter().filter_map(Result::err));
    assert!(refusals.iter().all(|error| error.reason().as_str() == "quota_reached"), "{refusals:?}");
    16 - refusals.len()
}

async fn concurrent_creates_stop_at_the_cap(kind: DatabaseKind) {
    let mut app =
        salon(kind, &format!("receipts = true\n{WRITES}limits = {{ clients = 4, bookings_month = -1 }}"))
            .await;
    if kind == DatabaseKind::Postgres {
        app.db.psql(SLOW_COMMITS);
    }
    assert_eq!(race(&app, "createRecord", |n| client(&n.to_string())).await, 3);
    assert_eq!(app.column("id", json!({ "entity": "person:client" })).await.as_array().unwrap().len(), 4);
    let refusal = app.propose("createRecord", client("Late")).await.unwrap_err();
    assert_eq!(
        (refusal.code().http_status(), refusal.details()),
        (413, Some(&json!({ "limit": "clients", "cap": 4, "period": "total" })))
    );
    assert_eq!(race(&app, "createRecord", |_| booking()).await, 16);
    app.as_tenant("2").call("createRecord", client("Elsewhere")).await.unwrap();
}

async fn a_tenants_plan_gives_its_caps(kind: DatabaseKind) {
    let mut app = salon(kind, &format!("{WRITES}{PLAN}")).await;
    app.call("createRecord", client("Second")).await.unwrap();
    assert_refused(app.call("createRecord", client("Third")).await, "quota_reached", "allows 2,");
    assert_eq!(race(app.as_tenant("2"), "createRecord", |n| client(&n.to_string())).await, 16);
    assert_refused(
        app.as_tenant("3").call("createRecord", client("Planless")).await,
        "quota_reached",
        "no known plan",
    );
}

async fn a_month_begins_in_the_callers_zone(kind: DatabaseKind) {
    let mut app = salon(kind, &format!("{WRITES}limits = {{ clients = -1, bookings_month = 2 }}")).await;
    let zone = TimeZone::get("Pacific/Kiritimati").unwrap();
    let first = zone.to_datetime(Timestamp::now()).date().first_of_month();
    let start = zone.to_timestamp(first.into()).unwrap();
    let [before, at] =
        [start - std::time::Duration::from_secs(1), start].map(|moment| TimeZone::UTC.to_datetime(moment));
    let insert = format!("INSERT INTO bookings (salon, created_at) VALUES (1, '{before}'), (1, '{at}')");
    app.db.run(&insert);
    app.in_zone("Pacific/Kiritimati").call("createRecord", booking()).await.unwrap();
    assert_refused(app.call("createRecord", booking()).await, "quota_reached", "2 a month");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL, which scripts/test installs"]
async fn a_function_cannot_pass_the_cap() {
    let app = salon(DatabaseKind::Postgres, &format!("receipts = true\n{WRITES}{PLAN}")).await;
    app.db.psql(SLOW_COMMITS);
    assert_eq!(app.refusal("bookVisit", json!({ "times": 4 })).await, "quota_reached");
    assert_eq!(race(&app, "bookVisit", |_| json!({ "times": 1 })).await, 3);
    assert_eq!(app.db.psql("SELECT count(*) FROM bookings WHERE status = 'user'"), "3");
}

#[tokio::test]
async fn a_limit_also_holds_for_the_operators_own_entity_on_its_table() {
    let own = "limits.clients = 1\n[entities.people]\ntenant = 'tenant_id'\nfields = ['id', 'kind']\nwritable = ['kind']";
    let app = salon(DatabaseKind::Sqlite, &format!("{WRITES}{own}")).await;
    let person = |kind| json!({ "entity": "people", "values": { "kind": kind } });
    app.call("data_create", person("staff")).await.unwrap();
    assert_eq!(app.refusal("data_create", person("client")).await, "quota_reached");
}

#[tokio::test]
async fn a_limit_that_would_not_be_enforced_is_reported() {
    let mut manifest = manifest();
    manifest["limitDeclarations"][0]["period"] = "month".into();
    let app = App::described(
        db(DatabaseKind::Sqlite),
        &format!("{WRITES}limits = {{ clients = 1, client = 1 }}"),
        manifest,
    )
    .await;
    for (is_error, saying) in [
        (true, "no limit `client`"),
        (true, "no column `created_at`"),
        (false, "`bookings_month` has no cap"),
    ] {
        assert!(
            app.problems
                .iter()
                .any(|problem| problem.is_error() == is_error && problem.message.contains(saying)),
            "{saying}"
        );
    }
}
