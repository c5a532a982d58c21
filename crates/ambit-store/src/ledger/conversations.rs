//! One user's conversations in the journal's index. The index is not authenticated, so each run must say whose it is.

use ambit_core::{Caller, ConversationId, RunId};

use super::{Ledger, layout};
use crate::{
    conversations::{ConversationFilter, ConversationStore, StoredConversation},
    error::StoreError,
    keys::Tag,
};

#[derive(Clone, Copy)]
pub struct ConversationIndex<'a> {
    ledger: &'a Ledger,
    caller: &'a Caller,
}

impl Ledger {
    pub fn conversations<'a>(&'a self, caller: &'a Caller) -> ConversationIndex<'a> {
        ConversationIndex { ledger: self, caller }
    }
}

impl<'a> ConversationIndex<'a> {
    /// The conversation's runs before a position, each with its position. Newest first.
    pub async fn runs(
        self,
        id: &ConversationId,
        before: u64,
        limit: usize,
    ) -> Result<Vec<(u64, RunId)>, StoreError> {
        self.store().runs(self.tags(id), before, limit).await
    }

    /// Newest first. A conversation is listed once for each host key that it was written under.
    pub async fn list(
        self,
        before: Option<RunId>,
        limit: usize,
    ) -> Result<Vec<StoredConversation>, StoreError> {
        let owners = self.ledger.tags(self.caller.tenant(), self.caller.user());
        self.store().newest(ConversationFilter::Owners(owners), before, limit).await
    }

    /// The conversation's newest run that is not erased, and the title that its user gave it.
    pub async fn find(self, id: &ConversationId) -> Result<Option<(RunId, Option<String>)>, StoreError> {
        let tags = self.tags(id);
        let count = tags.len();
        let entries = self.store().newest(ConversationFilter::Ids(tags), None, count).await?;
        let open = |sealed: &[u8]| self.ledger.keys.open(&layout::conversation(self.caller, id), sealed).ok();
        let title = entries.iter().find_map(|entry| String::from_utf8(open(entry.title.as_ref()?)?).ok());
        Ok(entries.into_iter().next().map(|newest| (newest.last_run, title)))
    }

    /// Returns whether the conversation exists.
    pub async fn rename(self, id: &ConversationId, title: &str) -> Result<bool, StoreError> {
        let sealed = self.ledger.keys.seal(&layout::conversation(self.caller, id), title.as_bytes());
        self.store().rename(self.tags(id), sealed.map_err(StoreError::unavailable)?).await
    }

    /// See [`ConversationStore::remove`].
    pub async fn remove(self, id: &ConversationId) -> Result<(), StoreError> {
        self.store().remove(self.tags(id)).await
    }

    fn store(self) -> &'a dyn ConversationStore {
        self.ledger.journal.conversations()
    }

    fn tags(self, id: &ConversationId) -> Vec<Tag> {
        self.ledger.keys.all().map(|key| key.index(&layout::conversation(self.caller, id))).collect()
    }
}
