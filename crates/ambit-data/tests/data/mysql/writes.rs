use ambit_test_support::mysql::{connect, rows};
use serde_json::json;

use super::app;
use crate::{
    engines::{DatabaseKind, Db, on_mysql_servers},
    support::{App, CONFIRM_ALL, assert_refused, create, delete, update},
};

on_mysql_servers!(
    a_table_without_transactions_is_read_and_never_written,
    a_new_rows_key_is_found_without_returning,
    a_cascade_is_shown_and_keeps_to_the_tenant,
    a_missing_grant_is_found_before_anyone_approves,
    a_write_waits_for_the_apps_lock_and_then_sees_its_change,
);

const NOTES: &str = "[entities.t]\ntenant = 'org'\nfields = ['id', 'note']\nwritable = ['note']\n";

async fn a_table_without_transactions_is_read_and_never_written(kind: DatabaseKind) {
    let table = "CREATE TABLE t (id int PRIMARY KEY, org int, note text)";
    let row = "INSERT INTO t VALUES (1, 1, 'old')";
    let through_a_trigger = format!(
        "{table}; {row}; CREATE TABLE log (id int) ENGINE = MyISAM;
         CREATE TRIGGER logged AFTER UPDATE ON t FOR EACH ROW INSERT INTO log VALUES (NEW.id)"
    );
    let clear = "[operations.clear]\ndescription = 'It.'\nrisk = 'R4'\nsql = 'UPDATE t SET note = NULL WHERE org = {caller.tenant}'";
    for sql in [format!("{table} ENGINE = MyISAM; {row}"), through_a_trigger] {
        let app = app(kind, &sql, &format!("{NOTES}{clear}")).await;
        assert_eq!(
            app.problems.iter().filter(|problem| problem.message.contains("convert it to InnoDB")).count(),
            2
        );
        assert_refused(
            app.propose("data_update", update("t", 1, json!({ "note": "new" }))).await,
            "no_transactions",
            "",
        );
        assert_refused(app.propose("clear", json!({})).await, "no_transactions", "");
        assert_eq!(app.column("note", json!({ "entity": "t" })).await, json!(["old"]));
    }
}

async fn a_new_rows_key_is_found_without_returning(kind: DatabaseKind) {
    for key in [
        "bigint unsigned AUTO_INCREMENT",
        "char(36) DEFAULT (uuid())",
        "binary(16) DEFAULT (unhex(replace(uuid(), '-', '')))",
    ] {
        let app =
            app(kind, &format!("CREATE TABLE t (id {key} PRIMARY KEY, org int, note text)"), NOTES).await;
        app.call("data_create", create("t", json!({ "note": "same" }))).await.unwrap();
        let second = app.propose("data_create", create("t", json!({ "note": "same" }))).await.unwrap();
        let run = second.run_id.clone();
        let id = second.result.into_value()["row"]["id"].take();
        assert_eq!(app.ids_where("id", "eq", id.clone()).await, json!([id]), "{key}");
        app.undo(&run).await.unwrap();
        let left = app.column("id", json!({ "entity": "t" })).await;
        assert!(left[0] != id && left.as_array().unwrap().len() == 1, "{key}");
    }
}

async fn a_cascade_is_shown_and_keeps_to_the_tenant(kind: DatabaseKind) {
    let sql = "CREATE TABLE t (id int PRIMARY KEY, org int, note text); INSERT INTO t VALUES (1, 1, ''), (2, 1, '');
        CREATE TABLE c (id int PRIMARY KEY, org int, t int, FOREIGN KEY (t) REFERENCES t (id) ON DELETE CASCADE);
        INSERT INTO c VALUES (1, 1, 1), (2, 1, 1), (3, 2, 2)";
    let app = app(kind, sql, &format!("{NOTES}[entities.c]\ntenant = 'org'\nfields = ['id']")).await;
    assert_refused(app.call("data_delete", delete("t", 2)).await, "cascade_refused", "");
    assert_eq!(
        app.preview("data_delete", delete("t", 1)).await.unwrap()["cascade"],
        json!([{ "entity": "c", "rows": 2, "operation": "delete" }])
    );
    app.call("data_delete", delete("t", 1)).await.unwrap();
    assert_eq!(app.db.mysql("SELECT id FROM c"), "3");
}

async fn a_missing_grant_is_found_before_anyone_approves(kind: DatabaseKind) {
    let mut db = Db::native(
        kind,
        "CREATE TABLE t (id int PRIMARY KEY, org int, note text); INSERT INTO t VALUES (1, 1, 'old')",
    );
    let name = db.name.clone().unwrap();
    db.mysql(&format!("CREATE USER {name} IDENTIFIED BY 'p@ss#'; GRANT SELECT ON t TO {name}"));
    db.url = db.url.replace("root@", &format!("{name}:p%40ss%23@"));
    let lacks_receipts = async || {
        let app = App::on(Db::at(db.url.clone()), &format!("receipts = true\n{NOTES}")).await;
        app.problems.iter().any(|problem| problem.message.contains("`ambit_receipts`"))
    };
    assert!(lacks_receipts().await);
    db.mysql(&format!("GRANT SELECT, INSERT, DELETE, CREATE ON ambit_receipts TO {name}"));
    assert!(!lacks_receipts().await);
    db.mysql(&format!("REVOKE CREATE ON ambit_receipts FROM {name}"));
    assert!(lacks_receipts().await);

    let app = App::on(db, &format!("{NOTES}{CONFIRM_ALL}")).await.checked();
    assert!(
        app.problems.iter().any(|problem| problem.message.contains("writes will be refused")),
        "{:?}",
        app.problems
    );
    let change = || update("t", 1, json!({ "note": "new" }));
    assert_refused(app.propose("data_update", change()).await, "database_privilege", "");

    app.db.mysql(&format!("GRANT UPDATE, DELETE ON t TO {name}"));
    app.call("data_update", change()).await.unwrap();
    // This user cannot know what other tables a delete would reach.
    assert_refused(app.propose("data_delete", delete("t", 1)).await, "cascade_refused", "");
}

async fn a_write_waits_for_the_apps_lock_and_then_sees_its_change(kind: DatabaseKind) {
    let sql = "CREATE TABLE t (id int PRIMARY KEY, org int, note text); INSERT INTO t VALUES (1, 1, 'old')";
    let app = app(kind, sql, &format!("{NOTES}{CONFIRM_ALL}")).await;
    let proposed = app.propose("data_update", update("t", 1, json!({ "note": "new" }))).await.unwrap();
    let mut other = connect(&app.db.url).await.unwrap();
    rows(&mut other, "BEGIN; UPDATE t SET org = 2").await.unwrap();
    let commit = rows(&mut other, "DO sleep(1.3); COMMIT");
    let (written, _) = tokio::join!(app.confirm(proposed), commit);
    assert_refused(written, "stale_preview", "");
    assert_eq!(app.db.mysql("SELECT * FROM t"), "1|2|old");
}
