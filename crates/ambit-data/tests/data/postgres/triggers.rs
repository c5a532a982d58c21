//! A write reports what the app's triggers and rules really did to the row.

use serde_json::json;

use super::app;
use crate::support::{App, assert_refused, create, delete, update};

/// `body` is that of the trigger function `act`.
async fn notes(body: &str, sql: &str) -> App {
    let sql = format!(
        "CREATE TABLE t (id int PRIMARY KEY, org int, v text, gone bool DEFAULT false); INSERT INTO t VALUES (1, 1, 'old');
        CREATE FUNCTION act() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN {body}; END $$; {sql}"
    );
    app(
        &sql,
        "[entities.t]\ntenant = 'org'\nfields = ['id', 'v', 'gone']\nwritable = ['v']\nfilter.gone = false",
    )
    .await
}

const BEFORE_DELETE: &str = "CREATE TRIGGER a BEFORE DELETE ON t FOR EACH ROW EXECUTE FUNCTION act()";

#[tokio::test]
#[ignore = "needs PostgreSQL, which scripts/test installs"]
async fn a_soft_delete_is_made_and_reported_as_one() {
    let hide = "UPDATE t SET gone = true WHERE id = OLD.id";
    let rule = format!("CREATE RULE a AS ON DELETE TO t DO INSTEAD {hide}");
    for sql in [BEFORE_DELETE, &rule, &format!("{rule} RETURNING t.*")] {
        let app = notes(&format!("{hide}; RETURN NULL"), sql).await;
        let result = app.call("data_delete", delete("t", 1)).await.unwrap();
        assert_eq!(json!([result["deleted"], result["row"]["gone"]]), json!([false, true]), "{sql}");
        assert_eq!(app.db.psql("SELECT gone FROM t"), "t");
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL, which scripts/test installs"]
async fn a_delete_that_is_skipped_or_gives_the_row_away_is_refused() {
    for (body, saying) in
        [("RETURN NULL", "passed over"), ("UPDATE t SET org = 2; RETURN NULL", "caller's own")]
    {
        let app = notes(body, BEFORE_DELETE).await;
        assert_refused(app.call("data_delete", delete("t", 1)).await, "constraint_failed", saying);
        assert_eq!(app.db.psql("SELECT org FROM t"), "1");
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL, which scripts/test installs"]
async fn an_update_shows_the_row_as_it_is_committed() {
    let deferred = "CREATE CONSTRAINT TRIGGER a AFTER UPDATE OF v ON t INITIALLY DEFERRED FOR EACH ROW
        WHEN (NEW.v = 'new') EXECUTE FUNCTION act()";
    let set = |value: &str| update("t", 1, json!({ "v": value }));
    let app = notes("UPDATE t SET v = 'NEW'; RETURN NULL", deferred).await;
    assert_eq!(app.call("data_update", set("new")).await.unwrap()["row"]["v"], "NEW");
    let app = notes("UPDATE t SET org = 2; RETURN NULL", deferred).await;
    assert_refused(app.call("data_update", set("new")).await, "constraint_failed", "caller's own");

    let skipping = "CREATE TRIGGER a BEFORE UPDATE ON t FOR EACH ROW EXECUTE FUNCTION act()";
    let app = notes("RETURN NULL", skipping).await;
    assert_eq!(app.call("data_update", set("old")).await.unwrap()["row"]["v"], "old");
    assert_refused(app.call("data_update", set("new")).await, "constraint_failed", "passed over");
}

#[tokio::test]
#[ignore = "needs PostgreSQL, which scripts/test installs"]
async fn the_preview_names_an_instead_rule_that_would_stop_an_update() {
    let set = || update("t", 1, json!({ "v": "new" }));
    let rule = "CREATE RULE a AS ON UPDATE TO t WHERE OLD.v = 'locked' DO INSTEAD NOTHING";
    let app = notes("RETURN NULL", rule).await;
    assert_refused(app.preview("data_update", set()).await, "constraint_failed", "INSTEAD rule");
    app.db.psql("ALTER TABLE t DISABLE RULE a");
    app.preview("data_update", set()).await.unwrap();
    assert_eq!(app.call("data_update", set()).await.unwrap()["row"]["v"], "new");
}

#[tokio::test]
#[ignore = "needs PostgreSQL, which scripts/test installs"]
async fn a_write_without_a_preview_names_the_instead_rule_and_changes_nothing() {
    let sql = "CREATE TABLE t (id serial PRIMARY KEY, v text); INSERT INTO t (v) VALUES ('old'); CREATE TABLE log (v text);
        CREATE RULE divert AS ON INSERT TO t DO INSTEAD INSERT INTO log VALUES (NEW.v);
        CREATE RULE guard AS ON UPDATE TO t WHERE OLD.v = 'locked' DO INSTEAD NOTHING";
    let app = app(sql, "[entities.t]\nshared = true\nfields = ['id', 'v']\nwritable = ['v']").await;
    for (tool, arguments, rule) in [
        ("data_create", create("t", json!({ "v": "new" })), "`divert`"),
        ("data_update", update("t", 1, json!({ "v": "new" })), "`guard`"),
    ] {
        let previewed = app.preview(tool, arguments.clone()).await.unwrap_err();
        let written = app.call(tool, arguments).await.unwrap_err();
        assert_eq!((written.message(), written.cause()), (previewed.message(), previewed.cause()));
        assert!(written.cause().unwrap().contains(rule) && written.message().contains("Nothing was changed"));
    }
    assert_eq!(app.db.psql("SELECT v FROM t UNION ALL SELECT v FROM log"), "old");
}
