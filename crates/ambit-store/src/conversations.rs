//! The index of conversations: which runs each has, and which each user has.
//!
//! A conversation is identified by a keyed hash of its tenant, user and id, and so has one for each host key.

use ambit_core::RunId;
use async_trait::async_trait;

use crate::{error::StoreError, keys::Tag};

#[async_trait]
pub trait ConversationStore: Send + Sync {
    /// A conversation's runs before a position, newest first.
    async fn runs(&self, ids: Vec<Tag>, before: u64, limit: usize) -> Result<Vec<(u64, RunId)>, StoreError>;

    /// The conversations that have a run which is not erased, the one with the newest such run first.
    async fn newest(
        &self,
        filter: ConversationFilter,
        before: Option<RunId>,
        limit: usize,
    ) -> Result<Vec<StoredConversation>, StoreError>;

    /// Returns whether the conversation exists. Its title is deleted with the payloads of its last run.
    async fn rename(&self, ids: Vec<Tag>, title: Vec<u8>) -> Result<bool, StoreError>;

    /// Takes a conversation out of the index. Its runs stay in the journal.
    async fn remove(&self, ids: Vec<Tag>) -> Result<(), StoreError>;
}

#[derive(Debug, Clone)]
pub enum ConversationFilter {
    Owners(Vec<Tag>),
    Ids(Vec<Tag>),
}

impl ConversationFilter {
    pub(crate) fn column_and_values(&self) -> (&'static str, &[Tag]) {
        match self {
            Self::Owners(owners) => ("owner", owners),
            Self::Ids(ids) => ("id", ids),
        }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct StoredConversation {
    /// Its newest run that is not erased.
    pub last_run: RunId,
    /// Sealed. `None` unless its user has renamed it.
    pub title: Option<Vec<u8>>,
}
