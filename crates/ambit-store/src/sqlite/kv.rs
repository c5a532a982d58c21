//! Key-value entries, in the table `slips`.

use async_trait::async_trait;
use rusqlite::OptionalExtension;

use super::SqliteJournal;
use crate::{error::StoreError, keys::Tag, kv::KvStore};

#[async_trait]
impl KvStore for SqliteJournal {
    async fn put(&self, id: Tag, sealed: Vec<u8>, expires_ms: i64) -> Result<(), StoreError> {
        self.with_connection(move |connection| {
            connection
                .prepare_cached("REPLACE INTO slips VALUES (?, ?, ?)")?
                .execute((id, sealed, expires_ms))?;
            Ok(())
        })
        .await
    }

    async fn get(&self, id: Tag, now_ms: i64) -> Result<Option<Vec<u8>>, StoreError> {
        self.with_connection(move |connection| {
            let mut find =
                connection.prepare_cached("SELECT sealed FROM slips WHERE id = ? AND expires_ms > ?")?;
            Ok(find.query_one((id, now_ms), |row| row.get(0)).optional()?)
        })
        .await
    }

    async fn take(&self, id: Tag, now_ms: i64) -> Result<Option<Vec<u8>>, StoreError> {
        self.with_connection(move |connection| {
            let mut take = connection
                .prepare_cached("DELETE FROM slips WHERE id = ? AND expires_ms > ? RETURNING sealed")?;
            // Unlike `query_row`, this steps to the end, and so sees a commit that fails.
            Ok(take.query_one((id, now_ms), |row| row.get(0)).optional()?)
        })
        .await
    }

    async fn delete_expired(&self, now_ms: i64) -> Result<(), StoreError> {
        let sql = "DELETE FROM slips WHERE expires_ms <= ?";
        self.with_connection(move |connection| {
            Ok(connection.prepare_cached(sql)?.execute([now_ms]).map(drop)?)
        })
        .await
    }
}
