//! Encrypted key-value storage, for console sessions and similar state.

use std::time::Duration;

use serde::{Serialize, de::DeserializeOwned};

use super::{Ledger, layout};
use crate::{error::StoreError, keys::Tag};

/// Keys are stored as HMACs under the current host key, so rotating that key forgets every entry.
#[derive(Clone, Copy)]
pub struct SealedKv<'a>(&'a Ledger);

impl SealedKv<'_> {
    pub async fn put(self, key: &str, value: &impl Serialize, ttl: Duration) -> Result<(), StoreError> {
        let id = self.id(key);
        self.0.journal.kv().put(id, self.0.seal_value(id, value)?, self.0.ms_after(ttl)).await
    }

    pub async fn get<T: DeserializeOwned>(self, key: &str) -> Result<Option<T>, StoreError> {
        let id = self.id(key);
        let sealed = self.0.journal.kv().get(id, self.0.now_ms()).await?;
        Ok(sealed.and_then(|sealed| self.0.open_value(id, &sealed)))
    }

    /// Removes and returns an entry. If several callers race for it, only one gets it.
    pub async fn take<T: DeserializeOwned>(self, key: &str) -> Result<Option<T>, StoreError> {
        let id = self.id(key);
        let sealed = self.0.journal.kv().take(id, self.0.now_ms()).await?;
        Ok(sealed.and_then(|sealed| self.0.open_value(id, &sealed)))
    }

    fn id(self, key: &str) -> Tag {
        self.0.hashed_key(layout::KV_ENTRY, key)
    }
}

impl Ledger {
    pub fn kv(&self) -> SealedKv<'_> {
        SealedKv(self)
    }

    /// Deletes the expired key-value entries and queued messages.
    pub async fn delete_expired(&self) -> Result<(), StoreError> {
        self.journal.kv().delete_expired(self.now_ms()).await?;
        self.journal.queue().delete_expired(self.now_ms()).await
    }

    pub(super) fn now_ms(&self) -> i64 {
        self.now().as_millisecond()
    }

    pub(super) fn ms_after(&self, time: Duration) -> i64 {
        self.now_ms().saturating_add(time.as_millis().try_into().unwrap_or(i64::MAX))
    }

    pub(super) fn hashed_key(&self, label: &str, key: &str) -> Tag {
        self.keys.current().index(&layout::kv_key(label, key))
    }

    pub(super) fn seal_value(&self, id: Tag, value: &impl Serialize) -> Result<Vec<u8>, StoreError> {
        let json = serde_json::to_vec(value).map_err(StoreError::unavailable)?;
        self.keys.seal(&id, &json).map_err(StoreError::unavailable)
    }

    pub(super) fn open_value<T: DeserializeOwned>(&self, id: Tag, sealed: &[u8]) -> Option<T> {
        serde_json::from_slice(&self.keys.open(&id, sealed).ok()?).ok()
    }
}
