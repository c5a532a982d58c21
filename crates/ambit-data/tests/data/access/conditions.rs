//! What a condition means, and what `ambit check` says about one.

use serde_json::{Value, json};

use super::{ENTITIES, OWN_OR_SHARED, TABLES, documents};
use crate::{
    engines::{DatabaseKind, Db, on_every_engine},
    support::{App, assert_refused, count},
};

on_every_engine!(
    every_read_tool_obeys_row_access,
    a_placeholder_is_compared_as_the_columns_type,
    a_condition_with_a_mistake_withholds_its_entity,
    a_condition_that_can_fail_sees_only_the_tenants_rows,
    a_row_of_several_tenants_is_read_and_never_written,
    a_migration_never_widens_a_condition,
);

fn entry(condition: &str) -> String {
    format!("[[entities.documents.access]]\nwhere = '''{condition}\n'''\n")
}

async fn ids(app: &App, entity: &str) -> Value {
    app.column("id", json!({ "entity": entity })).await
}

async fn every_read_tool_obeys_row_access(kind: DatabaseKind) {
    let mut app = documents(kind, OWN_OR_SHARED).await;
    let [warning] = &app.problems[..] else { panic!("{:?}", app.problems) };
    assert!(warning.message.contains("can still write these rows of it"), "{warning:?}");
    assert_eq!([ids(&app, "documents").await, ids(&app, "comments").await], [json!([1, 2]), json!([1, 3])]);
    assert_eq!(app.totals(json!({ "entity": "comments", "metrics": count() })).await, json!([{ "n": 2 }]));
    let found = app.call("data_search", json!({ "text": "salary" })).await.unwrap();
    assert!(!found.to_string().contains("salary plan") && !found.to_string().contains("comments"), "{found}");
    // A query's own names must not stand in for those of the condition.
    let sql = "WITH shares (document_id, user_id) AS (SELECT 3, 7) \
        SELECT (SELECT count(*) FROM documents WHERE 6 / (level - 3) < 0) FROM shares";
    assert_eq!(app.sql_rows(sql).await, json!([[2]]));

    let query = json!({ "entity": "comments" });
    let explained = app.engine.calls().explain(app.caller(), "data_query", query).await.unwrap();
    let applied = &explained.plan.unwrap()["access"][0];
    assert_eq!(
        json!([applied["entity"], applied["entries"][0]["entry"], applied["entries"][1]["entry"]]),
        json!(["documents", 2, 3])
    );
    assert_eq!(ids(app.as_role("admin"), "documents").await, json!([1, 2, 3, 5]));
    assert_eq!(ids(app.as_role("guest"), "comments").await, json!([]));
    assert_eq!(ids(app.as_user("7", "member").as_tenant("2"), "documents").await, json!([4]));
}

