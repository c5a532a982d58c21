//! A run that ends in its first append is one row in SQLite, and behaves like any other.

use std::sync::Arc;

use ambit_core::{
    Digest, Identity, Issuer, RequestId, RunId, Seen,
    run::{CallId, CallKind, EventKind, Rating, RunKind, Status, ToolRef},
};
use ambit_store::{Damage, Keyring, Ledger, MemoryJournal, Owner, RunFilter, RunWriter, StoreError, Subset};
use rusqlite::Connection;
use tempfile::TempDir;

use crate::support::{ARGUMENT, KEY, ledger, record};

const TENANTS: [&str; 4] = ["acme", "", "é \"at\":\"\\", "sha256:"];
const REQUEST_IDS: [&str; 4] =
    ["req_0123456789abcdef0123456789abcdef", "req_0123456789ABCDEF0123456789ABCDEF", "\":\"", "mine"];

struct Site {
    ledger: Ledger,
    file: Connection,
    _folder: TempDir,
}

async fn site() -> Site {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("journal.db");
    Site { ledger: ledger(&path, KEY).await.unwrap(), file: Connection::open(path).unwrap(), _folder: folder }
}

impl Site {
    fn count(&self, rows: &str) -> i64 {
        self.file.query_row(&format!("SELECT count(*) FROM {rows}"), [], |row| row.get(0)).unwrap()
    }
}

/// Its number chooses its tenant, user, request id and tool.
fn read(ledger: &Ledger, number: usize) -> RunWriter {
    let user = format!("user{}", number % 3).parse().unwrap();
    let caller = Issuer::Local.issue(Identity::new(user).with_tenant(TENANTS[number % 4].parse().ok()));
    let request_id: RequestId = REQUEST_IDS[number / 4 % 4].parse().unwrap();
    let id = RunId::from_uuid(number as u128);
    let mut run = ledger.begin(id, RunKind::Direct, &caller, request_id, Digest::of(&[]), None).unwrap();
    let call = CallId(0);
    let tool = ToolRef {
        id: format!("tool.n{}@1", number % 5).parse().unwrap(),
        digest: Digest::of(&[]),
        effect: None,
    };
    let request = run.keep(&ARGUMENT).unwrap();
    let result = run.keep(&format!("line\n{number}")).unwrap();
    let events = [
        EventKind::ToolCallRequested { call, tool: Some(tool), kind: CallKind::Read, request, undo: None },
        EventKind::ToolCallAllowed {
            call,
            rules: Vec::new(),
            audience: None,
            registration: None,
            receipt: None,
            plan: None,
            reads: Seen::default(),
        },
        EventKind::ToolCallCompleted { call, result, undo: None },
        EventKind::RunCompleted,
    ];
    events.into_iter().for_each(|event| run.record(event).unwrap());
    run
}

fn rate(run: &mut RunWriter) {
    let comment = run.keep(&"Wrong.").ok();
    run.record(EventKind::FeedbackGiven { rating: Some(Rating::Down), comment }).unwrap();
}

#[tokio::test]
async fn a_call_is_read_back_as_it_was_written_and_can_still_be_added_to() {
    let site = site().await;
    for number in 0..48 {
        let mut written = read(&site.ledger, number);
        written.commit().await.unwrap();
        assert!(matches!(read(&site.ledger, number).commit().await, Err(StoreError::Conflict)));
        let before = site.ledger.load(&written.id).await.unwrap().unwrap();
        assert_eq!(before.payload(before.events[3].kind.payload().unwrap()), Some(format!("line\n{number}")));
        let mut stale = site.ledger.edit(site.ledger.load(&written.id).await.unwrap().unwrap());

        match number % 3 {
            0 => continue,
            1 => rate(&mut written),
            _ => written.record(EventKind::PayloadsErased).unwrap(),
        }
        written.commit().await.unwrap();
        rate(&mut stale);
        assert!(matches!(stale.commit().await, Err(StoreError::Conflict)));
        let whole = site.ledger.load(&written.id).await.unwrap();
        for loaded in [whole, site.ledger.refresh(before).await.unwrap()].map(Option::unwrap) {
            assert_eq!((&loaded.events, loaded.statement()), (&written.events, written.statement()));
            assert_eq!(loaded.payload_bytes(), written.payload_bytes());
        }
    }
    assert_eq!(
        ["calls WHERE NOT is_erased", "calls WHERE is_erased", "runs"].map(|rows| site.count(rows)),
        [16; 3]
    );
}

