//! A durable message queue beside the runs, for channels such as WhatsApp.

use async_trait::async_trait;

use crate::{error::StoreError, keys::Tag};

/// Delivers encrypted messages at least once, and in order within each partition. Times are Unix milliseconds.
#[async_trait]
pub trait QueueStore: Send + Sync {
    /// Stores all of the messages or none, due at once. A message is skipped if its id is known, even if acknowledged.
    async fn enqueue(&self, messages: Vec<SealedMessage>) -> Result<(), StoreError>;

    /// Leases the messages that are due and first in their partition. They are due again at `until_ms`.
    async fn lease(&self, now_ms: i64, until_ms: i64, limit: usize) -> Result<Vec<Lease>, StoreError>;

    /// Deletes a message's content. Its id is kept until it expires, to detect duplicates.
    async fn ack(&self, id: Tag) -> Result<(), StoreError>;

    /// Sets when a message is next due, unless it has been acknowledged.
    async fn retry(&self, id: Tag, due_ms: i64) -> Result<(), StoreError>;

    async fn delete_expired(&self, now_ms: i64) -> Result<(), StoreError>;
}

#[derive(Debug, Clone)]
pub struct SealedMessage {
    pub id: Tag,
    pub partition_key: Tag,
    pub sealed: Vec<u8>,
    pub expires_ms: i64,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Lease {
    pub id: Tag,
    pub sealed: Vec<u8>,
    /// How often the message was leased before.
    pub attempts: u32,
}
