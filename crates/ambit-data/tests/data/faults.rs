//! Files that are missing, locked, damaged or slow.

use std::{
    fs,
    time::{Duration, Instant},
};

use ambit_data::DatabaseError;
use serde_json::json;

use crate::{
    engines::Db,
    support::{App, SHOP, count, shop},
};

#[tokio::test]
async fn an_unusable_file_is_named_for_what_it_is_and_never_created() {
    let db = Db::new(SHOP);
    let beside = |name| db.file.with_file_name(name);
    fs::write(beside("text.db"), "id,name\n1,this is a spreadsheet, not a database\n".repeat(9)).unwrap();
    fs::write(beside("cut.db"), &fs::read(&db.file).unwrap()[..6000]).unwrap();
    fs::create_dir(beside("folder.db")).unwrap();
    let cases = [
        ("typo.db", DatabaseError::Missing),
        ("text.db", DatabaseError::NotADatabase),
        ("cut.db", DatabaseError::Corrupt),
        ("folder.db", DatabaseError::Folder),
    ];
    for (name, expected) in cases {
        assert_eq!(
            Db::at(format!("sqlite:{}", beside(name).display())).try_schema().await.unwrap_err(),
            expected
        );
    }
    assert!(!beside("typo.db").exists());
}

/// Root may write any folder, so this starts from SQLite's code.
#[test]
fn a_folder_that_cannot_be_written_is_named() {
    let code = rusqlite::ffi::Error::new(rusqlite::ffi::SQLITE_READONLY_DIRECTORY);
    assert!(DatabaseError::from(rusqlite::Error::SqliteFailure(code, None)).to_string().contains("folder"));
}

#[tokio::test]
async fn a_read_waits_for_a_lock_and_names_one_that_stays() {
    let app = shop().await;
    let other = app.db.connect();
    other.execute_batch("BEGIN EXCLUSIVE").unwrap();
    let query = json!({ "entity": "Line" });
    assert_eq!(app.refusal("data_query", query.clone()).await, "database_locked");
    let release = async {
        tokio::time::sleep(Duration::from_millis(200)).await;
        other.execute_batch("COMMIT").unwrap();
    };
    assert_eq!(tokio::join!(app.column("LineId", query), release).0, json!([1, 3]));
}

#[tokio::test]
async fn an_endless_read_is_interrupted_and_gives_its_connection_back() {
    let sql = "CREATE VIEW endless AS WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT i FROM n;
        CREATE TABLE t (i)";
    let entities = "endless = { shared = true, fields = ['i'] }\nt = { shared = true, fields = ['i'] }";
    let app = App::new(sql, &format!("timeout_ms = 100\n[entities]\n{entities}")).await;
    let started = Instant::now();
    // More than one tenant's share of the pool.
    for _ in 0..17 {
        assert_eq!(
            app.refusal("data_aggregate", json!({ "entity": "endless", "metrics": count() })).await,
            "timeout"
        );
    }
    assert!(started.elapsed() < Duration::from_secs(10));
    assert_eq!(app.rows(json!({ "entity": "t" })).await, json!([]));
}

#[tokio::test]
async fn a_migration_exposes_nothing_and_a_dropped_column_is_an_error_without_names() {
    let app = shop().await;
    app.db
        .connect()
        .execute_batch("ALTER TABLE Invoice ADD Secret TEXT; ALTER TABLE Line DROP Quantity")
        .unwrap();
    assert_eq!(
        app.rows(json!({ "entity": "Invoice" })).await[0],
        json!({ "InvoiceId": 1, "CustomerId": 1, "City": "Lisbon" })
    );
    let error =
        app.call("data_query", json!({ "entity": "Line", "fields": ["Quantity"] })).await.unwrap_err();
    assert!(error.reason().as_str() == "schema_changed" && !json!(error).to_string().contains("Quantity"));
}

#[tokio::test]
async fn reading_leaves_the_file_as_it_was_and_sees_later_commits() {
    let app = App::inferred("PRAGMA journal_mode = WAL; CREATE TABLE t (id INTEGER PRIMARY KEY)", None).await;
    let before = fs::read(&app.db.file).unwrap();
    let writer = app.db.connect();
    writer.execute_batch("INSERT INTO t VALUES (1); BEGIN; INSERT INTO t VALUES (2)").unwrap();
    assert_eq!(app.column("id", json!({ "entity": "t" })).await, json!([1]));
    assert_eq!(fs::read(&app.db.file).unwrap(), before);
}

#[tokio::test]
async fn what_needs_the_application_is_dropped_with_a_reason_and_the_rest_works() {
    let db = Db::new("CREATE TABLE t (id INTEGER PRIMARY KEY, name TEXT COLLATE NOCASE, shout AS (upper(name)));
        CREATE INDEX by_name ON t (name); INSERT INTO t VALUES (1, 'b'), (2, 'a');
        CREATE VIRTUAL TABLE words USING fts5(text); CREATE VIEW broken AS SELECT * FROM gone;
        PRAGMA writable_schema = ON;
        UPDATE sqlite_schema SET sql = replace(replace(sql, 'NOCASE', 'app_order'), 'upper', 'app_function') WHERE name = 't'");
    let app = App::chosen(db, &Default::default()).await;
    assert_eq!(
        app.rows(json!({ "entity": "t", "orderBy": [{ "field": "name" }] })).await,
        json!([{ "id": 2, "name": "a" }, { "id": 1, "name": "b" }])
    );
    for (name, reason) in
        [("t.shout", "app_function"), ("words", "virtual"), ("words_data", "virtual"), ("broken", "gone")]
    {
        assert!(
            app.dropped.iter().any(|dropped| dropped.name == name && dropped.reason.contains(reason)),
            "{:?}",
            app.dropped
        );
    }
}

#[tokio::test]
async fn a_file_that_is_replaced_or_removed_is_not_read_on() {
    let app = App::inferred("CREATE TABLE t (id INTEGER PRIMARY KEY); INSERT INTO t VALUES (1)", None).await;
    fs::rename(
        &Db::new("CREATE TABLE t (id INTEGER PRIMARY KEY); INSERT INTO t VALUES (2)").file,
        &app.db.file,
    )
    .unwrap();
    assert_eq!(app.column("id", json!({ "entity": "t" })).await, json!([2]));
    fs::remove_file(&app.db.file).unwrap();
    assert_eq!(app.refusal("data_query", json!({ "entity": "t" })).await, "database_missing");
}
