use std::{fs, io, path::Path, thread};

use ambit_store::{SqliteJournal, StoreError};
use futures_util::future::join_all;
use rusqlite::Connection;

use crate::support::{ARGUMENT, KEY, USER, ledger, record, started};

#[tokio::test]
async fn payloads_are_sealed_and_outlive_the_process() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("journal.db");
    let id = record(&ledger(&file, KEY).await.unwrap(), 1).await;

    let stored: Vec<_> = fs::read_dir(&folder)
        .unwrap()
        .flat_map(|file| fs::read(file.unwrap().path()).unwrap_or_default())
        .collect();
    let stored = String::from_utf8_lossy(&stored);
    assert!(stored.contains("ToolCallRequested") && !stored.contains(ARGUMENT) && !stored.contains(USER));

    let run = ledger(&file, KEY).await.unwrap().load(&id).await.unwrap().unwrap();
    assert_eq!(run.payload::<String>(run.events[1].kind.payload().unwrap()).unwrap(), ARGUMENT);
}

#[tokio::test]
async fn equal_payloads_have_different_digests() {
    let folder = tempfile::tempdir().unwrap();
    let mut run = started(&ledger(&folder.path().join("journal.db"), KEY).await.unwrap(), 1);
    assert_ne!(run.keep(&"yes").unwrap(), run.keep(&"yes").unwrap());
}

#[tokio::test]
async fn appends_that_wait_together_share_a_commit() {
    const RUNS: u128 = 100;
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("journal.db");
    let ledger = ledger(&file, KEY).await.unwrap();
    let other = Connection::open(&file).unwrap();
    other.execute_batch("PRAGMA wal_checkpoint(TRUNCATE); BEGIN IMMEDIATE").unwrap();
    let appends = join_all((0..RUNS).map(async |number| started(&ledger, number).commit().await.unwrap()));
    tokio::join!(biased; appends, async { other.execute_batch("COMMIT").unwrap() });

    // A commit of its own would write at least one page for each run.
    let pages: i64 = other.query_row("PRAGMA wal_checkpoint", [], |row| row.get(1)).unwrap();
    assert!((1..RUNS as i64).contains(&pages), "{pages} pages");
}

#[test]
fn writers_that_start_together_share_one_journal() {
    let folder = tempfile::tempdir().unwrap();
    let file = &folder.path().join("journal.db");
    let runtime = &tokio::runtime::Runtime::new().unwrap();
    thread::scope(|scope| {
        for number in 0..6 {
            scope.spawn(move || {
                runtime.block_on(async { record(&ledger(file, KEY).await.unwrap(), number).await })
            });
        }
    });
    let audit = runtime.block_on(async { ledger(file, KEY).await.unwrap().audit().await.unwrap() });
    assert_eq!((audit.runs, audit.damaged), (6, vec![]));
}

#[test]
fn a_newer_format_and_a_foreign_database_are_refused_untouched() {
    let folder = tempfile::tempdir().unwrap();
    let (newer, foreign) = (folder.path().join("newer.db"), folder.path().join("app.db"));
    drop(SqliteJournal::open(&newer).unwrap());
    Connection::open(&newer).unwrap().pragma_update(None, "user_version", 99).unwrap();
    assert!(matches!(SqliteJournal::open(&newer), Err(StoreError::NewerFormat { found: 99, .. })));

    Connection::open(&foreign).unwrap().execute_batch("CREATE TABLE orders (id)").unwrap();
    let before = fs::read(&foreign).unwrap();
    assert!(matches!(SqliteJournal::open(&foreign), Err(StoreError::NotAJournal)));
    assert_eq!(fs::read(&foreign).unwrap(), before);
}

#[tokio::test]
async fn nothing_is_acknowledged_once_the_file_is_deleted_or_replaced() {
    let faults: [fn(&Path, &Path) -> io::Result<()>; 4] = [
        |file, _| fs::remove_file(file),
        |file, _| fs::remove_file(file.with_extension("db-wal")),
        |file, _| fs::rename(file, file.with_extension("moved")),
        |file, backup| fs::rename(backup, file),
    ];
    for fault in faults {
        let folder = tempfile::tempdir().unwrap();
        let [file, backup] = ["journal.db", "backup.db"].map(|name| folder.path().join(name));
        drop(SqliteJournal::open(&backup).unwrap());
        let ledger = ledger(&file, KEY).await.unwrap();
        record(&ledger, 1).await;
        fault(&file, &backup).unwrap();
        let refused = started(&ledger, 2).commit().await.unwrap_err();
        assert!(refused.to_string().contains("deleted or replaced"), "{refused}");
        ledger.probe().await.unwrap_err();
    }
}
