//! The index of conversations, in the tables `messages` and `conversations`.

use ambit_core::RunId;
use async_trait::async_trait;
use tokio_postgres::Row;

use super::{PostgresJournal, count, parsed, signed, slices};
use crate::{
    conversations::{ConversationFilter, ConversationStore, StoredConversation},
    error::StoreError,
    keys::Tag,
};

#[async_trait]
impl ConversationStore for PostgresJournal {
    async fn runs(&self, ids: Vec<Tag>, before: u64, limit: usize) -> Result<Vec<(u64, RunId)>, StoreError> {
        let find = "SELECT DISTINCT ON (position) position, run FROM unnest($1) AS tag, LATERAL (
                        SELECT * FROM @journal.messages WHERE conversation = tag AND position < $2 ORDER BY position DESC LIMIT $3
                    ) AS found ORDER BY position DESC LIMIT $3";
        let rows = self.client().query(find, &[&slices(&ids), &signed(before), &signed(limit)]).await?;
        rows.iter().map(|row| Ok((count(row, 0)?, parsed(row, 1)?))).collect()
    }

    async fn newest(
        &self,
        filter: ConversationFilter,
        before: Option<RunId>,
        limit: usize,
    ) -> Result<Vec<StoredConversation>, StoreError> {
        let (column, tags) = filter.column_and_values();
        let find = format!(
            "SELECT last_run, title FROM unnest($1) AS tag, LATERAL (
                 SELECT * FROM @journal.conversations WHERE {column} = tag AND ($2 IS NULL OR last_run < $2) ORDER BY last_run DESC LIMIT $3
             ) AS found ORDER BY last_run DESC LIMIT $3"
        );
        let before = before.as_ref().map(RunId::as_str);
        let rows = self.client().query(&find, &[&slices(tags), &before, &signed(limit)]).await?;
        let conversation =
            |row: &Row| Ok(StoredConversation { last_run: parsed(row, 0)?, title: row.try_get(1)? });
        rows.iter().map(conversation).collect()
    }

    async fn rename(&self, ids: Vec<Tag>, title: Vec<u8>) -> Result<bool, StoreError> {
        let rename = "UPDATE @journal.conversations SET title = $2 WHERE id = ANY ($1) RETURNING true";
        Ok(!self.client().query(rename, &[&slices(&ids), &&title[..]]).await?.is_empty())
    }

    async fn remove(&self, ids: Vec<Tag>) -> Result<(), StoreError> {
        let remove = "WITH removed AS (DELETE FROM @journal.messages WHERE conversation = ANY ($1))
                      DELETE FROM @journal.conversations WHERE id = ANY ($1)";
        Ok(self.client().query(remove, &[&slices(&ids)]).await.map(drop)?)
    }
}
