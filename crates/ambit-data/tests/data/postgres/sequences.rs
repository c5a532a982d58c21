//! A missing grant on a sequence is found before anyone approves the write, and without using the sequence.

use serde_json::json;

use super::db;
use crate::{
    engines::Db,
    support::{App, assert_refused, create},
};

const ENTITY: &str = "[entities.t]\nshared = true\nfields = ['id', 'v']\nwritable = ['v']";
const NEXT_NUMBER: &str = "CREATE FUNCTION next_number() RETURNS int LANGUAGE plpgsql AS $$ BEGIN RETURN nextval('numbers'); END $$;";
const LOG: &str = "CREATE TABLE log (n int DEFAULT nextval('numbers'), v text);";

/// A table `t` and a sequence `numbers`, with a role that may use every table and no sequence.
async fn without_grant(role: &str, sql: &str, contract: &str) -> (Db, App) {
    let owner = db(&format!(
        "CREATE SEQUENCE numbers; CREATE TABLE t (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, v text); {sql};
        CREATE ROLE {role} LOGIN; GRANT ALL ON ALL TABLES IN SCHEMA public TO {role}"
    ));
    let app = App::on(Db::at(owner.url.replace("postgres@", &format!("{role}@"))), contract).await.checked();
    (owner, app)
}

fn warnings(app: &App) -> String {
    app.problems.iter().map(|problem| problem.message.as_str()).collect()
}

#[tokio::test]
#[ignore = "needs PostgreSQL, which scripts/test installs"]
async fn a_row_reaches_a_sequence_through_functions_domains_triggers_and_rules() {
    let ways = [
        format!("{NEXT_NUMBER} ALTER TABLE t ADD n int DEFAULT next_number()"),
        format!(
            r#"{NEXT_NUMBER} CREATE SCHEMA app; GRANT USAGE ON SCHEMA app TO PUBLIC;
            CREATE FUNCTION app."Label"() RETURNS text RETURN 'A-' || next_number(); ALTER TABLE t ADD n text DEFAULT app."Label"()"#
        ),
        "CREATE DOMAIN counted AS int DEFAULT nextval('numbers'::text); ALTER TABLE t ADD n counted".into(),
        format!(
            "{LOG} CREATE FUNCTION audit() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
                IF NEW.v = '' THEN RAISE 'blank'; END IF; INSERT INTO log (v) VALUES (NEW.v); RETURN NULL; END $$;
            CREATE TRIGGER audit AFTER INSERT ON t FOR EACH ROW EXECUTE FUNCTION audit()"
        ),
        format!("{LOG} CREATE RULE audit AS ON INSERT TO t DO ALSO INSERT INTO log (v) VALUES (NEW.v)"),
    ];
    for (index, sql) in ways.iter().enumerate() {
        let role = format!("row_writer_{index}");
        let (owner, app) = without_grant(&role, sql, ENTITY).await;
        let grant = format!("GRANT USAGE ON SEQUENCE numbers TO {role}");
        assert_eq!(
            warnings(&app),
            format!("writes will be refused until Ambit's role has `{grant}`"),
            "{sql}"
        );
        let row = || create("t", json!({ "v": "new" }));
        assert_refused(app.preview("data_create", row()).await, "database_privilege", "");
        owner.psql(&grant);
        app.preview("data_create", row()).await.unwrap();
        assert_eq!(owner.psql("SELECT is_called FROM numbers UNION SELECT is_called FROM t_id_seq"), "f");
        app.call("data_create", row()).await.unwrap();
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL, which scripts/test installs"]
async fn an_operation_reaches_a_sequence_through_its_statement_a_view_or_its_function() {
    let sql = format!(
        "{LOG} {NEXT_NUMBER} CREATE VIEW entries AS SELECT v FROM log;
        CREATE FUNCTION record() RETURNS void LANGUAGE sql AS $$ INSERT INTO log (v) VALUES ('new') $$"
    );
    let needing = [
        "sql = \"INSERT INTO log (v) VALUES ({v})\"\nparameters.v = { type = 'text', optional = true }",
        "sql = \"INSERT INTO log VALUES (DEFAULT, 'new') RETURNING n\"",
        "sql = \"INSERT INTO entries (v) VALUES ('new')\"",
        "sql = \"UPDATE log SET n = next_number()\"",
        "function = 'record'",
    ];
    let others = [
        "sql = \"INSERT INTO t (v) VALUES ('new')\"",
        "sql = \"INSERT INTO log (n) VALUES (1) -- nextval('numbers')\"",
    ];
    let operations = needing.iter().chain(&others).enumerate().map(|(index, rest)| {
        format!("[operations.o{index}]\ndescription = 'Writes.'\nrisk = 'R4'\nshared = true\n{rest}\n")
    });
    let (owner, app) = without_grant("operation_writer", &sql, &String::from_iter(operations)).await;
    assert_eq!(app.problems.len(), needing.len(), "{:#?}", app.problems);
    for (index, problem) in app.problems.iter().enumerate() {
        assert_eq!(problem.at.to_string(), format!("operations.o{index}"));
        assert!(problem.message.contains("will be refused") && problem.message.contains("SEQUENCE numbers"));
        assert_refused(app.propose(&format!("o{index}"), json!({})).await, "database_privilege", "");
    }
    for name in ["o5", "o6"] {
        app.call(name, json!({})).await.unwrap();
    }
    owner.psql("GRANT USAGE ON SEQUENCE numbers TO operation_writer");
    let proposed = app.propose("o4", json!({})).await.unwrap();
    assert_eq!(owner.psql("SELECT is_called FROM numbers"), "f");
    app.confirm(proposed).await.unwrap();
    owner.psql("REVOKE INSERT ON t FROM operation_writer");
    assert_refused(app.propose("o5", json!({})).await, "database_privilege", "");
}

#[tokio::test]
#[ignore = "needs PostgreSQL, which scripts/test installs"]
async fn a_write_that_does_not_need_the_grant_is_not_refused() {
    let default = "ALTER TABLE t ADD n int DEFAULT next_number()";
    let definer = format!("{NEXT_NUMBER} ALTER FUNCTION next_number SECURITY DEFINER; {default}");
    let branch = NEXT_NUMBER.replace("BEGIN", "BEGIN IF true THEN RETURN 0; END IF;") + default;
    for (role, sql, is_warned) in [("by_definer", definer, false), ("by_branch", branch, true)] {
        let (_owner, app) = without_grant(role, &sql, ENTITY).await;
        assert_eq!(warnings(&app).starts_with("writes may be refused"), is_warned);
        assert_eq!(app.problems.len(), usize::from(is_warned));
        app.preview("data_create", create("t", json!({ "v": "new" }))).await.unwrap();
        app.call("data_create", create("t", json!({ "v": "new" }))).await.unwrap();
    }
}
