//! A schema, database or file for each tenant.

mod layout;

use std::{fs, time::Duration};

use ambit_core::Caller;
use ambit_engine::CallRequest;
use futures_util::future::join_all;
use serde_json::{Value, json};

use self::layout::{Layout, in_every_layout};
use crate::{
    engines::{DatabaseKind, Db},
    support::{App, assert_refused, count, create, delete, update},
};

in_every_layout!(
    each_tool_reaches_only_the_callers_own_tables,
    shared_tables_can_be_joined,
    no_name_leads_to_anothers_tables,
    a_lookup_leads_to_the_tenants_tables,
    a_tenant_that_is_behind_on_migrations_is_told_so,
    connections_do_not_grow_with_the_tenants,
);

/// As Apartment does, it has a copy of the tenants' tables, which must never stand in for one of theirs.
const SHARED: &str = "
    CREATE TABLE plans (id int PRIMARY KEY, name text); INSERT INTO plans VALUES (1, 'free');
    CREATE TABLE customers (slug text PRIMARY KEY, storage text);
    INSERT INTO customers VALUES ('a', 'one'), ('b', 'two'), ('c', '../app'), ('d', NULL);
    CREATE TABLE notes (id int PRIMARY KEY, plan_id int, body text); INSERT INTO notes VALUES (1, 1, 'HIDDEN');
    CREATE TABLE tags (id int PRIMARY KEY, note_id int); INSERT INTO tags VALUES (777, 1);";

const ENTITIES: &str = "
    [entities.notes]
    fields = ['id', 'plan_id', 'body']
    writable = ['id', 'body']
    search = ['body']
    [entities.tags]
    fields = ['id', 'note_id']
    writable = ['id', 'note_id']
    relations.note = { to = 'notes', on = { note_id = 'id' } }
    [operations.tag_ids]
    description = 'It.'
    risk = 'R1'
    sql = 'SELECT id FROM tags'
    [operations.clear]
    description = 'It.'
    risk = 'R4'
    sql = 'UPDATE notes SET body = NULL'
";

fn tables_of(tenant: &str) -> String {
    format!(
        "CREATE TABLE notes (id int PRIMARY KEY, plan_id int, body text); INSERT INTO notes VALUES (1, 1, 'of {tenant}');
         CREATE TABLE tags (id int PRIMARY KEY, note_id int REFERENCES notes ON DELETE CASCADE); INSERT INTO tags VALUES (1, 1)"
    )
}

fn with_tenants(layout: Layout, tenants: &[&str]) -> Db {
    let db = layout.shared(SHARED);
    tenants.iter().for_each(|tenant| layout.create(&db, tenant, &tables_of(tenant)));
    db
}

async fn notes_app(layout: Layout, tenants: &[&str]) -> App {
    layout.app(with_tenants(layout, tenants), "{caller.tenant}", ENTITIES).await.checked()
}

async fn bodies(app: &App) -> Value {
    app.column("body", json!({ "entity": "notes" })).await
}