async fn a_placeholder_is_compared_as_the_columns_type(kind: DatabaseKind) {
    let cases = [
        ("owner_id = {caller.attributes.x}", json!(7), json!([1])),
        ("owner_id = {caller.attributes.x}", json!("07"), json!([])),
        ("owner_id = {caller.attributes.x}", json!("7 OR 1 = 1"), json!([])),
        ("owner_id = {caller.attributes.x}", json!("99999999999"), json!([])),
        ("{caller.attributes.x} = documents.owner_id -- the owner", json!([7, "ann"]), json!([1])),
        ("owner_id <> {caller.attributes.x}", json!(7), json!([2, 3])),
        ("owner_id <> {caller.attributes.x}", json!("ann"), json!([])),
        ("NOT owner_id = {caller.attributes.x}", json!(null), json!([])),
        ("NOT (region = {caller.attributes.x})", json!("eu"), json!([2, 3])),
        ("region IN ({caller.attributes.x})", json!(["eu", "us"]), json!([1, 2])),
        ("region = ANY ({caller.attributes.x})", json!([]), json!([])),
        ("region NOT IN ({caller.attributes.x})", json!("us"), json!([1, 3])),
        ("level <= {caller.attributes.x}", json!("2"), json!([1, 2])),
        ("level <= {caller.attributes.x}", json!("high"), json!([])),
        ("{caller.attributes.x} > 3 AND level BETWEEN 2 AND 3", json!(10), json!([2, 3])),
        ("{caller.attributes.x} > 3", json!("2"), json!([])),
        ("{caller.attributes.x} = true AND id < 3", json!(true), json!([1, 2])),
        ("'hr' IN ({caller.attributes.x}) OR id = 1", json!(["it", "hr"]), json!([1, 2, 3, 5])),
        ("{caller.attributes.x} IS NULL AND id = 1", json!(null), json!([1])),
        ("coalesce(owner_id, id) = {caller.attributes.x}", json!(5), json!([5])),
        ("lower(region) = lower({caller.attributes.x})", json!("Eu"), json!([1, 3])),
        (
            if kind.is_mysql() {
                "title LIKE concat({caller.attributes.x}, '%')"
            } else {
                "title LIKE {caller.attributes.x} || '%'"
            },
            json!("s"),
            json!([2, 3]),
        ),
        ("{caller.attributes.x} IN (owner_id, level)", json!(2), json!([2])),
        (
            "{caller.attributes.x} IN (SELECT user_id FROM shares WHERE document_id = documents.id)",
            json!(7),
            json!([2]),
        ),
        (
            "{caller.attributes.x} IN (SELECT user_id FROM shares WHERE document_id = documents.id)",
            json!("+7"),
            json!([]),
        ),
        (
            "EXISTS (SELECT 1 FROM shares s JOIN users u ON u.id = s.user_id WHERE s.document_id = documents.id AND name = {caller.attributes.x})",
            json!("Ann"),
            json!([2]),
        ),
        (
            "id IN (WITH users AS (SELECT 3 AS id) SELECT id FROM users) AND team_id = {caller.tenant}",
            json!(null),
            json!([3]),
        ),
        ("id = 4 OR 1 = 1", json!(null), json!([1, 2, 3, 5])),
    ];
    let entries = cases
        .iter()
        .enumerate()
        .map(|(role, (condition, ..))| format!("{}roles = ['{role}']\n", entry(condition)));
    let mut app = documents(kind, &String::from_iter(entries)).await.checked();
    for (role, (condition, value, expected)) in cases.into_iter().enumerate() {
        app.as_role(&role.to_string()).with_attributes(json!({ "x": value }));
        assert_eq!(ids(&app, "documents").await, expected, "{condition} with {value}");
    }
}

async fn a_condition_with_a_mistake_withholds_its_entity(kind: DatabaseKind) {
    let cases = [
        ("1 = 1) OR (1 = 1", "closes nothing"),
        ("1 = 1; DELETE FROM documents", "no `;`"),
        ("owner_id = '{caller.user}'", "take the quotes away"),
        ("owner_id = {caller.id}", "no placeholder `caller.id`"),
        (if kind.is_mysql() { "owner_id = ?" } else { "owner_id = $1" }, "parameter"),
        ("length(title) < {caller.attributes.x}", "cannot tell the type"),
        ("level BETWEEN 0 AND {caller.attributes.x}", "cannot tell the type"),
        ("ownr_id = {caller.user}", "ownr_id"),
        (if kind.is_mysql() { "`ownr` <> 'x'" } else { "\"ownr\" <> 'x'" }, "ownr"),
        ("id IN (SELECT document_id FROM sharez)", "sharez"),
        ("", "empty"),
    ];
    let app = documents(kind, &String::from_iter(cases.map(|(condition, _)| entry(condition)))).await;
    for (index, (condition, saying)) in cases.iter().enumerate() {
        let at = format!("entities.documents.access[{index}].where");
        let found = app.problems.iter().find(|problem| problem.at.to_string() == at);
        assert!(
            found.is_some_and(|problem| problem.is_error() && problem.message.contains(saying)),
            "{condition}: {:#?}",
            app.problems
        );
    }
    for entity in ["documents", "comments"] {
        assert_eq!(app.refusal("data_query", json!({ "entity": entity })).await, "unknown_entity");
    }
}

