//! What every journal must do.

use ambit_core::{
    Digest, RunId,
    run::{ApprovalId, CallId, Cost, Spent, Status},
};
use ambit_store::{
    Append, ConversationFilter, ConversationPosition, Dimension, DriverId, Journal, KeyId, MemoryJournal,
    Notice, RequestKey, RunFilter, RunHeader, SealedMessage, Segment, SqliteJournal, StoreError, StoredRun,
    Subset, TenantFilter, Usage, UsageFilter,
};
use futures_util::future::join_all;

macro_rules! contract {
    ($($case:ident),* $(,)?) => {
        mod memory {$(
            #[tokio::test]
            async fn $case() {
                super::$case(&super::MemoryJournal::default()).await;
            }
        )*}

        mod sqlite {$(
            #[tokio::test]
            async fn $case() {
                let folder = tempfile::tempdir().unwrap();
                super::$case(&super::SqliteJournal::open(&folder.path().join("journal.db")).unwrap()).await;
            }
        )*}

        mod postgres {$(
            #[tokio::test]
            #[ignore = "needs PostgreSQL, which scripts/test installs"]
            async fn $case() {
                super::$case(&crate::postgres::Database::shared().open_schema(stringify!($case)).await.unwrap()).await;
            }
        )*}
    };
}

contract!(
    what_is_appended_is_loaded,
    a_stale_writer_loses_and_changes_nothing,
    of_racing_writers_exactly_one_wins,
    a_conflict_spares_the_appends_beside_it,
    lists_are_newest_first_filtered_and_paged,
    keys_are_enrolled_once_in_order,
    a_load_may_skip_what_is_known,
    an_append_is_waited_for,
    an_erasure_takes_the_payloads_of_its_run_alone,
    only_runs_that_are_still_due_are_listed_as_due,
    a_request_key_is_taken_once_with_its_append,
    a_notice_is_leased_to_one_sender_until_it_is_settled,
    runs_are_listed_while_they_wait_for_approval,
    a_position_in_a_conversation_is_taken_once,
    a_conversation_is_listed_until_its_runs_are_erased,
    usage_is_counted_with_its_append_and_totalled_by_group,
    an_entry_is_taken_once_and_expires,
    a_partition_delivers_its_messages_once_and_in_order,
);

/// Two events of run `number`. Odd runs belong to one tenant and even ones to another, over three owners.
pub(crate) fn append(number: u8, first: u64) -> Append {
    let header = RunHeader {
        run: RunId::from_uuid(number.into()),
        tenant: format!("tenant-{}", number % 2).parse().ok(),
        owner: [number % 3; 32],
        status: if first == 0 { Status::Running } else { Status::Completed },
        length: first + 2,
        chain: Digest::of(&[&first.to_be_bytes()]),
        driver: (first == 0).then_some(DriverId([number; 16])),
        due_ms: (first == 0).then_some(number.into()),
        key: KeyId([1; 8]),
        tag: [first as u8; 32],
    };
    Append {
        header,
        erases: false,
        requests: Vec::new(),
        conversation_position: None,
        notices: Vec::new(),
        usage: None,
        segment: Segment { first, events: "é\nb\n".into(), payloads: (first == 0).then(|| vec![0, 255]) },
    }
}

async fn what_is_appended_is_loaded(journal: &dyn Journal) {
    let (first, second) = (append(1, 0), append(1, 2));
    assert_eq!(journal.load(&first.header.run, 0).await.unwrap(), None);
    journal.append(first.clone()).await.unwrap();
    journal.append(second.clone()).await.unwrap();
    let whole = StoredRun { header: second.header, segments: vec![first.segment, second.segment] };
    assert_eq!(journal.load(&first.header.run, 0).await.unwrap(), Some(whole));
}

async fn a_stale_writer_loses_and_changes_nothing(journal: &dyn Journal) {
    journal.append(append(1, 0)).await.unwrap();
    let before = journal.load(&RunId::from_uuid(1), 0).await.unwrap();
    for stale in [append(1, 0), append(1, 1), append(1, 3), append(2, 2)] {
        assert!(matches!(journal.append(stale).await, Err(StoreError::Conflict)));
    }
    assert_eq!(journal.load(&RunId::from_uuid(1), 0).await.unwrap(), before);
    assert_eq!(journal.load(&RunId::from_uuid(2), 0).await.unwrap(), None);
}

async fn of_racing_writers_exactly_one_wins(journal: &dyn Journal) {
    for first in [0, 2] {
        let outcomes = join_all((0..20).map(|_| journal.append(append(1, first)))).await;
        assert_eq!(outcomes.iter().filter(|outcome| outcome.is_ok()).count(), 1);
    }
}