async fn each_tool_reaches_only_the_callers_own_tables(layout: Layout) {
    let mut app = notes_app(layout, &["a", "b"]).await;
    for tenant in ["b", "a"] {
        let own = json!(format!("of {tenant}"));
        app.as_tenant(tenant);
        assert_eq!(
            app.column("note.body", json!({ "entity": "tags", "fields": ["note.body"] })).await,
            json!([own])
        );
        assert_eq!(
            app.sql_rows("SELECT body FROM notes JOIN tags ON note_id = notes.id").await,
            json!([[own]])
        );
        assert_eq!(
            app.call("data_search", json!({ "text": "of" })).await.unwrap()["matches"][0]["rows"][0]["body"],
            own
        );
        assert_eq!(app.call("tag_ids", json!({})).await.unwrap()["rows"], json!([{ "id": 1 }]));
    }

    app.as_tenant("b");
    let changes = json!([
        { "op": "create", "entity": "notes", "values": { "id": 2, "body": "new" } },
        { "op": "update", "entity": "notes", "key": { "id": 1 }, "values": { "body": "changed" } },
    ]);
    let written = app.propose("data_change", json!({ "changes": changes })).await.unwrap();
    assert_eq!(bodies(&app).await, json!(["changed", "new"]));
    assert_eq!(bodies(app.as_tenant("a")).await, json!(["of a"]));
    assert_eq!(
        app.refusal("data_create", create("tags", json!({ "id": 2, "note_id": 2 }))).await,
        "unknown_row"
    );
    app.as_tenant("b").undo(&written.run_id).await.unwrap();
    assert_eq!(app.call("clear", json!({})).await.unwrap(), json!({ "changed": 1 }));
    assert_eq!(bodies(&app).await, json!([null]));
    app.call("data_delete", delete("notes", 1)).await.unwrap();
    assert_eq!(app.totals(json!({ "entity": "tags", "metrics": count() })).await, json!([{ "n": 0 }]));
    assert_eq!(bodies(app.as_tenant("a")).await, json!(["of a"]));

    app.as_tenant("");
    for (tool, arguments) in [
        ("data_query", json!({ "entity": "notes" })),
        ("tag_ids", json!({})),
        ("data_delete", delete("notes", 1)),
    ] {
        assert_eq!(app.refusal(tool, arguments).await, "tenant_required");
    }
}

async fn shared_tables_can_be_joined(layout: Layout) {
    let db = with_tenants(layout, &["a", "b"]);
    let Some(shared) = layout.shared_schema(&db) else { return };
    let entities = format!(
        "[entities.plans]\ntable = '{shared}.plans'\nshared = true\nfields = ['id', 'name']
        [entities.customers]\ntable = '{shared}.customers'\ntenant = 'slug'\nfields = ['storage']
        [entities.notes]\nfields = ['id', 'plan_id', 'body']\nwritable = ['plan_id']
        relations.plan = {{ to = 'plans', on = {{ plan_id = 'id' }} }}
        [[entities.notes.access]]\nwhere = 'id IN (SELECT note_id FROM tags) AND plan_id IN (SELECT id FROM {shared}.plans)'"
    );
    let mut app = layout.app(db, "{caller.tenant}", &entities).await.checked();
    app.as_tenant("b");
    let joined = json!({ "entity": "notes", "fields": ["body", "plan.name"] });
    assert_eq!(app.rows(joined).await, json!([{ "body": "of b", "plan.name": "free" }]));
    let sql = "SELECT body, name, storage FROM notes JOIN plans ON plans.id = plan_id CROSS JOIN customers";
    assert_eq!(app.sql_rows(sql).await, json!([["of b", "free", "two"]]));
    assert_eq!(app.refusal("data_update", update("notes", 1, json!({ "plan_id": 9 }))).await, "unknown_row");
    assert_eq!(app.as_tenant("").column("name", json!({ "entity": "plans" })).await, json!(["free"]));
}

async fn no_name_leads_to_anothers_tables(layout: Layout) {
    let mut app = notes_app(layout, &["a"]).await;
    let longest = "x".repeat(63 - layout.name(&app.db, "").len());
    layout.create(&app.db, &longest, &tables_of("longest"));
    let too_long = longest.clone() + "xyz";
    let names = [
        "A",
        "a ",
        "á",
        "./a",
        "../tenants/a",
        "../app",
        "a.db/../a",
        "..",
        "a\"",
        "a`",
        "a,public",
        "\"a\"",
        "a%",
        "_",
        "a?x",
        "public",
        "pg_catalog",
        "information_schema",
        "nobody",
        &too_long,
    ];
    for name in names {
        for (tool, arguments) in [("data_query", json!({ "entity": "notes" })), ("tag_ids", json!({}))] {
            let reason = app.as_tenant(name).refusal(tool, arguments).await;
            // PostgreSQL says the same of a missing schema as of a missing table.
            let is_missing_schema = layout == Layout::PostgresSchemas && reason == "tenant_not_migrated";
            assert!(reason == "unknown_tenant" || is_missing_schema, "{name}: {reason}");
        }
    }
    assert_eq!(bodies(app.as_tenant("a")).await, json!(["of a"]));
}

