use rustix::process::Signal;
use serde_json::{Value, json};

use super::send;
use crate::support::{Cluster, KEY, OWNER, Project, READER, RENAME, REVIEWER, Server, eventually, text};

const SCHEMA: &str = "
    CREATE TABLE notes (id int PRIMARY KEY, account int NOT NULL, title text, body text);
    CREATE TABLE tasks (id int PRIMARY KEY, account int NOT NULL, archived int NOT NULL);
    INSERT INTO notes VALUES (1, 1, 'Mine', 'Text'), (2, 2, 'Theirs', 'Text');
    INSERT INTO tasks VALUES (1, 1, 0), (2, 1, 1)";
const ENTITIES: &str = "
    [entities.notes]
    tenant = 'account'
    fields = ['id', 'title', 'body']
    [entities.tasks]
    tenant = 'account'
    fields = ['id']
    filter = { archived = 0 }
    [[rules]]
    effect = 'allow'
    roles = ['reader']";

/// The rows of an entity, or else the reason of the error.
fn read(server: &Server, entity: &str) -> Value {
    let (_, mut reply) =
        send(server.post("/tools/data_query", &json!({ "entity": entity }).to_string()).bearer_auth(KEY));
    if reply["error"].is_null() { reply["result"]["rows"].take() } else { reply["error"]["reason"].take() }
}

/// Until the server has read the new schema, the only other answer may be "try again".
fn read_after_migration(server: &Server, entity: &str) -> Value {
    eventually(|| Some(read(server, entity)).filter(|answer| answer != "schema_changed"))
}

fn a_server_follows_migrations(url: &str, migrate: impl Fn(&Project, &str)) {
    let project = Project::bare();
    migrate(&project, SCHEMA);
    project.put("ambit.toml", format!("[database]\nurl = '{url}'\n{ENTITIES}"));
    let project = project.with_key();
    let mut server = project.serve(&[]);

    migrate(&project, "ALTER TABLE notes RENAME COLUMN body TO content");
    assert_eq!(read_after_migration(&server, "notes"), json!([{ "id": 1, "title": "Mine" }]));
    eventually(|| (server.readiness()["status"] == "degraded").then_some(()));
    project.run("check").fails(2, "body");
    server.stop(Signal::TERM);
    let server = project.serve(&[]);
    assert_eq!(read(&server, "notes"), json!([{ "id": 1, "title": "Mine" }]));
    assert!(
        project
            .run(&format!(r#"call data_query {{"entity":"notes"}} {READER}"#))
            .done()
            .stdout
            .contains("Mine")
    );

    project.edit("'body'", "'content'");
    server.reloads();
    assert_eq!(read(&server, "notes")[0]["content"], "Text");
    eventually(|| (server.readiness()["status"] == "ready").then_some(()));

    // The file arrives before its migration.
    project.edit("'content'", "'content', 'author'");
    assert_eq!(server.reload()["level"], "error");
    migrate(&project, "ALTER TABLE notes ADD COLUMN author text DEFAULT 'Someone'");
    eventually(|| {
        (read(&server, "notes")[0]["author"] == "Someone" && server.readiness()["status"] == "ready")
            .then_some(())
    });

    migrate(&project, "ALTER TABLE tasks DROP COLUMN archived");
    assert_eq!(read_after_migration(&server, "tasks"), "unknown_entity");
    assert_eq!(read(&server, "notes")[0]["title"], "Mine");
    migrate(&project, "ALTER TABLE notes RENAME COLUMN account TO owner");
    assert_eq!(read_after_migration(&server, "notes"), "unknown_entity");
    migrate(&project, "ALTER TABLE notes RENAME COLUMN owner TO account");
    eventually(|| (read(&server, "notes").as_array()?.len() == 1).then_some(()));
}

#[test]
fn on_sqlite() {
    a_server_follows_migrations("sqlite:notes.db", |project, sql| drop(project.sql("notes.db", sql)));
}

#[test]
#[ignore = "needs PostgreSQL, which scripts/test installs"]
fn on_postgresql() {
    let cluster = Cluster::shared();
    let name = cluster.database("");
    a_server_follows_migrations(&cluster.url(&name), |_, sql| drop(cluster.psql(&name, sql).unwrap()));
}

#[test]
fn a_pending_write_outlives_a_migration_of_another_table() {
    let project = Project::with_backend("approver").with_key();
    let server = project.serve(&[]);
    let proposed = OWNER.sends(server.post("/tools/data_update", RENAME)).1;
    project.sql("app.db", "ALTER TABLE invoices RENAME COLUMN issued_on TO issued");
    assert!(read_after_migration(&server, "invoices").is_array());
    let approve = format!("/approvals/{}/approve", text(&proposed["approval"]["id"]));
    assert_eq!(
        REVIEWER.sends(server.post(&approve, "")).1["result"]["row"],
        json!({ "id": 1, "name": "Renamed" })
    );
}

#[test]
fn a_file_can_be_edited_while_it_still_names_a_column_that_is_gone() {
    let project = Project::writable().with_key();
    let server = project.serve(&[]);
    project.sql("app.db", "ALTER TABLE invoices RENAME COLUMN issued_on TO issued");
    project.edit(r#"["id", "account_id", "issued_on"]"#, r#"["id", "issued_on"]"#);
    server.reloads();
    assert_eq!(read(&server, "invoices")[0], json!({ "id": 1 }));
}
