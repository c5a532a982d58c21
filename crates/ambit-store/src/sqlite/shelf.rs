use async_trait::async_trait;
use rusqlite::{OptionalExtension, TransactionBehavior};

use super::SqliteJournal;
use crate::{
    error::StoreError,
    keys::Tag,
    shelf::{Lease, SealedLetter, Shelf},
};

const DUE: &str =
    "SELECT seq FROM letters AS letter INDEXED BY letters_by_due WHERE due_ms <= ?1 AND NOT EXISTS (
    SELECT 1 FROM letters WHERE lane = letter.lane AND seq < letter.seq AND due_ms IS NOT NULL
) ORDER BY due_ms";

#[async_trait]
impl Shelf for SqliteJournal {
    async fn put_slip(&self, id: Tag, sealed: Vec<u8>, expires_ms: i64) -> Result<(), StoreError> {
        self.with_connection(move |connection| {
            connection
                .prepare_cached("REPLACE INTO slips VALUES (?, ?, ?)")?
                .execute((id, sealed, expires_ms))?;
            Ok(())
        })
        .await
    }

    async fn slip(&self, id: Tag, now_ms: i64) -> Result<Option<Vec<u8>>, StoreError> {
        self.with_connection(move |connection| {
            let mut find =
                connection.prepare_cached("SELECT sealed FROM slips WHERE id = ? AND expires_ms > ?")?;
            Ok(find.query_one((id, now_ms), |row| row.get(0)).optional()?)
        })
        .await
    }

    async fn take_slip(&self, id: Tag, now_ms: i64) -> Result<Option<Vec<u8>>, StoreError> {
        self.with_connection(move |connection| {
            let mut take = connection
                .prepare_cached("DELETE FROM slips WHERE id = ? AND expires_ms > ? RETURNING sealed")?;
            // Unlike `query_row`, this steps to the end, and so sees a commit that fails.
            Ok(take.query_one((id, now_ms), |row| row.get(0)).optional()?)
        })
        .await
    }

    async fn post(&self, letters: Vec<SealedLetter>) -> Result<(), StoreError> {
        self.with_connection(move |connection| {
            let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            for SealedLetter { id, lane, sealed, expires_ms } in letters {
                transaction
                    .prepare_cached(
                        "INSERT INTO letters VALUES (NULL, ?, ?, ?, 0, 0, ?) ON CONFLICT DO NOTHING",
                    )?
                    .execute((id, lane, sealed, expires_ms))?;
            }
            Ok(transaction.commit()?)
        })
        .await
    }

    async fn lease_letters(
        &self,
        now_ms: i64,
        until_ms: i64,
        limit: usize,
    ) -> Result<Vec<Lease>, StoreError> {
        self.with_connection(move |connection| {
            // Looking first spares an idle server the write lock.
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

    async fn settle_letter(&self, id: Tag, next_ms: Option<i64>) -> Result<(), StoreError> {
        self.with_connection(move |connection| {
            let settle = "UPDATE letters SET due_ms = ?2, sealed = iif(?2 IS NULL, NULL, sealed) WHERE id = ?1 AND due_ms IS NOT NULL";
            connection.prepare_cached(settle)?.execute((id, next_ms))?;
            Ok(())
        })
        .await
    }

    async fn sweep(&self, now_ms: i64) -> Result<(), StoreError> {
        self.with_connection(move |connection| {
            connection.execute("DELETE FROM slips WHERE expires_ms <= ?", [now_ms])?;
            connection.execute("DELETE FROM letters WHERE expires_ms <= ?", [now_ms])?;
            Ok(())
        })
        .await
    }
}