async fn a_conflict_spares_the_appends_beside_it(journal: &dyn Journal) {
    let outcomes =
        join_all((0..200).map(|number| journal.append(append(number, u64::from(number % 2) * 2)))).await;
    assert!(outcomes.iter().enumerate().all(|(number, outcome)| outcome.is_ok() == (number % 2 == 0)));
    assert_eq!(journal.list(RunFilter { limit: 500, ..RunFilter::default() }).await.unwrap().len(), 100);
}

async fn lists_are_newest_first_filtered_and_paged(journal: &dyn Journal) {
    for number in [3, 1, 2, 6, 5, 4, 7] {
        journal.append(append(number, 0)).await.unwrap();
    }
    let all = || RunFilter { limit: 10, ..RunFilter::default() };
    let cases = [
        (all(), vec![7, 6, 5, 4, 3, 2, 1]),
        (RunFilter { limit: 2, before: Some(RunId::from_uuid(5)), ..all() }, vec![4, 3]),
        (
            RunFilter { tenant: "tenant-0".parse().map_or(TenantFilter::Any, TenantFilter::Is), ..all() },
            vec![6, 4, 2],
        ),
        (RunFilter { tenant: TenantFilter::None, ..all() }, vec![]),
        (RunFilter { owners: vec![[0; 32], [2; 32]], ..all() }, vec![6, 5, 3, 2]),
        (
            RunFilter {
                tenant: "tenant-1".parse().map_or(TenantFilter::Any, TenantFilter::Is),
                owners: vec![[1; 32]],
                ..all()
            },
            vec![7, 1],
        ),
    ];
    for (filter, numbers) in cases {
        assert_eq!(
            journal.list(filter).await.unwrap(),
            Vec::from_iter(numbers.into_iter().map(RunId::from_uuid))
        );
    }
}

async fn keys_are_enrolled_once_in_order(journal: &dyn Journal) {
    for (byte, known) in [(9, 0), (5, 0), (1, 1), (9, 2)] {
        journal.enroll(KeyId([byte; 8]), known).await.unwrap();
    }
    assert_eq!(journal.keys().await.unwrap(), [KeyId([9; 8]), KeyId([1; 8])]);
}

async fn a_load_may_skip_what_is_known(journal: &dyn Journal) {
    let last = append(1, 2);
    journal.append(append(1, 0)).await.unwrap();
    journal.append(last.clone()).await.unwrap();
    for (from, segments) in [(2, vec![last.segment]), (u64::MAX, vec![])] {
        assert_eq!(
            journal.load(&last.header.run, from).await.unwrap(),
            Some(StoredRun { header: last.header.clone(), segments })
        );
    }
}

async fn an_append_is_waited_for(journal: &dyn Journal) {
    let run = RunId::from_uuid(1);
    journal.append(append(1, 0)).await.unwrap();
    journal.wait_for_append(&run, 1).await.unwrap();
    assert!(
        tokio::time::timeout(std::time::Duration::from_millis(120), journal.wait_for_append(&run, 2))
            .await
            .is_err()
    );
}

async fn subset(journal: &dyn Journal, subset: Subset, tenant: &str) -> Vec<RunId> {
    journal
        .list(RunFilter {
            subset,
            tenant: tenant.parse().map_or(TenantFilter::Any, TenantFilter::Is),
            limit: 10,
            ..RunFilter::default()
        })
        .await
        .unwrap()
}

async fn an_erasure_takes_the_payloads_of_its_run_alone(journal: &dyn Journal) {
    for append in [append(1, 0), append(3, 0), Append { erases: true, ..append(1, 2) }] {
        journal.append(append).await.unwrap();
    }
    assert!(journal.append(Append { erases: true, ..append(3, 9) }).await.is_err());
    let erased = journal.load(&RunId::from_uuid(1), 0).await.unwrap().unwrap().segments;
    assert!(erased.len() == 2 && erased.iter().all(|segment| segment.payloads.is_none()));
    for tenant in ["", "tenant-1"] {
        assert_eq!(subset(journal, Subset::Unerased, tenant).await, [RunId::from_uuid(3)]);
    }
}

async fn only_runs_that_are_still_due_are_listed_as_due(journal: &dyn Journal) {
    for append in [append(1, 0), append(2, 0), append(3, 0), append(4, 0), append(2, 2)] {
        journal.append(append).await.unwrap();
    }
    assert_eq!(subset(journal, Subset::DueBy(3), "").await, [3, 1].map(RunId::from_uuid));
}

