//! Write access to the journal is not enough to change a run unseen.

use ambit_core::RunId;
use ambit_store::Damage;
use rusqlite::Connection;

use crate::support::{KEY, ledger, record};

#[tokio::test]
async fn each_kind_of_edit_is_found_in_the_run_that_it_touched() {
    let edits = [
        ("UPDATE events SET lines = replace(lines, 'acme', 'evil') WHERE run = ?1", Damage::BrokenChain),
        ("UPDATE events SET lines = lines || lines WHERE run = ?1 AND first > 0", Damage::BrokenChain),
        ("DELETE FROM events WHERE run = ?1 AND first > 0", Damage::BrokenChain),
        ("DELETE FROM events WHERE run = ?1", Damage::BrokenChain),
        ("UPDATE runs SET status = 'failed' WHERE id = ?1", Damage::ForgedHeader),
        ("UPDATE runs SET tenant = 'other' WHERE id = ?1", Damage::ForgedHeader),
        ("UPDATE runs SET owner = zeroblob(32) WHERE id = ?1", Damage::ForgedHeader),
        ("UPDATE runs SET tag = x'00' WHERE id = ?1", Damage::ForgedHeader),
        (
            "UPDATE runs SET (chain, tag) = (SELECT chain, tag FROM runs WHERE id != ?1) WHERE id = ?1",
            Damage::ForgedHeader,
        ),
        (
            "UPDATE payloads SET sealed = (SELECT sealed FROM payloads WHERE run != ?1 AND first = 3) WHERE run = ?1 AND first = 3",
            Damage::AlteredPayloads(3),
        ),
        ("DELETE FROM payloads WHERE run = ?1 AND first = 3", Damage::MissingPayload(3)),
    ];
    for (edit, damage) in edits {
        let file = tempfile::tempdir().unwrap();
        let file = file.path().join("journal.db");
        let ledger = ledger(&file, KEY).await.unwrap();
        let (edited, _) = (record(&ledger, 1).await, record(&ledger, 2).await);
        let intact = ledger.audit().await.unwrap();
        assert_eq!((intact.runs, intact.events, intact.damaged), (2, 10, vec![]));

        Connection::open(&file).unwrap().execute(edit, [edited.as_str()]).unwrap();
        assert_eq!(ledger.audit().await.unwrap().damaged, [(edited, damage)], "{edit}");
        assert!(ledger.load(&RunId::from_uuid(1)).await.is_err());
    }
}
