//! Key-value storage beside the runs, for small values such as console sessions.

use async_trait::async_trait;

use crate::{error::StoreError, keys::Tag};

/// Stores encrypted entries under hashed keys, each until it expires. Times are Unix milliseconds.
#[async_trait]
pub trait KvStore: Send + Sync {
    /// Replaces any entry with this id.
    async fn put(&self, id: Tag, sealed: Vec<u8>, expires_ms: i64) -> Result<(), StoreError>;

    async fn get(&self, id: Tag, now_ms: i64) -> Result<Option<Vec<u8>>, StoreError>;

    /// Removes and returns an entry. If several callers race for it, only one gets it.
    async fn take(&self, id: Tag, now_ms: i64) -> Result<Option<Vec<u8>>, StoreError>;

    async fn delete_expired(&self, now_ms: i64) -> Result<(), StoreError>;
}
