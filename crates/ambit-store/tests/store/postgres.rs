use std::{
    path::Path,
    sync::{Arc, LazyLock},
};

use ambit_core::{RunId, run::Status};
use ambit_store::{
    Append, Journal, JournalLocation, Keyring, Ledger, PostgresJournal, RequestKey, StoreError,
};
use ambit_test_support::cluster::Cluster;
use futures_util::future::join_all;

use crate::{
    contract::append,
    support::{ARGUMENT, KEY, OLD_KEY, USER, record},
};

pub(crate) struct Database {
    name: String,
    url: String,
}

impl Database {
    pub(crate) fn new(sql: &str) -> Self {
        let name = Cluster::shared().database(sql);
        Self { url: Cluster::shared().url(&name), name }
    }

    /// For tests that each use a schema of their own, which is faster to create than a database.
    pub(crate) fn shared() -> &'static Self {
        static SHARED: LazyLock<Database> = LazyLock::new(|| Database::new(""));
        &SHARED
    }

    async fn open(&self) -> Result<PostgresJournal, StoreError> {
        self.open_schema("ambit").await
    }

    pub(crate) async fn open_schema(&self, name: &str) -> Result<PostgresJournal, StoreError> {
        let schema = &name.to_owned().try_into().unwrap();
        PostgresJournal::open(JournalLocation {
            address: &self.url.parse().unwrap(),
            schema,
            folder: Path::new(""),
        })
        .await
    }

    async fn ledger(&self, key: &str) -> Result<Ledger, StoreError> {
        Ledger::open(Arc::new(self.open().await?), Keyring::parse(&key.into()).unwrap()).await
    }

    fn ask(&self, sql: &str) -> String {
        Cluster::shared().psql(&self.name, sql).unwrap()
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL, which scripts/test installs"]
async fn replicas_that_start_together_migrate_once_and_agree_on_one_key() {
    let (database, keys) = (Database::new(""), [KEY, OLD_KEY, KEY, OLD_KEY, KEY, OLD_KEY]);
    let opened = join_all(keys.map(|key| database.ledger(key))).await;
    let is_refused = |opened: &Result<Ledger, _>| match opened {
        Ok(_) => false,
        Err(StoreError::WrongKey(_)) => true,
        Err(error) => panic!("{error}"),
    };
    let refused = Vec::from_iter(opened.iter().map(is_refused));
    assert_eq!(refused, [refused[0], !refused[0]].repeat(3));
}

#[tokio::test]
#[ignore = "needs PostgreSQL, which scripts/test installs"]
async fn a_replica_that_lacks_the_newest_key_is_refused_unless_it_brings_a_newer() {
    let database = Database::new("");
    database.ledger(OLD_KEY).await.unwrap();
    database.ledger(&format!("{KEY},{OLD_KEY}")).await.unwrap();
    assert!(matches!(database.ledger(OLD_KEY).await, Err(StoreError::WrongKey(_))));
    database.ledger(&format!("{OLD_KEY},{KEY}")).await.unwrap();
    database.ledger(&format!("newer-{KEY},{OLD_KEY}")).await.unwrap();
}

#[tokio::test]
#[ignore = "needs PostgreSQL, which scripts/test installs"]
async fn a_newer_format_and_a_schema_in_use_are_refused_untouched() {
    let foreign = Database::new("CREATE SCHEMA ambit; CREATE TABLE ambit.runs (id int)");
    assert!(matches!(foreign.open().await, Err(StoreError::NotAJournal)));
    assert_eq!(foreign.ask("SELECT count(*) FROM pg_tables WHERE schemaname LIKE 'ambit%'"), "1");

    let newer = Database::new("");
    newer.open().await.unwrap();
    newer.ask("COMMENT ON SCHEMA ambit IS 'Ambit''s journal, format 99'");
    assert!(matches!(newer.open().await, Err(StoreError::NewerFormat { found: 99, .. })));
}

#[tokio::test]
#[ignore = "needs PostgreSQL, which scripts/test installs"]
async fn a_job_commits_with_its_append_and_appends_share_a_commit() {
    let database = Database::new("");
    let journal = database.open().await.unwrap();
    let mut read = append(200, 0);
    (read.header.status, read.header.driver, read.header.due_ms) = (Status::Completed, None, None);
    join_all(
        (0..100)
            .map(|number| append(number, 0))
            .chain([read])
            .map(async |append| journal.append(append).await.unwrap()),
    )
    .await;
    let together = "SELECT count(*), count(DISTINCT run.xmin::text) < 5 FROM ambit_jobs._private_jobs job
                    LEFT JOIN ambit.runs run ON run.id = job.key AND run.xmin = job.xmin";
    assert_eq!(database.ask(together), "100|t");
    assert_eq!(database.ask(&together.replace("LEFT ", "")), "100|t");

    let keyed = |number| Append {
        requests: vec![RequestKey { key: [7; 32], fingerprint: [7; 32] }],
        ..append(number, 0)
    };
    let outcomes =
        join_all([keyed(101), keyed(102), append(103, 0), append(0, 2)].map(|append| journal.append(append)))
            .await;
    assert_eq!(outcomes.iter().filter(|outcome| outcome.is_ok()).count(), 3);
    assert_eq!(database.ask("SELECT count(*) FROM ambit_jobs.jobs"), "101");
}

#[tokio::test]
#[ignore = "needs PostgreSQL, which scripts/test installs"]
async fn changing_or_removing_a_job_reads_no_other() {
    let database = Database::new("");
    database.open().await.unwrap().append(append(1, 0)).await.unwrap();
    let scans = "BEGIN; CREATE TEMP TABLE a AS SELECT ambit.postpone(id, '0') IS NULL FROM ambit.runs;
        UPDATE ambit.runs SET due_ms = NULL; CREATE TEMP TABLE b AS SELECT ambit.postpone(id, '0') IS NULL FROM ambit.runs;
        SELECT seq_scan, n_tup_del FROM pg_stat_xact_user_tables WHERE relname = '_private_jobs'";
    assert_eq!(database.ask(scans), "0|2");
}

/// A worker that was paused, and whose job was given to another, completes that job by its id when it goes on.
#[tokio::test]
#[ignore = "needs PostgreSQL, which scripts/test installs"]
async fn a_late_completion_cannot_delete_the_next_job_of_its_run() {
    let database = Database::new("");
    database.open().await.unwrap().append(append(1, 0)).await.unwrap();
    let taken = database.ask("SELECT id FROM ambit_jobs.jobs");
    database.ask("SELECT ambit.postpone(id, '1 second') FROM ambit.runs");
    database.ask(&format!("DELETE FROM ambit_jobs._private_jobs WHERE id = {taken}"));
    assert_eq!(database.ask("SELECT count(*) FROM ambit_jobs.jobs"), "1");
}

#[tokio::test]
#[ignore = "needs PostgreSQL and PgBouncer, which scripts/test installs"]
async fn through_a_pooler_payloads_are_sealed_and_another_replica_sees_them() {
    let (mut database, (mut pooler, port)) = (Database::new(""), Cluster::shared().pooler());
    let direct = database.ledger(KEY).await.unwrap();
    database.url = database.url.replace(&Cluster::shared().port.to_string(), &port.to_string());
    let (pooled, last) = (database.ledger(KEY).await.unwrap(), RunId::from_uuid(19));
    let (waited, _) = tokio::join!(
        direct.journal().wait_for_append(&last, 4),
        join_all((0..20).map(|number| record(&pooled, number)))
    );
    waited.unwrap();
    for audit in join_all([pooled.audit(), pooled.audit(), direct.audit()]).await {
        assert_eq!(audit.map(|audit| (audit.events, audit.damaged)).unwrap(), (100, vec![]));
    }
    let stored = database.ask(
        "SELECT lines, encode(sealed, 'escape') FROM ambit.events JOIN ambit.payloads USING (run, first)",
    );
    assert!(stored.contains("ToolCallRequested") && !stored.contains(ARGUMENT) && !stored.contains(USER));
    pooler.wait().unwrap();
}
