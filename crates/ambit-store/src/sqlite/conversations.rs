//! The index of conversations, in the tables `messages` and `conversations`.

use std::collections::BTreeMap;

use ambit_core::RunId;
use async_trait::async_trait;

use super::SqliteJournal;
use crate::{
    conversations::{ConversationFilter, ConversationStore, StoredConversation},
    error::StoreError,
    keys::Tag,
};

#[async_trait]
impl ConversationStore for SqliteJournal {
    async fn runs(&self, ids: Vec<Tag>, before: u64, limit: usize) -> Result<Vec<(u64, RunId)>, StoreError> {
        self.with_connection(move |connection| {
            let before = before.try_into().unwrap_or(i64::MAX);
            let mut merged = BTreeMap::new();
            let mut find = connection.prepare_cached(
                "SELECT position, run FROM messages WHERE conversation = ? AND position < ? ORDER BY position DESC LIMIT ?",
            )?;
            for id in ids {
                for row in find.query_map((id, before, limit as i64), |row| row.try_into())? {
                    let (position, run): (i64, String) = row?;
                    merged.insert(position.cast_unsigned(), run.parse().map_err(StoreError::unavailable)?);
                }
            }
            Ok(merged.into_iter().rev().take(limit).collect())
        })
        .await
    }

    async fn newest(
        &self,
        filter: ConversationFilter,
        before: Option<RunId>,
        limit: usize,
    ) -> Result<Vec<StoredConversation>, StoreError> {
        self.with_connection(move |connection| {
            let (column, tags) = filter.column_and_values();
            // `~` sorts after every id.
            let before = before.as_ref().map_or("~", RunId::as_str);
            let mut merged = BTreeMap::new();
            let mut find = connection.prepare_cached(&format!(
                "SELECT last_run, title FROM conversations WHERE {column} = ? AND last_run < ? ORDER BY last_run DESC LIMIT ?"
            ))?;
            for tag in tags {
                for row in find.query_map((tag, before, limit as i64), |row| row.try_into())? {
                    let (run, title): (String, _) = row?;
                    merged.insert(run.parse().map_err(StoreError::unavailable)?, title);
                }
            }
            let newest = merged.into_iter().rev().take(limit);
            Ok(newest.map(|(last_run, title)| StoredConversation { last_run, title }).collect())
        })
        .await
    }

    async fn rename(&self, ids: Vec<Tag>, title: Vec<u8>) -> Result<bool, StoreError> {
        self.with_connection(move |connection| {
            let mut rename = connection.prepare_cached("UPDATE conversations SET title = ? WHERE id = ?")?;
            let renamed: rusqlite::Result<usize> = ids.iter().map(|id| rename.execute((&title, id))).sum();
            Ok(renamed? > 0)
        })
        .await
    }

    async fn remove(&self, ids: Vec<Tag>) -> Result<(), StoreError> {
        self.with_connection(move |connection| {
            let transaction = connection.transaction()?;
            for id in ids {
                transaction.execute("DELETE FROM messages WHERE conversation = ?", [id])?;
                transaction.execute("DELETE FROM conversations WHERE id = ?", [id])?;
            }
            Ok(transaction.commit()?)
        })
        .await
    }
}
