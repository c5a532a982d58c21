//! A process dies at every append of propose, approve, execute and undo, on a real database. One that dies as a
//! write's intent is stored has not reached the database's commit, and one that dies at the next append is past it.

use std::sync::{Arc, atomic::AtomicUsize};

use ambit_core::{
    Error, RunId,
    policy::{Policy, RuleSpec},
    run::Status,
};
use ambit_data::{DatabaseSpec, SchemaReport};
use ambit_engine::{
    ApprovalDecision, CallRequest, Engine, Registry, Resolution, Snapshot, Viewer, new_request_id,
};
use ambit_store::{Keyring, Ledger, MemoryJournal};
use rusqlite::Connection;
use serde_json::{from_value, json};
use tempfile::TempDir;

use crate::support::{Log, Watched, caller};

const SCHEMA: &str = "
    CREATE TABLE notes (id INTEGER PRIMARY KEY, org TEXT, body TEXT);
    INSERT INTO notes VALUES (1, 'acme', 'old');
    CREATE TABLE log (what TEXT);
    CREATE TRIGGER made AFTER INSERT ON notes BEGIN INSERT INTO log VALUES ('insert'); END;
    CREATE TRIGGER changed AFTER UPDATE ON notes BEGIN INSERT INTO log VALUES (new.body); END;
    CREATE TRIGGER gone AFTER DELETE ON notes BEGIN INSERT INTO log VALUES ('delete'); END;";

struct World {
    journal: Arc<MemoryJournal>,
    folder: TempDir,
    receipts: bool,
    is_create: bool,
    /// Whether each write that paused had happened.
    paused: Vec<bool>,
}

impl World {
    fn new(receipts: bool, is_create: bool) -> Self {
        let world = Self {
            journal: Arc::default(),
            folder: tempfile::tempdir().unwrap(),
            receipts,
            is_create,
            paused: Vec::new(),
        };
        world.database().execute_batch(SCHEMA).unwrap();
        world
    }

    fn database(&self) -> Connection {
        Connection::open(self.folder.path().join("app.db")).unwrap()
    }

    fn log(&self) -> Vec<String> {
        self.database()
            .prepare("SELECT what FROM log")
            .unwrap()
            .query_map([], |row| row.get(0))
            .unwrap()
            .map(Result::unwrap)
            .collect()
    }

    async fn process(&self, appends: usize, is_last_kept: bool) -> Engine {
        let settings: DatabaseSpec =
            from_value(json!({ "url": "sqlite:app.db", "receipts": self.receipts })).unwrap();
        let entities = from_value(
            json!({ "notes": { "tenant": "org", "fields": ["id", "body"], "writable": ["body"] } }),
        )
        .unwrap();
        let database = settings.open(self.folder.path()).unwrap();
        let catalog = SchemaReport::build(&*database, &settings, &entities, &[]).await.unwrap().catalog;
        let registry = Registry::new(ambit_data::capability(catalog, database, &settings).tools).unwrap();
        let rule: RuleSpec = from_value(json!({ "effect": "approve", "approvers": ["approver"] })).unwrap();
        let journal = Watched::new(
            self.journal.clone(),
            Log::default(),
            Arc::new(AtomicUsize::new(appends)),
            is_last_kept,
        );
        let keys = Keyring::parse(&"a-key-for-every-process-0123456789".into()).unwrap();
        Engine::new(
            Snapshot::new(registry, Policy::compile(&[rule]).unwrap()),
            Ledger::open(Arc::new(journal), keys).await.unwrap(),
        )
    }

    /// Does what the people would, from wherever things stand.
    async fn see_through(&mut self, engine: &Engine) -> Result<(), Error> {
        let (writer, values) = (caller("acme", "asker", "writer"), json!({ "body": "new" }));
        let request = match self.is_create {
            true => CallRequest::new(
                writer.clone(),
                "data_create",
                json!({ "entity": "notes", "values": values }),
            ),
            false => CallRequest::new(
                writer.clone(),
                "data_update",
                json!({ "entity": "notes", "key": { "id": 1 }, "values": values }),
            ),
        };
        let write = engine
            .calls()
            .call(CallRequest { idempotency_key: "key".parse().ok(), ..request })
            .await
            .map_err(|refusal| refusal.error)?
            .run_id;
        self.complete(engine, &write, 1).await?;
        let undo = engine.runs().undo(Viewer::Caller(&writer), &write, new_request_id(), None).await?.run_id;
        self.complete(engine, &undo, 2).await
    }

    async fn complete(&mut self, engine: &Engine, id: &RunId, writes: usize) -> Result<(), Error> {
        loop {
            let run = engine.runs().wait(Viewer::Host, id).await?;
            match run.status {
                Status::Completed => return Ok(()),
                Status::WaitingForApproval => {
                    let yes = ApprovalDecision { approved: true, comment: None };
                    engine
                        .approvals()
                        .decide(
                            &caller("acme", "second", "approver"),
                            &run.approvals[0].id.to_string(),
                            &yes,
                            None,
                        )
                        .await?;
                }
                Status::NeedsReconciliation => {
                    let has_happened = self.log().len() == writes;
                    self.paused.push(has_happened);
                    engine
                        .runs()
                        .resolve(
                            Viewer::Host,
                            id,
                            if has_happened { Resolution::Happened } else { Resolution::Retry },
                            None,
                        )
                        .await?;
                }
                _ => panic!("{run:#?}"),
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_write_and_its_undo_each_happen_once_wherever_the_process_dies() {
    for (receipts, is_create) in [(true, true), (true, false), (false, true), (false, false)] {
        let expected = if is_create { ["insert", "delete"] } else { ["new", "old"] };
        let (mut crashes, mut paused) = (0, Vec::new());
        for (appends, is_last_kept) in (0..).flat_map(|appends| [(appends, false), (appends, true)]) {
            let mut world = World::new(receipts, is_create);
            let at = format!("after {appends} appends, the last kept: {is_last_kept}, receipts: {receipts}");
            let doomed = world.process(appends, is_last_kept).await;
            if world.see_through(&doomed).await.is_ok() && !doomed.ledger().last_commit_failed() {
                assert_eq!(world.log(), expected);
                break;
            }
            let successor = world.process(usize::MAX, false).await;
            match world.see_through(&successor).await {
                Ok(()) => assert_eq!(world.log(), expected, "{at}"),
                // An operator's word brings back no old values.
                Err(error) => {
                    assert_eq!(
                        (error.reason().as_str(), &world.paused[..]),
                        ("not_undoable", &[true][..]),
                        "{at}"
                    );
                    assert_eq!(world.log(), expected[..1], "{at}");
                }
            }
            assert_eq!(successor.ledger().audit().await.unwrap().damaged, []);
            crashes += 1;
            paused.extend(world.paused);
        }
        assert!(crashes >= 18, "only {crashes} positions were tried");
        let on_both_sides_of_both_commits = [false, true, false, true];
        assert_eq!(paused, if receipts { &[][..] } else { &on_both_sides_of_both_commits });
    }
}
