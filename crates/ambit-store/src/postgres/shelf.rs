use async_trait::async_trait;

use super::{PostgresJournal, bytes, count, signed};
use crate::{
    error::StoreError,
    keys::Tag,
    shelf::{Lease, SealedLetter, Shelf},
};

#[async_trait]
impl Shelf for PostgresJournal {
    async fn put_slip(&self, id: Tag, sealed: Vec<u8>, expires_ms: i64) -> Result<(), StoreError> {
        let put = "INSERT INTO @journal.slips VALUES ($1, $2, $3) ON CONFLICT (id) DO UPDATE SET sealed = $2, expires_ms = $3";
        Ok(self.client().query(put, &[&&id[..], &&sealed[..], &expires_ms]).await.map(drop)?)
    }

    async fn slip(&self, id: Tag, now_ms: i64) -> Result<Option<Vec<u8>>, StoreError> {
        let find = "SELECT sealed FROM @journal.slips WHERE id = $1 AND expires_ms > $2";
        Ok(self
            .client()
            .query(find, &[&&id[..], &now_ms])
            .await?
            .first()
            .map(|row| row.try_get(0))
            .transpose()?)
    }

    async fn take_slip(&self, id: Tag, now_ms: i64) -> Result<Option<Vec<u8>>, StoreError> {
        let take = "DELETE FROM @journal.slips WHERE id = $1 AND expires_ms > $2 RETURNING sealed";
        Ok(self
            .client()
            .query(take, &[&&id[..], &now_ms])
            .await?
            .first()
            .map(|row| row.try_get(0))
            .transpose()?)
    }

    async fn post(&self, letters: Vec<SealedLetter>) -> Result<(), StoreError> {
        let post = "INSERT INTO @journal.letters (id, lane, sealed, expires_ms)
                    SELECT * FROM unnest($1, $2, $3, $4) WHERE set_config('synchronous_commit', 'on', true) IS NOT NULL
                    ON CONFLICT DO NOTHING";
        let column = |cell: fn(&SealedLetter) -> &[u8]| Vec::from_iter(letters.iter().map(cell));
        let expiries = Vec::from_iter(letters.iter().map(|letter| letter.expires_ms));
        self.client()
            .query(post, &[&column(|it| &it.id), &column(|it| &it.lane), &column(|it| &it.sealed), &expiries])
            .await?;
        Ok(())
    }

    async fn lease_letters(
        &self,
        now_ms: i64,
        until_ms: i64,
        limit: usize,
    ) -> Result<Vec<Lease>, StoreError> {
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

    async fn settle_letter(&self, id: Tag, next_ms: Option<i64>) -> Result<(), StoreError> {
        let settle =
            "UPDATE @journal.letters SET due_ms = $2, sealed = CASE WHEN $2 IS NOT NULL THEN sealed END
                      WHERE id = $1 AND due_ms IS NOT NULL";
        Ok(self.client().query(settle, &[&&id[..], &next_ms]).await.map(drop)?)
    }

    /// A job that was replaced while a worker held it stays behind, if that worker dies.
    async fn sweep(&self, now_ms: i64) -> Result<(), StoreError> {
        let sweep = "WITH slips AS (DELETE FROM @journal.slips WHERE expires_ms <= $1),
                          letters AS (DELETE FROM @journal.letters WHERE expires_ms <= $1)
                     DELETE FROM @jobs._private_jobs WHERE key IS NULL AND attempts >= max_attempts AND locked_at IS NULL";
        Ok(self.client().query(sweep, &[&now_ms]).await.map(drop)?)
    }
}