#[tokio::test]
async fn similar_calls_share_one_template() {
    let site = site().await;
    for number in (0..20).map(|step| step * 80) {
        read(&site.ledger, number).commit().await.unwrap();
    }
    assert_eq!(["calls", "templates", "owners"].map(|rows| site.count(rows)), [20, 1, 3]);
}

#[tokio::test]
async fn calls_and_other_runs_are_listed_as_a_journal_in_memory_lists_them() {
    let site = site().await;
    let keys = Keyring::parse(&KEY.into()).unwrap();
    let memory = Ledger::open(Arc::new(MemoryJournal::default()), keys).await.unwrap();
    for (ledger, number) in (0..70).flat_map(|number| [(&site.ledger, number), (&memory, number)]) {
        if number % 7 == 0 {
            record(ledger, number as u128).await;
            continue;
        }
        let mut run = read(ledger, number);
        run.commit().await.unwrap();
        match number % 7 {
            1 => rate(&mut run),
            2 | 3 => run.record(EventKind::PayloadsErased).unwrap(),
            _ => {}
        }
        run.commit().await.unwrap();
    }
    let tenant = "acme".parse().unwrap();
    let user = "user1".parse().unwrap();
    let owners = [Owner::Anyone, Owner::NoTenant, Owner::Tenant(&tenant), Owner::User(Some(&tenant), &user)];
    let narrowings: [fn(RunFilter) -> RunFilter; 10] = [
        |all| all,
        |all| RunFilter { limit: 3, before: Some(RunId::from_uuid(53)), ..all },
        |all| RunFilter { since: Some(RunId::from_uuid(40)), ..all },
        |all| RunFilter { before: format!("run_{:031}", 3).parse().ok(), ..all },
        |all| RunFilter { subset: Subset::Unerased, ..all },
        |all| RunFilter { subset: Subset::NewestOfEachOwner, ..all },
        |all| RunFilter { tools: vec!["tool_n4".into(), "tool_n2".into()], ..all },
        |all| RunFilter { status: Some(Status::Completed), ..all },
        |all| RunFilter { status: Some(Status::Failed), ..all },
        |all| RunFilter { rating: Some(Rating::Down), ..all },
    ];
    let mut found = 0;
    for filter in owners.iter().flat_map(|owner| {
        narrowings.map(|narrow| narrow(RunFilter { limit: 99, ..memory.filter_for(*owner) }))
    }) {
        let listed = site.ledger.journal().list(filter.clone()).await.unwrap();
        assert_eq!(listed, memory.journal().list(filter.clone()).await.unwrap(), "{filter:?}");
        found += listed.len();
    }
    assert!(found > 400, "{found}");
}

#[tokio::test]
async fn each_kind_of_edit_of_a_call_is_found() {
    let edits = [
        ("UPDATE templates SET lines = replace(lines, 'n0', 'n9') WHERE number = 1", Damage::ForgedHeader),
        ("UPDATE templates SET status = 'failed' WHERE number = 1", Damage::ForgedHeader),
        ("DELETE FROM templates WHERE number = 1", Damage::ForgedHeader),
        ("UPDATE calls SET template = 2 WHERE rowid = 1", Damage::ForgedHeader),
        ("UPDATE calls SET owner = 2 WHERE rowid = 1", Damage::ForgedHeader),
        ("UPDATE calls SET tenant = 'other' WHERE rowid = 1", Damage::ForgedHeader),
        ("UPDATE calls SET is_erased = 1 WHERE rowid = 1", Damage::ForgedHeader),
        ("UPDATE calls SET fills = substr(fills, 2) WHERE rowid = 1", Damage::ForgedHeader),
        (
            "UPDATE calls SET fills = unhex('00' || hex(substr(fills, 2))) WHERE rowid = 1",
            Damage::ForgedHeader,
        ),
        (
            "UPDATE calls SET sealed = (SELECT sealed FROM calls WHERE rowid = 2) WHERE rowid = 1",
            Damage::AlteredPayloads(0),
        ),
        ("UPDATE calls SET sealed = NULL, is_erased = 1 WHERE rowid = 1", Damage::MissingPayload(0)),
    ];
    for (edit, damage) in edits {
        let site = site().await;
        for number in [0, 4] {
            read(&site.ledger, number).commit().await.unwrap();
        }
        site.file.execute(edit, []).unwrap();
        assert_eq!(site.ledger.audit().await.unwrap().damaged, [(RunId::from_uuid(0), damage)], "{edit}");
    }
}
