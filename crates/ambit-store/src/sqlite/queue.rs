//! The message queue, in the table `letters`. The column `lane` holds the partition key.

use async_trait::async_trait;
use rusqlite::TransactionBehavior;

use super::SqliteJournal;
use crate::{
    error::StoreError,
    keys::Tag,
    queue::{Lease, QueueStore, SealedMessage},
};

/// The messages that are due and first in their partition.
const DUE: &str =
    "SELECT seq FROM letters AS letter INDEXED BY letters_by_due WHERE due_ms <= ?1 AND NOT EXISTS (
    SELECT 1 FROM letters WHERE lane = letter.lane AND seq < letter.seq AND due_ms IS NOT NULL
) ORDER BY due_ms";

#[async_trait]
impl QueueStore for SqliteJournal {
    async fn enqueue(&self, messages: Vec<SealedMessage>) -> Result<(), StoreError> {
        self.with_connection(move |connection| {
            let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            for SealedMessage { id, partition_key, sealed, expires_ms } in messages {
                transaction
                    .prepare_cached(
                        "INSERT INTO letters VALUES (NULL, ?, ?, ?, 0, 0, ?) ON CONFLICT DO NOTHING",
                    )?
                    .execute((id, partition_key, sealed, expires_ms))?;
            }
            Ok(transaction.commit()?)
        })
        .await
    }

    async fn lease(&self, now_ms: i64, until_ms: i64, limit: usize) -> Result<Vec<Lease>, StoreError> {
        self.with_connection(move |connection| {
            // Read first, so that an idle server does not take the write lock.
            if !connection.prepare_cached(DUE)?.exists([now_ms])? {
                return Ok(Vec::new());
            }
            let mut lease = connection.prepare_cached(&format!(
                "UPDATE letters SET due_ms = ?2, attempts = attempts + 1 WHERE seq IN ({DUE} LIMIT ?3)
                 RETURNING id, sealed, attempts - 1"
            ))?;
            let leased = lease.query_map((now_ms, until_ms, limit as i64), |row| {
                Ok(Lease { id: row.get(0)?, sealed: row.get(1)?, attempts: row.get(2)? })
            })?;
            Ok(leased.collect::<Result<_, _>>()?)
        })
        .await
    }

    async fn ack(&self, id: Tag) -> Result<(), StoreError> {
        let sql = "UPDATE letters SET due_ms = NULL, sealed = NULL WHERE id = ?";
        self.with_connection(move |connection| Ok(connection.prepare_cached(sql)?.execute([id]).map(drop)?))
            .await
    }

    async fn retry(&self, id: Tag, due_ms: i64) -> Result<(), StoreError> {
        let sql = "UPDATE letters SET due_ms = ?2 WHERE id = ?1 AND due_ms IS NOT NULL";
        self.with_connection(move |connection| {
            Ok(connection.prepare_cached(sql)?.execute((id, due_ms)).map(drop)?)
        })
        .await
    }

    async fn delete_expired(&self, now_ms: i64) -> Result<(), StoreError> {
        let sql = "DELETE FROM letters WHERE expires_ms <= ?";
        self.with_connection(move |connection| {
            Ok(connection.prepare_cached(sql)?.execute([now_ms]).map(drop)?)
        })
        .await
    }
}
