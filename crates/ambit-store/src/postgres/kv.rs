//! Key-value entries, in the table `slips`.

use async_trait::async_trait;

use super::PostgresJournal;
use crate::{error::StoreError, keys::Tag, kv::KvStore};

#[async_trait]
impl KvStore for PostgresJournal {
    async fn put(&self, id: Tag, sealed: Vec<u8>, expires_ms: i64) -> Result<(), StoreError> {
        let put = "INSERT INTO @journal.slips VALUES ($1, $2, $3) ON CONFLICT (id) DO UPDATE SET sealed = $2, expires_ms = $3";
        Ok(self.client().query(put, &[&&id[..], &&sealed[..], &expires_ms]).await.map(drop)?)
    }

    async fn get(&self, id: Tag, now_ms: i64) -> Result<Option<Vec<u8>>, StoreError> {
        let find = "SELECT sealed FROM @journal.slips WHERE id = $1 AND expires_ms > $2";
        let rows = self.client().query(find, &[&&id[..], &now_ms]).await?;
        Ok(rows.first().map(|row| row.try_get(0)).transpose()?)
    }

    async fn take(&self, id: Tag, now_ms: i64) -> Result<Option<Vec<u8>>, StoreError> {
        let take = "DELETE FROM @journal.slips WHERE id = $1 AND expires_ms > $2 RETURNING sealed";
        let rows = self.client().query(take, &[&&id[..], &now_ms]).await?;
        Ok(rows.first().map(|row| row.try_get(0)).transpose()?)
    }

    async fn delete_expired(&self, now_ms: i64) -> Result<(), StoreError> {
        let sql = "DELETE FROM @journal.slips WHERE expires_ms <= $1";
        Ok(self.client().query(sql, &[&now_ms]).await.map(drop)?)
    }
}
