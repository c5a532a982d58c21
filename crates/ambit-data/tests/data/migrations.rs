//! The app's schema changes under a running engine, and a new catalog is built beside the old one.

use ambit_data::DatabaseSpec;
use serde_json::{Value, json};

use crate::{
    engines::{DatabaseKind, Db, on_every_engine},
    support::{App, assert_refused, create, delete, update},
};

on_every_engine!(
    a_column_of_another_type_is_neither_read_nor_written,
    an_added_column_stops_nothing,
    a_renamed_column_costs_its_field_and_what_needs_it,
    a_column_of_another_type_is_read_as_that_or_left_out,
    losing_what_confines_an_entity_withholds_it_and_its_dependants,
    a_renamed_column_with_roles_is_revealed_by_nothing,
    a_reference_whose_relation_is_lost_is_not_writable,
    an_owner_keeps_the_rows_of_a_withheld_entity_from_changing_hands,
    a_withheld_entity_is_not_reached_by_a_cascade_or_a_reference,
    a_rejected_operation_is_withheld_and_comes_back,
    only_a_change_of_the_schema_outdates_a_catalog,
);

async fn prices(kind: DatabaseKind) -> App {
    let sql =
        "CREATE TABLE t (id integer PRIMARY KEY, org integer, price integer); INSERT INTO t VALUES (1, 1, 2)";
    let contract = "[entities.t]\ntenant = 'org'\nfields = ['id', 'price']\nwritable = ['price']
        [operations.prices]\ndescription = 'Lists them.'\nrisk = 'R1'\nsql = 'SELECT price FROM t WHERE org = {caller.tenant}'";
    App::on(Db::of(kind, sql), contract).await.checked()
}

