//! The message queue, in the table `letters`. The column `lane` holds the partition key.

use async_trait::async_trait;

use super::{PostgresJournal, bytes, count, signed};
use crate::{
    error::StoreError,
    keys::Tag,
    queue::{Lease, QueueStore, SealedMessage},
};

#[async_trait]
impl QueueStore for PostgresJournal {
    async fn enqueue(&self, messages: Vec<SealedMessage>) -> Result<(), StoreError> {
        let sql = "INSERT INTO @journal.letters (id, lane, sealed, expires_ms)
                    SELECT * FROM unnest($1, $2, $3, $4) WHERE set_config('synchronous_commit', 'on', true) IS NOT NULL
                    ON CONFLICT DO NOTHING";
        let column = |cell: fn(&SealedMessage) -> &[u8]| Vec::from_iter(messages.iter().map(cell));
        let expiries = Vec::from_iter(messages.iter().map(|message| message.expires_ms));
        self.client()
            .query(
                sql,
                &[&column(|it| &it.id), &column(|it| &it.partition_key), &column(|it| &it.sealed), &expiries],
            )
            .await?;
        Ok(())
    }

    async fn lease(&self, now_ms: i64, until_ms: i64, limit: usize) -> Result<Vec<Lease>, StoreError> {
        let lease = "UPDATE @journal.letters SET due_ms = $2, attempts = attempts + 1 WHERE id = ANY (ARRAY(
                         SELECT id FROM @journal.letters AS letter WHERE due_ms <= $1 AND NOT EXISTS (
                             SELECT FROM @journal.letters WHERE lane = letter.lane AND seq < letter.seq AND due_ms IS NOT NULL
                         ) ORDER BY due_ms LIMIT $3 FOR UPDATE SKIP LOCKED
                     )) RETURNING id, sealed, attempts - 1";
        let rows = self.client().query(lease, &[&now_ms, &until_ms, &signed(limit)]).await?;
        rows.iter()
            .map(|row| Ok(Lease { id: bytes(row, 0)?, sealed: row.try_get(1)?, attempts: count(row, 2)? }))
            .collect()
    }

    async fn ack(&self, id: Tag) -> Result<(), StoreError> {
        let sql = "UPDATE @journal.letters SET due_ms = NULL, sealed = NULL WHERE id = $1";
        Ok(self.client().query(sql, &[&&id[..]]).await.map(drop)?)
    }

    async fn retry(&self, id: Tag, due_ms: i64) -> Result<(), StoreError> {
        let sql = "UPDATE @journal.letters SET due_ms = $2 WHERE id = $1 AND due_ms IS NOT NULL";
        Ok(self.client().query(sql, &[&&id[..], &due_ms]).await.map(drop)?)
    }

    /// Also deletes orphaned jobs: one that was replaced while a worker held it stays behind if that worker dies.
    async fn delete_expired(&self, now_ms: i64) -> Result<(), StoreError> {
        let sql = "WITH letters AS (DELETE FROM @journal.letters WHERE expires_ms <= $1)
            DELETE FROM @jobs._private_jobs WHERE key IS NULL AND attempts >= max_attempts AND locked_at IS NULL";
        Ok(self.client().query(sql, &[&now_ms]).await.map(drop)?)
    }
}