async fn a_request_key_is_taken_once_with_its_append(journal: &dyn Journal) {
    let keyed = |number, first| Append {
        requests: vec![RequestKey { key: [7; 32], fingerprint: [number; 32] }],
        ..append(number, first)
    };
    assert!(journal.append(keyed(1, 2)).await.is_err());
    assert_eq!(journal.find_request([7; 32]).await.unwrap(), None);
    journal.append(keyed(2, 0)).await.unwrap();
    assert!(matches!(journal.append(keyed(3, 0)).await, Err(StoreError::Conflict)));
    assert_eq!(journal.find_request([7; 32]).await.unwrap(), Some((RunId::from_uuid(2), [2; 32])));
    assert_eq!(journal.load(&RunId::from_uuid(3), 0).await.unwrap(), None);
}

async fn a_notice_is_leased_to_one_sender_until_it_is_settled(journal: &dyn Journal) {
    let notice = Notice {
        approval: ApprovalId { run: RunId::from_uuid(1), call: CallId(4) },
        kind: ambit_store::NoticeKind::Failed,
    };
    let lease = async |now| journal.lease_notices(now, now + 10, 5).await.unwrap();
    assert!(journal.append(Append { notices: vec![notice.clone()], ..append(1, 2) }).await.is_err());
    assert_eq!(lease(100).await, []);
    journal.append(Append { notices: vec![notice.clone()], ..append(1, 0) }).await.unwrap();
    assert_eq!((lease(100).await, lease(109).await), (vec![(notice.clone(), 0)], vec![]));
    journal.reschedule_notice(notice.clone(), Some(200)).await.unwrap();
    assert_eq!((lease(199).await, lease(200).await), (vec![], vec![(notice.clone(), 1)]));
    journal.reschedule_notice(notice, None).await.unwrap();
    assert_eq!(lease(1000).await, []);
}

async fn runs_are_listed_while_they_wait_for_approval(journal: &dyn Journal) {
    for mut waiting in [append(1, 0), append(2, 0), append(3, 0)] {
        waiting.header.status = Status::WaitingForApproval;
        journal.append(waiting).await.unwrap();
    }
    journal.append(append(3, 2)).await.unwrap();
    assert_eq!(subset(journal, Subset::WaitingForApproval, "").await, [2, 1].map(RunId::from_uuid));
    assert_eq!(subset(journal, Subset::WaitingForApproval, "tenant-1").await, [RunId::from_uuid(1)]);
}

async fn a_position_in_a_conversation_is_taken_once(journal: &dyn Journal) {
    let append_at = |number, tag, position| {
        journal.append(Append {
            conversation_position: Some(ConversationPosition { conversation: [tag; 32], position }),
            ..append(number, 0)
        })
    };
    for (number, tag, position) in [(5, 1, 0), (4, 1, 1), (3, 2, 2), (2, 9, 0)] {
        append_at(number, tag, position).await.unwrap();
    }
    assert!(matches!(append_at(1, 1, 1).await, Err(StoreError::Conflict)));
    assert_eq!(journal.load(&RunId::from_uuid(1), 0).await.unwrap(), None);
    for (before, expected) in [(u64::MAX, [(2, 3), (1, 4)]), (2, [(1, 4), (0, 5)])] {
        let listed = journal.conversations().runs(vec![[1; 32], [2; 32]], before, 2).await.unwrap();
        assert_eq!(listed, expected.map(|(position, number)| (position, RunId::from_uuid(number))));
    }
}

async fn a_conversation_is_listed_until_its_runs_are_erased(journal: &dyn Journal) {
    // Run 2 has another owner.
    for (number, tag, position) in [(1, 1, 0), (2, 3, 0), (4, 2, 0), (7, 1, 1)] {
        let conversation_position = Some(ConversationPosition { conversation: [tag; 32], position });
        journal.append(Append { conversation_position, ..append(number, 0) }).await.unwrap();
    }
    let index = journal.conversations();
    let listed = async |before: Option<u128>| {
        let page = index.newest(ConversationFilter::Owners(vec![[1; 32]]), before.map(RunId::from_uuid), 9);
        Vec::from_iter(page.await.unwrap().into_iter().map(|entry| (entry.last_run, entry.title)))
    };
    let named = |run| (RunId::from_uuid(run), Some(vec![9]));
    let unnamed = |run| (RunId::from_uuid(run), None);
    assert!(index.rename(vec![[1; 32]], vec![9]).await.unwrap());
    assert!(!index.rename(vec![[8; 32]], vec![9]).await.unwrap());
    assert_eq!(listed(None).await, [named(7), unnamed(4)]);
    assert_eq!(listed(Some(7)).await, [unnamed(4)]);

    journal.append(Append { erases: true, ..append(7, 2) }).await.unwrap();
    assert_eq!(listed(None).await, [unnamed(4), named(1)]);
    journal.append(Append { erases: true, ..append(1, 2) }).await.unwrap();
    assert_eq!(listed(None).await, [unnamed(4)]);
    index.remove(vec![[2; 32]]).await.unwrap();
    assert_eq!(listed(None).await, []);
    assert!(journal.load(&RunId::from_uuid(4), 0).await.unwrap().is_some());
}

