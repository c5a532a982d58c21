//! Key-value entries in memory.

use std::collections::HashMap;

use async_trait::async_trait;
use parking_lot::Mutex;

use crate::{error::StoreError, keys::Tag, kv::KvStore};

#[derive(Default)]
pub(super) struct MemoryKv(Mutex<HashMap<Tag, Entry>>);

#[derive(Clone)]
struct Entry {
    sealed: Vec<u8>,
    expires_ms: i64,
}

impl Entry {
    fn value_at(self, now_ms: i64) -> Option<Vec<u8>> {
        (self.expires_ms > now_ms).then_some(self.sealed)
    }
}

#[async_trait]
impl KvStore for MemoryKv {
    async fn put(&self, id: Tag, sealed: Vec<u8>, expires_ms: i64) -> Result<(), StoreError> {
        self.0.lock().insert(id, Entry { sealed, expires_ms });
        Ok(())
    }

    async fn get(&self, id: Tag, now_ms: i64) -> Result<Option<Vec<u8>>, StoreError> {
        Ok(self.0.lock().get(&id).and_then(|entry| entry.clone().value_at(now_ms)))
    }

    async fn take(&self, id: Tag, now_ms: i64) -> Result<Option<Vec<u8>>, StoreError> {
        Ok(self.0.lock().remove(&id).and_then(|entry| entry.value_at(now_ms)))
    }

    async fn delete_expired(&self, now_ms: i64) -> Result<(), StoreError> {
        self.0.lock().retain(|_, entry| entry.expires_ms > now_ms);
        Ok(())
    }
}
