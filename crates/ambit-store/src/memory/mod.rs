mod shelf;

use std::{
    collections::BTreeMap,
    ops::Bound::{Excluded, Unbounded},
};

use ambit_core::{RunId, run::Status};
use async_trait::async_trait;
use parking_lot::Mutex;

use self::shelf::MemoryShelf;
use crate::{
    error::StoreError,
    journal::{Append, DriverId, Journal, Notice, RunFilter, Seat, StoredRun, Subset, TenantFilter},
    keys::{KeyId, Tag},
    shelf::Shelf,
};

/// A journal in memory, for tests and examples.
#[derive(Default)]
pub struct MemoryJournal {
    runs: Mutex<BTreeMap<RunId, StoredRun>>,
    keys: Mutex<Vec<KeyId>>,
    requests: Mutex<BTreeMap<Tag, (RunId, Tag)>>,
    seats: Mutex<BTreeMap<Seat, RunId>>,
    shelf: MemoryShelf,
    /// Each notice, when it is due, and its number of attempts.
    notices: Mutex<Vec<(Notice, i64, u32)>>,
}

#[async_trait]
impl Journal for MemoryJournal {
    async fn append(
        &self,
        Append { head, segment, erases, requests: keys, seat, notices }: Append,
    ) -> Result<(), StoreError> {
        let mut runs = self.runs.lock();
        let mut requests = self.requests.lock();
        let id = head.run.clone();
        let mut seats = self.seats.lock();
        if keys.iter().any(|request| requests.contains_key(&request.key))
            || seat.is_some_and(|seat| seats.contains_key(&seat))
        {
            return Err(StoreError::Conflict);
        }
        match runs.get_mut(&head.run) {
            None if segment.first == 0 => {
                runs.insert(head.run.clone(), StoredRun { head, segments: vec![segment] });
            }
            Some(run) if segment.first == run.head.length => {
                run.head = head;
                run.segments.push(segment);
                run.segments.iter_mut().filter(|_| erases).for_each(|segment| segment.payloads = None);
            }
            _ => return Err(StoreError::Conflict),
        }
        requests.extend(keys.iter().map(|request| (request.key, (id.clone(), request.fingerprint))));
        seats.extend(seat.map(|seat| (seat, id)));
        self.notices.lock().extend(notices.into_iter().map(|notice| (notice, 0, 0)));
        Ok(())
    }

    async fn load(&self, run: &RunId, from: u64) -> Result<Option<StoredRun>, StoreError> {
        Ok(self.runs.lock().get(run).map(|StoredRun { head, segments }| {
            let later = segments.split_at(segments.partition_point(|segment| segment.first < from)).1;
            StoredRun { head: head.clone(), segments: later.to_vec() }
        }))
    }

    async fn list(&self, filter: RunFilter) -> Result<Vec<RunId>, StoreError> {
        let matches = |StoredRun { head, segments }: &&StoredRun| {
            (match &filter.tenant {
                TenantFilter::Any => true,
                TenantFilter::Is(tenant) => head.tenant.as_ref() == Some(tenant),
                TenantFilter::None => head.tenant.is_none(),
            }) && (filter.owners.is_empty() || filter.owners.contains(&head.owner))
                && match filter.subset {
                    Subset::All => true,
                    Subset::WaitingForApproval => head.status == Status::WaitingForApproval,
                    Subset::DueBy(now) => head.due_ms.is_some_and(|due| due <= now),
                    Subset::Unerased => segments.first().is_some_and(|first| first.payloads.is_some()),
                }
        };
        let runs = self.runs.lock();
        let older = runs.range((Unbounded, filter.before.as_ref().map_or(Unbounded, Excluded)));
        let matching = older.rev().map(|(_, run)| run).filter(matches);
        Ok(matching.take(filter.limit).map(|run| run.head.run.clone()).collect())
    }

    async fn find_request(&self, key: Tag) -> Result<Option<(RunId, Tag)>, StoreError> {
        Ok(self.requests.lock().get(&key).cloned())
    }

    async fn conversation(
        &self,
        tags: Vec<Tag>,
        before: u64,
        limit: usize,
    ) -> Result<Vec<(u64, RunId)>, StoreError> {
        let seats = self.seats.lock();
        let under = |conversation| {
            seats
                .range(Seat { conversation, position: 0 }..Seat { conversation, position: before })
                .rev()
                .take(limit)
        };
        let merged: BTreeMap<_, _> =
            tags.into_iter().flat_map(under).map(|(seat, run)| (seat.position, run.clone())).collect();
        Ok(merged.into_iter().rev().take(limit).collect())
    }

    fn shelf(&self) -> &dyn Shelf {
        &self.shelf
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

    async fn settle_notice(&self, settled: Notice, next_ms: Option<i64>) -> Result<(), StoreError> {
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

    async fn grown(&self, run: &RunId, length: u64) -> Result<(), StoreError> {
        let has_grown = self.runs.lock().get(run).is_some_and(|run| run.head.length > length);
        if has_grown { Ok(()) } else { std::future::pending().await }
    }
}
