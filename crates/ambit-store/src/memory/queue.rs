//! The message queue in memory.

use std::collections::HashSet;

use async_trait::async_trait;
use parking_lot::Mutex;

use crate::{
    error::StoreError,
    keys::Tag,
    queue::{Lease, QueueStore, SealedMessage},
};

#[derive(Default)]
pub(super) struct MemoryQueue(Mutex<Vec<Row>>);

struct Row {
    message: SealedMessage,
    /// `None` once the message is acknowledged.
    due_ms: Option<i64>,
    attempts: u32,
}

#[async_trait]
impl QueueStore for MemoryQueue {
    async fn enqueue(&self, messages: Vec<SealedMessage>) -> Result<(), StoreError> {
        let mut rows = self.0.lock();
        for message in messages {
            if rows.iter().all(|row| row.message.id != message.id) {
                rows.push(Row { message, due_ms: Some(0), attempts: 0 });
            }
        }
        Ok(())
    }

    async fn lease(&self, now_ms: i64, until_ms: i64, limit: usize) -> Result<Vec<Lease>, StoreError> {
        let mut partitions = HashSet::new();
        let is_next = |row: &&mut Row| {
            row.due_ms.is_some_and(|due_ms| partitions.insert(row.message.partition_key) && due_ms <= now_ms)
        };
        let lease = |Row { message, due_ms, attempts }: &mut Row| {
            *due_ms = Some(until_ms);
            *attempts += 1;
            Lease { id: message.id, sealed: message.sealed.clone(), attempts: *attempts - 1 }
        };
        Ok(self.0.lock().iter_mut().filter(is_next).take(limit).map(lease).collect())
    }

    async fn ack(&self, id: Tag) -> Result<(), StoreError> {
        if let Some(row) = self.0.lock().iter_mut().find(|row| row.message.id == id) {
            row.due_ms = None;
            row.message.sealed = Vec::new();
        }
        Ok(())
    }

    async fn retry(&self, id: Tag, due_ms: i64) -> Result<(), StoreError> {
        if let Some(row) = self.0.lock().iter_mut().find(|row| row.message.id == id) {
            row.due_ms = row.due_ms.and(Some(due_ms));
        }
        Ok(())
    }

    async fn delete_expired(&self, now_ms: i64) -> Result<(), StoreError> {
        self.0.lock().retain(|row| row.message.expires_ms > now_ms);
        Ok(())
    }
}