#[tokio::test]
async fn check_warns_of_a_missing_index_and_of_grants_that_anyone_can_write() {
    let shares = "[entities.shares]\ntenant = { via = 'document' }\nfields = ['document_id', 'user_id']\n\
        relations.document = { to = 'documents', on = { document_id = 'id' } }\n";
    let cases = [
        (entry("region = {caller.attributes.region}"), "`documents` has no index on `region`"),
        (
            entry("owner_id IN (SELECT team_id FROM memberships WHERE user_id = {caller.user})"),
            "`memberships` has no index on `user_id`",
        ),
        (
            format!(
                "{}[entities.memberships]\ntenant = 'team_id'\nfields = ['user_id']\nwritable = ['user_id']\nnot_references = ['user_id']\n{shares}",
                entry("owner_id IN (SELECT user_id FROM memberships WHERE team_id = {caller.tenant})")
            ),
            "its rows decide who may reach `documents`",
        ),
    ];
    for (more, saying) in cases {
        let problems = documents(DatabaseKind::Sqlite, &more).await.checked().problems;
        assert!(problems.iter().any(|problem| problem.message.contains(saying)), "{saying}: {problems:#?}");
    }
}

async fn a_condition_that_can_fail_sees_only_the_tenants_rows(kind: DatabaseKind) {
    // It overflows where the level is 0, as it is in the other team's document.
    let overflows = "abs(level - 9223372036854775807 - 1) > 0";
    let on_comments = "[[entities.comments.access]]\nwhere = 'abs(author_id - 9223372036854775807 - 1) > 0'";
    let mut app = documents(kind, &format!("{}{on_comments}", entry(overflows))).await.checked();
    app.db.run("INSERT INTO comments VALUES (4, 4, 0, 'fails')");
    assert_eq!(
        [ids(&app, "documents").await, ids(&app, "comments").await],
        [json!([1, 2, 3]), json!([1, 2, 3])]
    );
    assert!(app.as_tenant("2").call("data_query", json!({ "entity": "documents" })).await.is_err());
}

async fn a_row_of_several_tenants_is_read_and_never_written(kind: DatabaseKind) {
    let mut app = documents(kind, "").await.checked();
    assert_eq!(app.sql_rows("SELECT name FROM users ORDER BY id").await, json!([["Ann"], ["Bob"]]));
    assert_eq!(ids(app.as_tenant("2"), "users").await, json!([7, 9]));
    assert_eq!(ids(app.as_tenant("two"), "users").await, json!([]));
    assert_refused(
        app.as_tenant("").call("data_query", json!({ "entity": "users" })).await,
        "tenant_required",
        "",
    );
    let to_a_stranger = json!({ "entity": "documents", "key": { "id": 1 }, "values": { "owner_id": 9 } });
    assert_eq!(app.as_tenant("1").refusal("data_update", to_a_stranger).await, "unknown_row");

    for (old, new, saying) in [
        ("fields = ['id', 'name']", "fields = ['id', 'name']\nwritable = ['name']", "several tenants"),
        ("{caller.tenant}", "1", "does not use `{caller.tenant}`"),
    ] {
        let problems = App::on(Db::of(kind, TABLES), &ENTITIES.replace(old, new)).await.problems;
        assert!(
            problems.iter().any(|problem| problem.is_error() && problem.message.contains(saying)),
            "{problems:#?}"
        );
    }
}

async fn a_migration_never_widens_a_condition(kind: DatabaseKind) {
    let app = documents(kind, &entry("EXISTS (SELECT 1 FROM users WHERE name = 'Ann' AND id = owner_id)"))
        .await
        .checked();
    assert_eq!(ids(&app, "documents").await, json!([1]));
    let migrated = app.migrated("ALTER TABLE users RENAME COLUMN name TO nickname").await;
    assert_eq!(migrated.refusal("data_query", json!({ "entity": "documents" })).await, "unknown_entity");
    // Until the catalog is rebuilt, `name` could come to mean the caller's own column.
    let capturing = "SELECT (SELECT count(*) FROM documents) FROM (SELECT 'Ann' AS name) AS outer_row";
    assert_refused(app.sql(capturing).await, "schema_changed", "");
}
