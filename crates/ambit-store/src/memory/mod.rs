//! A journal in memory, which keeps nothing when the process ends.

mod conversations;
mod kv;
mod queue;
mod usage;

use std::{
    collections::BTreeMap,
    ops::Bound::{Excluded, Unbounded},
};

use ambit_core::{RunId, run::Status};
use async_trait::async_trait;
use parking_lot::Mutex;

use self::{kv::MemoryKv, queue::MemoryQueue, usage::MemoryUsage};
use crate::{
    conversations::ConversationStore,
    error::StoreError,
    journal::{Append, ConversationPosition, DriverId, Journal, Notice, RunFilter, StoredRun, Subset},
    keys::{KeyId, Tag},
    kv::KvStore,
    queue::QueueStore,
    usage::UsageStore,
};

/// A journal in memory, for tests and examples.
#[derive(Default)]
pub struct MemoryJournal {
    runs: Mutex<BTreeMap<RunId, StoredRun>>,
    keys: Mutex<Vec<KeyId>>,
    requests: Mutex<BTreeMap<Tag, (RunId, Tag)>>,
    positions: Mutex<BTreeMap<ConversationPosition, RunId>>,
    titles: Mutex<BTreeMap<Tag, Vec<u8>>>,
    usage: MemoryUsage,
    kv: MemoryKv,
    queue: MemoryQueue,
    /// Each notice, when it is due, and its number of attempts.
    notices: Mutex<Vec<(Notice, i64, u32)>>,
}

#[async_trait]
impl Journal for MemoryJournal {
    async fn append(
        &self,
        Append { header, segment, erases, requests: keys, conversation_position, notices, usage }: Append,
    ) -> Result<(), StoreError> {
        let mut runs = self.runs.lock();
        let mut requests = self.requests.lock();
        let id = header.run.clone();
        let mut positions = self.positions.lock();
        if keys.iter().any(|request| requests.contains_key(&request.key))
            || conversation_position.is_some_and(|at| positions.contains_key(&at))
        {
            return Err(StoreError::Conflict);
        }
        match runs.get_mut(&header.run) {
            None if segment.first == 0 => {
                runs.insert(header.run.clone(), StoredRun { header, segments: vec![segment] });
            }
            Some(run) if segment.first == run.header.length => {
                run.header = header;
                run.segments.push(segment);
                run.segments.iter_mut().filter(|_| erases).for_each(|segment| segment.payloads = None);
            }
            _ => return Err(StoreError::Conflict),
        }
        if let Some((run, usage)) = runs.get(&id).zip(usage) {
            self.usage.add(&run.header, usage);
        }
        if erases {
            let is_kept = |run: &RunId| runs.get(run).is_some_and(|run| run.segments[0].payloads.is_some());
            let has_kept_run =
                |id: &Tag| positions.iter().any(|(at, run)| at.conversation == *id && is_kept(run));
            self.titles.lock().retain(|id, _| has_kept_run(id));
        }
        requests.extend(keys.iter().map(|request| (request.key, (id.clone(), request.fingerprint))));
        positions.extend(conversation_position.map(|at| (at, id)));
        self.notices.lock().extend(notices.into_iter().map(|notice| (notice, 0, 0)));
        Ok(())
    }

    async fn load(&self, run: &RunId, from: u64) -> Result<Option<StoredRun>, StoreError> {
        Ok(self.runs.lock().get(run).map(|StoredRun { header, segments }| {
            let later = segments.split_at(segments.partition_point(|segment| segment.first < from)).1;
            StoredRun { header: header.clone(), segments: later.to_vec() }
        }))
    }

    async fn list(&self, filter: RunFilter) -> Result<Vec<RunId>, StoreError> {
        let mut owners = std::collections::HashSet::new();
        let matches = |StoredRun { header, segments }: &&StoredRun| {
            filter.tenant.admits(header.tenant.as_ref())
                && (filter.owners.is_empty() || filter.owners.contains(&header.owner))
                && filter.status.is_none_or(|status| status == header.status)
                && filter.since.as_ref().is_none_or(|since| header.run >= *since)
                && filter.event_searches().all(|search| {
                    let events = String::from_iter(segments.iter().map(|it| it.events.replace('.', "_")));
                    search.texts.iter().any(|text| events.contains(&text.replace('.', "_")))
                        != search.is_negated
                })
                && match filter.subset {
                    Subset::All => true,
                    Subset::NewestOfEachOwner => owners.insert(header.owner),
                    Subset::WaitingForApproval => header.status == Status::WaitingForApproval,
                    Subset::DueBy(now) => header.due_ms.is_some_and(|due| due <= now),
                    Subset::Unerased => segments.first().is_some_and(|first| first.payloads.is_some()),
                }
        };
        let runs = self.runs.lock();
        let older = runs.range((Unbounded, filter.before.as_ref().map_or(Unbounded, Excluded)));
        let matching = older.rev().map(|(_, run)| run).filter(matches);
        Ok(matching.take(filter.limit).map(|run| run.header.run.clone()).collect())
    }

    async fn find_request(&self, key: Tag) -> Result<Option<(RunId, Tag)>, StoreError> {
        Ok(self.requests.lock().get(&key).cloned())
    }

    fn conversations(&self) -> &dyn ConversationStore {
        self
    }

    fn usage(&self) -> &dyn UsageStore {
        &self.usage
    }

    fn kv(&self) -> &dyn KvStore {
        &self.kv
    }

    fn queue(&self) -> &dyn QueueStore {
        &self.queue
    }

    async fn lease_notices(
        &self,
        now_ms: i64,
        until_ms: i64,
        limit: usize,
    ) -> Result<Vec<(Notice, u32)>, StoreError> {
        let lease = |(notice, due, attempts): &mut (Notice, i64, u32)| {
            (*due, *attempts) = (until_ms, *attempts + 1);
            (notice.clone(), *attempts - 1)
        };
        Ok(self
            .notices
            .lock()
            .iter_mut()
            .filter(|(_, due, _)| *due <= now_ms)
            .take(limit)
            .map(lease)
            .collect())
    }

    async fn reschedule_notice(&self, settled: Notice, next_ms: Option<i64>) -> Result<(), StoreError> {
        self.notices.lock().retain_mut(|(notice, due, _)| {
            *notice != settled || next_ms.inspect(|next| *due = *next).is_some()
        });
        Ok(())
    }

    async fn keys(&self) -> Result<Vec<KeyId>, StoreError> {
        Ok(self.keys.lock().clone())
    }

    async fn enroll(&self, key: KeyId, known: usize) -> Result<(), StoreError> {
        let mut keys = self.keys.lock();
        if keys.len() == known && !keys.contains(&key) {
            keys.push(key);
        }
        Ok(())
    }

    fn driver(&self) -> DriverId {
        DriverId([0; 16])
    }

    /// No other process can share this journal.
    async fn is_alive(&self, _: DriverId, _: &RunId) -> Result<bool, StoreError> {
        Ok(false)
    }

    async fn wait_for_append(&self, run: &RunId, length: u64) -> Result<(), StoreError> {
        let has_grown = self.runs.lock().get(run).is_some_and(|run| run.header.length > length);
        if has_grown { Ok(()) } else { std::future::pending().await }
    }
}