async fn a_lookup_leads_to_the_tenants_tables(layout: Layout) {
    let lookup = "lookup = 'SELECT slug, storage FROM customers WHERE lower(slug) = lower({caller.tenant})'";
    let mut app = layout
        .app(with_tenants(layout, &["one", "two"]), "{lookup}", &format!("{lookup}{ENTITIES}"))
        .await
        .checked();
    assert_eq!(bodies(app.as_tenant("b")).await, json!(["of two"]));
    for stranger in ["B", "c", "d", "two"] {
        assert_eq!(
            app.as_tenant(stranger).refusal("data_query", json!({ "entity": "notes" })).await,
            "unknown_tenant"
        );
    }
    app.db.run("UPDATE customers SET slug = 'new' WHERE slug = 'b'");
    assert_eq!(app.as_tenant("b").refusal("tag_ids", json!({})).await, "unknown_tenant");
    assert_eq!(bodies(app.as_tenant("new")).await, json!(["of two"]));
}

async fn a_tenant_that_is_behind_on_migrations_is_told_so(layout: Layout) {
    let mut app = notes_app(layout, &["a", "b"]).await;
    let notes = || ("data_query", json!({ "entity": "notes" }));
    let change = || ("data_update", update("notes", 1, json!({ "body": "new" })));
    let cases = [
        (
            "ALTER TABLE notes DROP COLUMN plan_id",
            vec![notes(), change(), ("data_sql", json!({ "sql": "SELECT * FROM notes" }))],
        ),
        ("ALTER TABLE notes ADD COLUMN plan_id text", vec![notes(), change()]),
        (
            "DROP TABLE tags",
            vec![
                ("data_query", json!({ "entity": "tags" })),
                ("data_sql", json!({ "sql": "SELECT id FROM tags" })),
                ("data_create", create("tags", json!({ "id": 5 }))),
                ("tag_ids", json!({})),
            ],
        ),
    ];
    for (older, calls) in cases {
        layout.run(&app.db, "b", older);
        for (tool, arguments) in calls {
            assert_refused(
                app.as_tenant("b").call(tool, arguments).await,
                "tenant_not_migrated",
                "behind on migrations",
            );
        }
        assert_eq!(bodies(app.as_tenant("a")).await, json!(["of a"]));
        assert!(!app.is_outdated().await);
    }
    // A tenant that is ahead is served, and so is one as soon as it has caught up.
    layout.run(
        &app.db,
        "b",
        &format!("DROP TABLE notes; {}; ALTER TABLE notes ADD COLUMN newer int", tables_of("b")),
    );
    app.as_tenant("b").call("data_update", change().1).await.unwrap();
    assert_eq!(bodies(&app).await, json!(["new"]));
    layout.run(&app.db, "a", "ALTER TABLE notes ADD COLUMN newer int");
    assert!(app.is_outdated().await);
}

async fn connections_do_not_grow_with_the_tenants(layout: Layout) {
    let (count, most) = if layout == Layout::SqliteFiles { (300, 110) } else { (16, 10) };
    let names = Vec::from_iter((1..count).map(|number| format!("t{number}")).chain(["a".into()]));
    let mut app = notes_app(layout, &Vec::from_iter(names.iter().map(String::as_str))).await;
    let callers = Vec::from_iter(names.iter().map(|name| app.as_tenant(name).caller().clone()));
    for few in callers.chunks(16) {
        let read = |caller: &Caller| {
            app.engine.calls().call(CallRequest::new(
                caller.clone(),
                "data_query",
                json!({ "entity": "notes" }),
            ))
        };
        for (caller, reply) in few.iter().zip(join_all(few.iter().map(read)).await) {
            assert_eq!(
                reply.unwrap().result.into_value()["rows"][0]["body"],
                format!("of {}", caller.tenant().unwrap())
            );
        }
    }
    // A server notices a moment later that a connection has been closed.
    tokio::time::sleep(Duration::from_millis(200)).await;
    let open = layout.open_connections(&app.db);
    assert!((1..=most).contains(&open), "{open}");
}