async fn usage_is_counted_with_its_append_and_totalled_by_group(journal: &dyn Journal) {
    let day = |day| jiff::civil::date(2026, 3, day);
    let spending = |number, first, on, input_tokens| {
        let spent = Spent { turns: 1, input_tokens, output_tokens: 0, cost: Cost(2) };
        let usage = Some(Usage { agent: "helper".parse().unwrap(), day: day(on), spent });
        journal.append(Append { usage, ..append(number, first) })
    };
    for (number, first, on, tokens) in
        [(1, 0, 1, 1), (1, 2, 2, 10), (3, 0, 2, 100), (2, 0, 2, 1000), (5, 0, 9, 10_000)]
    {
        spending(number, first, on, tokens).await.unwrap();
    }
    assert!(matches!(spending(1, 2, 2, 7).await, Err(StoreError::Conflict)));
    let tokens = async |tenant: &str, owners: &[u8], by: &[Dimension]| {
        let filter = UsageFilter {
            tenant: tenant.parse().map_or(TenantFilter::Any, TenantFilter::Is),
            owners: owners.iter().map(|owner| [*owner; 32]).collect(),
            first_day: day(1),
            last_day: day(8),
            by: by.into(),
            limit: 9,
        };
        Vec::from_iter(
            journal.usage().totals(filter).await.unwrap().iter().map(|total| total.spent.input_tokens),
        )
    };
    assert_eq!(tokens("", &[], &[]).await, [1111]);
    assert_eq!(tokens("", &[], &[Dimension::Tenant]).await, [1000, 111]);
    assert_eq!(tokens("tenant-1", &[], &[Dimension::Day]).await, [1, 110]);
    assert_eq!(tokens("tenant-1", &[], &[Dimension::User]).await, [100, 11]);
    assert_eq!(tokens("tenant-1", &[1], &[Dimension::Agent]).await, [11]);
    assert_eq!(tokens("tenant-9", &[], &[]).await, [0; 0]);
}

async fn an_entry_is_taken_once_and_expires(journal: &dyn Journal) {
    let kv = journal.kv();
    let id = [1; 32];
    for (id, content) in [(id, 1), (id, 2), ([2; 32], 3)] {
        kv.put(id, vec![content], 10).await.unwrap();
    }
    assert_eq!([kv.get(id, 9).await.unwrap(), kv.get(id, 10).await.unwrap()], [Some(vec![2]), None]);
    let taken = join_all((0..10).map(|_| kv.take(id, 9))).await;
    assert_eq!(Vec::from_iter(taken.into_iter().filter_map(Result::unwrap)), [[2]]);
    kv.delete_expired(10).await.unwrap();
    assert_eq!(kv.get([2; 32], 0).await.unwrap(), None);
}

async fn a_partition_delivers_its_messages_once_and_in_order(journal: &dyn Journal) {
    let queue = journal.queue();
    let message = |id, partition_key| SealedMessage {
        id: [id; 32],
        partition_key: [partition_key; 32],
        sealed: vec![id],
        expires_ms: 1000,
    };
    let lease = async |now| {
        let leased = queue.lease(now, now + 10, 9).await.unwrap();
        Vec::from_iter(std::collections::BTreeMap::from_iter(
            leased.into_iter().map(|lease| (lease.sealed[0], lease.attempts)),
        ))
    };
    queue.enqueue(vec![message(2, 1), message(1, 1), message(3, 2), message(2, 3)]).await.unwrap();
    assert_eq!(
        [lease(0).await, lease(9).await, lease(10).await],
        [vec![(2, 0), (3, 0)], vec![], vec![(2, 1), (3, 1)]]
    );

    queue.ack([2; 32]).await.unwrap();
    queue.retry([2; 32], 0).await.unwrap();
    queue.retry([3; 32], 500).await.unwrap();
    queue.enqueue(vec![message(2, 4)]).await.unwrap();
    assert_eq!(lease(100).await, [(1, 0)]);
    queue.delete_expired(1000).await.unwrap();
    queue.enqueue(vec![message(2, 4)]).await.unwrap();
    assert_eq!(lease(1000).await, [(2, 0)]);
}
