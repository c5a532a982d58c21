use async_trait::async_trait;

use crate::{error::StoreError, keys::Tag};

/// Small sealed things that heads keep beside the runs, each until it expires. All times are milliseconds since 1970.
///
/// A slip is looked up by its id. A letter waits in a lane until someone has dealt with it.
#[async_trait]
pub trait Shelf: Send + Sync {
    /// Replaces any slip with this id.
    async fn put_slip(&self, id: Tag, sealed: Vec<u8>, expires_ms: i64) -> Result<(), StoreError>;

    async fn slip(&self, id: Tag, now_ms: i64) -> Result<Option<Vec<u8>>, StoreError>;

    /// Of those who race for a slip, one gets it.
    async fn take_slip(&self, id: Tag, now_ms: i64) -> Result<Option<Vec<u8>>, StoreError>;

    /// Stores all or none, in this order, due at once. One whose id is known is passed over, even if that is settled.
    async fn post(&self, letters: Vec<SealedLetter>) -> Result<(), StoreError>;

    /// Letters that are due and first in their lanes. They are next due at `until_ms`, so nobody else has them meanwhile.
    async fn lease_letters(&self, now_ms: i64, until_ms: i64, limit: usize)
    -> Result<Vec<Lease>, StoreError>;

    /// Sets when a letter is next due. Without a time it is settled, and only its id is kept.
    async fn settle_letter(&self, id: Tag, next_ms: Option<i64>) -> Result<(), StoreError>;

    /// Removes what has expired.
    async fn sweep(&self, now_ms: i64) -> Result<(), StoreError>;
}

#[derive(Debug, Clone)]
pub struct SealedLetter {
    pub id: Tag,
    pub lane: Tag,
    pub sealed: Vec<u8>,
    pub expires_ms: i64,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Lease {
    pub id: Tag,
    pub sealed: Vec<u8>,
    /// How often it was leased before.
    pub attempts: u32,
}