#[tokio::test]
async fn a_file_that_would_mix_tenants_has_a_mistake() {
    let layout = Layout::SqliteFiles;
    let cases = [
        ("[entities.notes]\nshared = true\nfields = ['id']", "of its own"),
        ("[entities.x]\ntable = 'shared.notes'\nfields = ['id']", "say who owns"),
        ("[entities.x]\ntable = 'shared.customers'\ntenant = 'slug'\nfields = ['storage']\nwritable = ['storage']", "cascade"),
        (
            "[entities.notes]\nfields = ['id']\n[entities.x]\ntable = 'shared.tags'\ntenant = { via = 'note' }\nfields = ['id']
            relations.note = { to = 'notes', on = { note_id = 'id' } }",
            "names no one tenant",
        ),
        ("[operations.o]\ndescription = 'It.'\nrisk = 'R1'\nsql = 'SELECT slug FROM customers, notes'", "name only tables"),
        ("[operations.o]\ndescription = 'It.'\nrisk = 'R1'\nsql = 'SELECT id FROM shared.notes'", "name only tables"),
    ];
    for (text, saying) in cases {
        let problems = layout.app(with_tenants(layout, &["a"]), "{caller.tenant}", text).await.problems;
        assert!(
            problems.iter().any(|problem| problem.is_error() && problem.message.contains(saying)),
            "{text}: {problems:?}"
        );
    }
}

#[tokio::test]
async fn a_link_to_the_shared_file_or_in_another_case_is_no_tenants_file() {
    let mut app = notes_app(Layout::SqliteFiles, &["a"]).await;
    let folder = app.db.file.with_file_name("tenants");
    fs::hard_link(&app.db.file, folder.join("b.db")).unwrap();
    // This is how a file system that ignores case looks.
    fs::hard_link(folder.join("a.db"), folder.join("A.db")).unwrap();
    for tenant in ["b", "A"] {
        assert_eq!(app.as_tenant(tenant).refusal("tag_ids", json!({})).await, "unknown_tenant");
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL, which scripts/test installs"]
async fn each_schema_has_its_own_types_and_triggers_and_no_shared_one_is_a_tenants() {
    let layout = Layout::PostgresSchemas;
    let mut db =
        Db::of(DatabaseKind::Postgres, "CREATE SCHEMA common; CREATE TABLE common.t (id int, mood text)");
    db.url += "?options=-csearch_path%3Dpublic,common";
    for tenant in ["a", "b"] {
        let tables = "CREATE TYPE mood AS ENUM ('good', 'bad'); CREATE TABLE t (id serial PRIMARY KEY, mood mood); CREATE TABLE log (id int);";
        layout.create(
            &db,
            tenant,
            &(tables.to_owned()
                + &DatabaseKind::Postgres.after_insert("t", "INSERT INTO log VALUES (NEW.id);")),
        );
    }
    let mut app = layout
        .app(db, "{caller.tenant}", "[entities.t]\nfields = ['id', 'mood']\nwritable = ['mood']")
        .await
        .checked();
    app.as_tenant("b").call("data_create", create("t", json!({ "mood": "bad" }))).await.unwrap();
    assert_eq!(app.ids_where("mood", "eq", json!("bad")).await, json!([1]));
    assert_eq!(app.sql_rows("SELECT id FROM t WHERE mood = 'bad'").await, json!([[1]]));
    let counts = "SELECT (SELECT count(*) FROM a.log), (SELECT count(*) FROM b.log), (SELECT count(*) FROM public.ambit_receipts)";
    assert_eq!(app.db.psql(counts), "0|1|1");
    assert_eq!(
        app.as_tenant("common").refusal("data_query", json!({ "entity": "t" })).await,
        "unknown_tenant"
    );
}