async fn a_column_of_another_type_is_neither_read_nor_written(kind: DatabaseKind) {
    let app = prices(kind).await;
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

async fn an_added_column_stops_nothing(kind: DatabaseKind) {
    let app = prices(kind).await;
    app.db.run("ALTER TABLE t ADD COLUMN note text");
    app.call("data_update", update("t", 1, json!({ "price": 4 }))).await.unwrap();
    assert_eq!(app.column("price", json!({ "entity": "t" })).await, json!([4]));
}

const TRACKER: &str = "
    CREATE TABLE people (id integer PRIMARY KEY, org integer);
    CREATE TABLE projects (id integer PRIMARY KEY, org integer, name text, cost integer, archived integer, boss integer);
    CREATE TABLE tasks (id integer PRIMARY KEY, project integer, title text, hidden integer);
    CREATE TABLE steps (id integer PRIMARY KEY, task integer);
    INSERT INTO people VALUES (1, 1), (2, 2);
    INSERT INTO projects VALUES (1, 1, 'ours', 5, 0, 1), (2, 2, 'theirs', 7, 0, 2), (3, 1, 'empty', 0, 0, NULL);
    INSERT INTO tasks VALUES (1, 1, 'first', 0), (2, 9, 'ownerless', 0);
    INSERT INTO steps VALUES (1, 1);";

const TRACKER_ENTITIES: &str = r#"
    [entities.people]
    tenant = 'org'
    fields = ['id']
    [entities.projects]
    tenant = 'org'
    fields = ['id', 'name', 'cost', 'boss']
    writable = ['id', 'name', 'cost', 'boss']
    search = ['name']
    descriptions.cost = 'In euros.'
    filter.archived = 0
    computed.twice = { sql = '"cost" * 2', type = 'integer' }
    relations.boss = { to = 'people', on = { boss = 'id' } }
    [entities.tasks]
    tenant = { via = 'project' }
    fields = ['id', 'title']
    filter.hidden = 0
    relations.project = { to = 'projects', on = { project = 'id' } }
    [entities.steps]
    tenant = { via = 'task' }
    key = ['id']
    fields = ['id', 'task']
    relations.task = { to = 'tasks', on = { task = 'id' } }
"#;

async fn tracker(kind: DatabaseKind) -> App {
    App::on(Db::of(kind, TRACKER), &with_own_quotes(kind, TRACKER_ENTITIES)).await.checked()
}

fn with_own_quotes(kind: DatabaseKind, contract: &str) -> String {
    contract.replace('"', if kind.is_mysql() { "`" } else { "\"" })
}

/// The entities that `data_describe` lists.
async fn entities(app: &App) -> Vec<String> {
    let listed = app.call("data_describe", json!({})).await.unwrap();
    listed["entities"]
        .as_array()
        .unwrap()
        .iter()
        .map(|entity| entity["name"].as_str().unwrap().into())
        .collect()
}

async fn first_row(app: &App, entity: &str) -> Value {
    app.rows(json!({ "entity": entity })).await[0].take()
}

fn mismatched_keys(app: &App) -> Vec<String> {
    app.mismatches.iter().map(|mismatch| mismatch.at.to_string()).collect()
}

#[track_caller]
fn assert_dropped(app: &App, name: &str, saying: &str) {
    let found = app.dropped.iter().any(|dropped| dropped.name == name && dropped.reason.contains(saying));
    assert!(found, "{name}: {:#?}", app.dropped);
}

async fn a_renamed_column_costs_its_field_and_what_needs_it(kind: DatabaseKind) {
    let old = tracker(kind).await;
    let new = old.migrated("ALTER TABLE projects RENAME cost TO price").await;
    let keys = ["fields[2]", "computed.twice.sql", "descriptions.cost", "writable[2]"];
    assert_eq!(mismatched_keys(&new), keys.map(|key| format!("entities.projects.{key}")));
    assert!(new.mismatches[0].message.starts_with("table `projects` has no column `cost`."));
    assert_dropped(&new, "projects.cost", "no column `cost`");
    assert_dropped(&new, "projects.twice", "cost");
    assert_eq!(new.degraded_checks().await, ["database"]);

    new.call("data_update", update("projects", 1, json!({ "name": "new" }))).await.unwrap();
    assert_eq!(first_row(&new, "projects").await, json!({ "id": 1, "name": "new", "boss": 1 }));
    // The old catalog still serves what it can, on the same connections.
    assert_eq!(old.column("title", json!({ "entity": "tasks" })).await, json!(["first"]));
    let refusal = old.call("data_query", json!({ "entity": "projects" })).await.unwrap_err();
    assert!(refusal.code().is_retryable() && !refusal.message().contains("restart"), "{refusal:?}");

    let restored = new.migrated("ALTER TABLE projects RENAME price TO cost").await.checked();
    assert_eq!(first_row(&restored, "projects").await["twice"], 10);
    assert_eq!(restored.degraded_checks().await, [""; 0]);
}

async fn a_column_of_another_type_is_read_as_that_or_left_out(kind: DatabaseKind) {
    let retype = |column, kind| {
        format!("ALTER TABLE projects DROP {column}; ALTER TABLE projects ADD {column} {kind}")
    };
    let old = tracker(kind).await;
    let new =
        old.migrated(&format!("{}; UPDATE projects SET name = 7", retype("name", "numeric(4, 1)"))).await;
    assert_eq!(mismatched_keys(&new), ["entities.projects.search[0]"]);
    assert_eq!(first_row(&new, "projects").await["name"], "7.0");
    assert_refused(old.call("data_query", json!({ "entity": "projects" })).await, "schema_changed", "");

    let new = new.migrated(&retype("archived", "date")).await;
    assert_dropped(&new, "projects", "its filter on `archived` does not fit");
    assert_eq!(entities(&new).await, ["people"]);
}

async fn losing_what_confines_an_entity_withholds_it_and_its_dependants(kind: DatabaseKind) {
    let app = tracker(kind).await;
    let cases: [(_, _, &[_]); 7] = [
        ("projects RENAME org TO moved", "projects RENAME moved TO org", &["people"]),
        ("projects RENAME archived TO moved", "projects RENAME moved TO archived", &["people"]),
        ("projects RENAME id TO moved", "projects RENAME moved TO id", &["people"]),
        ("projects RENAME TO moved", "moved RENAME TO projects", &["people"]),
        ("tasks RENAME project TO moved", "tasks RENAME moved TO project", &["people", "projects"]),
        ("steps RENAME id TO moved", "steps RENAME moved TO id", &["people", "projects", "tasks"]),
        ("people RENAME org TO moved", "people RENAME moved TO org", &["projects", "tasks", "steps"]),
    ];
    for (change, back, served) in cases {
        let new = app.migrated(&format!("ALTER TABLE {change}")).await;
        assert_eq!(entities(&new).await, served, "{change}");
        for name in ["people", "projects", "tasks", "steps"].into_iter().filter(|name| !served.contains(name))
        {
            assert_dropped(&new, name, "");
            assert_eq!(new.refusal("data_query", json!({ "entity": name })).await, "unknown_entity");
        }
        if !served.contains(&"projects") {
            assert_refused(new.call("data_delete", delete("projects", 3)).await, "unknown_tool", "withheld");
        }
        app.db.run(&format!("ALTER TABLE {back}"));
    }
}

async fn a_renamed_column_with_roles_is_revealed_by_nothing(kind: DatabaseKind) {
    let sql = "CREATE TABLE t (id integer PRIMARY KEY, pay integer, annual integer GENERATED ALWAYS AS (pay * 12) STORED);
        INSERT INTO t (id, pay) VALUES (1, 2)";
    let whole_row =
        if kind == DatabaseKind::Postgres { "computed.all = { sql = 't::text', type = 'text' }" } else { "" };
    let entity = format!("[entities.t]\nshared = true\nfields = ['id', 'pay', 'annual']\n{whole_row}");
    let old = App::on(Db::of(kind, sql), &format!("{entity}\nroles.pay = ['hr']")).await.checked();
    let redefined = if kind.is_mysql() { ", MODIFY annual integer AS (salary * 12) STORED" } else { "" };
    let mut new = old.migrated(&format!("ALTER TABLE t RENAME pay TO salary{redefined}")).await;
    assert_eq!(first_row(&new, "t").await, json!({ "id": 1 }));
    assert_eq!(first_row(new.as_role("hr"), "t").await["annual"], 24);

    let misspelt = App::on(Db::of(kind, sql), &format!("{entity}\nroles.pey = ['hr']")).await;
    assert_eq!(
        (mismatched_keys(&misspelt), entities(&misspelt).await),
        (vec!["entities.t.roles.pey".into()], vec![])
    );
}

async fn a_reference_whose_relation_is_lost_is_not_writable(kind: DatabaseKind) {
    let app = tracker(kind).await;
    let theirs = || update("projects", 1, json!({ "boss": 2 }));
    assert_eq!(app.refusal("data_update", theirs()).await, "unknown_row");
    for change in [
        "ALTER TABLE people RENAME org TO moved",
        "ALTER TABLE people RENAME id TO number",
        "DROP TABLE people",
    ] {
        let new = app.migrated(change).await;
        assert_eq!(new.refusal("data_update", theirs()).await, "field_not_writable", "{change}");
        assert_dropped(&new, "projects.boss", "not writable");
        let path = json!({ "entity": "projects", "fields": ["boss.id"] });
        assert_eq!(new.refusal("data_query", path).await, "unknown_field");
        new.call("data_update", update("projects", 1, json!({ "name": change }))).await.unwrap();
    }
}

async fn an_owner_keeps_the_rows_of_a_withheld_entity_from_changing_hands(kind: DatabaseKind) {
    let adopting = || create("projects", json!({ "id": 9 }));
    let new = tracker(kind).await.migrated("ALTER TABLE tasks RENAME hidden TO moved").await;
    assert_eq!(new.refusal("data_delete", delete("projects", 1)).await, "constraint_failed");
    assert_eq!(new.refusal("data_create", adopting()).await, "cascade_refused");
    new.call("data_delete", delete("projects", 3)).await.unwrap();

    for change in ["ALTER TABLE tasks RENAME project TO parent", "ALTER TABLE tasks RENAME TO jobs"] {
        let new = new.migrated(change).await;
        assert_eq!(new.refusal("data_delete", delete("projects", 1)).await, "schema_changed");
        assert_eq!(new.refusal("data_create", adopting()).await, "schema_changed");
        assert_dropped(&new, "projects.writable", "not created or deleted");
        new.call("data_update", update("projects", 1, json!({ "name": change }))).await.unwrap();
    }
}

/// Without tenants, rules and filters are all that protect these rows.
async fn a_withheld_entity_is_not_reached_by_a_cascade_or_a_reference(kind: DatabaseKind) {
    let sql = "CREATE TABLE a (id integer PRIMARY KEY, hidden integer);
        CREATE TABLE b (id integer PRIMARY KEY, a integer REFERENCES a);
        CREATE TABLE c (id integer PRIMARY KEY, b integer REFERENCES b ON DELETE CASCADE, hidden integer);
        INSERT INTO a VALUES (1, 1); INSERT INTO b VALUES (1, NULL); INSERT INTO c VALUES (1, 1, 0)";
    let contract = "[entities]
        a = { shared = true, fields = ['id'], filter.hidden = 0 }
        b = { shared = true, fields = ['id', 'a'], writable = ['a'] }
        c = { shared = true, fields = ['id'], filter.hidden = 0 }";
    let app = App::on(Db::of(kind, sql), contract).await.checked();
    for change in [
        "ALTER TABLE a DROP hidden; ALTER TABLE c DROP hidden",
        "ALTER TABLE a RENAME TO x; ALTER TABLE c RENAME TO y",
    ] {
        let new = app.migrated(change).await;
        assert_eq!(new.refusal("data_update", update("b", 1, json!({ "a": 1 }))).await, "unknown_row");
        assert_eq!(new.refusal("data_delete", delete("b", 1)).await, "cascade_refused");
    }
}

async fn a_rejected_operation_is_withheld_and_comes_back(kind: DatabaseKind) {
    let quoted = r#"[operations.cheap]
        description = 'Lists them.'
        risk = 'R1'
        sql = 'SELECT id FROM projects WHERE org = {caller.tenant} AND "cost" <> 5'"#;
    let old = App::on(Db::of(kind, TRACKER), &with_own_quotes(kind, quoted)).await.checked();
    let new = old.migrated("ALTER TABLE projects RENAME cost TO price").await;
    assert_eq!(mismatched_keys(&new), ["operations.cheap"]);
    assert!(new.mismatches[0].message.starts_with("the database refuses it: "));
    let refusal = new.call("cheap", json!({})).await.unwrap_err();
    assert!(refusal.message().contains("withheld") && !refusal.message().contains("cost"), "{refusal:?}");
    assert_eq!(new.degraded_checks().await, ["operations"]);

    let restored = new.migrated("ALTER TABLE projects RENAME price TO cost").await.checked();
    assert_eq!(restored.call("cheap", json!({})).await.unwrap()["rows"], json!([{ "id": 3 }]));
}

async fn only_a_change_of_the_schema_outdates_a_catalog(kind: DatabaseKind) {
    let mut app = prices(kind).await;
    app.db.run("UPDATE t SET price = 3; CREATE TEMPORARY TABLE scratch (id integer PRIMARY KEY)");
    assert!(!app.is_outdated().await);
    let on_postgres = [
        "CREATE TYPE mood AS ENUM ('good')",
        "ALTER TYPE mood ADD VALUE 'bad'",
        "COMMENT ON COLUMN t.price IS 'In euros.'",
        "CREATE FUNCTION f() RETURNS int LANGUAGE sql AS 'SELECT 1'",
        "ALTER FUNCTION f RENAME TO g",
        "REVOKE USAGE ON SCHEMA public FROM PUBLIC",
        "GRANT SELECT (price) ON t TO PUBLIC",
    ];
    let drop_index = if kind.is_mysql() { "DROP INDEX one ON t" } else { "DROP INDEX one" };
    let everywhere =
        ["CREATE UNIQUE INDEX one ON t (price)", drop_index, "CREATE VIEW v AS SELECT id FROM t"];
    for change in
        everywhere.into_iter().chain(on_postgres.into_iter().filter(|_| kind == DatabaseKind::Postgres))
    {
        app = app.migrated(change).await;
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL, which scripts/test installs"]
async fn a_count_since_1970_that_became_a_timestamp_is_left_out() {
    let sql = "CREATE TABLE t (id int PRIMARY KEY, at bigint); INSERT INTO t VALUES (1, 0)";
    let contract = "[entities.t]\nshared = true\nfields = ['id', 'at']\nunix_time.at = 's'
        computed.count = { sql = 'at', type = 'integer' }";
    let old = App::on(Db::of(DatabaseKind::Postgres, sql), contract).await.checked();
    let new = old.migrated("ALTER TABLE t ALTER at TYPE timestamptz USING to_timestamp(at)").await;
    assert_eq!(first_row(&new, "t").await, json!({ "id": 1 }));
}

#[test]
fn settings_are_equal_only_if_their_passwords_are() {
    let settings = |password| DatabaseSpec::new(format!("postgres://app:{password}@db/app").parse().unwrap());
    assert!(settings("one") == settings("one") && settings("one") != settings("two"));
}
