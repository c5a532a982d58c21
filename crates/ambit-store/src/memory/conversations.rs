//! The index of conversations in memory.

use std::collections::BTreeMap;

use ambit_core::RunId;
use async_trait::async_trait;

use super::MemoryJournal;
use crate::{
    conversations::{ConversationFilter, ConversationStore, StoredConversation},
    error::StoreError,
    journal::ConversationPosition,
    keys::Tag,
};

#[async_trait]
impl ConversationStore for MemoryJournal {
    async fn runs(&self, ids: Vec<Tag>, before: u64, limit: usize) -> Result<Vec<(u64, RunId)>, StoreError> {
        let positions = self.positions.lock();
        let under = |conversation| {
            let at = |position| ConversationPosition { conversation, position };
            positions.range(at(0)..at(before)).rev().take(limit)
        };
        let merged =
            BTreeMap::from_iter(ids.into_iter().flat_map(under).map(|(at, run)| (at.position, run.clone())));
        Ok(merged.into_iter().rev().take(limit).collect())
    }

    async fn newest(
        &self,
        filter: ConversationFilter,
        before: Option<RunId>,
        limit: usize,
    ) -> Result<Vec<StoredConversation>, StoreError> {
        let runs = self.runs.lock();
        let positions = self.positions.lock();
        let is_listed = |(at, run): &(&ConversationPosition, &RunId)| {
            runs.get(run).is_some_and(|run| {
                run.segments.iter().any(|segment| segment.payloads.is_some())
                    && match &filter {
                        ConversationFilter::Owners(owners) => owners.contains(&run.header.owner),
                        ConversationFilter::Ids(ids) => ids.contains(&at.conversation),
                    }
            })
        };
        let last_runs =
            BTreeMap::from_iter(positions.iter().filter(is_listed).map(|(at, run)| (at.conversation, run)));
        let by_run = BTreeMap::from_iter(last_runs.into_iter().map(|(id, run)| (run.clone(), id)));
        let older =
            by_run.into_iter().rev().filter(|(run, _)| before.as_ref().is_none_or(|before| run < before));
        let titles = self.titles.lock();
        let stored = |(last_run, id)| StoredConversation { last_run, title: titles.get(&id).cloned() };
        Ok(older.take(limit).map(stored).collect())
    }

    async fn rename(&self, ids: Vec<Tag>, title: Vec<u8>) -> Result<bool, StoreError> {
        let exists = !self.newest(ConversationFilter::Ids(ids.clone()), None, 1).await?.is_empty();
        self.titles.lock().extend(ids.into_iter().filter(|_| exists).map(|id| (id, title.clone())));
        Ok(exists)
    }

    async fn remove(&self, ids: Vec<Tag>) -> Result<(), StoreError> {
        self.positions.lock().retain(|at, _| !ids.contains(&at.conversation));
        self.titles.lock().retain(|id, _| !ids.contains(id));
        Ok(())
    }
}
