//! Creates and migrates the journal's two PostgreSQL schemas.

use std::sync::Arc;

use graphile_worker::WorkerUtils;

use super::{
    client::{Client, Server},
    graphile::Driver,
};
use crate::error::StoreError;

/// Entry `n` takes format `n` to format `n + 1`. Released entries never change.
const MIGRATIONS: &[&str] = &[include_str!("v1.sql"), include_str!("v2.sql")];
const FORMAT: u32 = MIGRATIONS.len() as u32;
/// The start of the schema's comment, which the format number follows. The data tools skip a schema with this
/// comment.
const MARK: &str = "Ambit's journal, format ";

/// Zero if there is no journal yet.
pub(super) async fn format_of(client: &Client) -> Result<u32, StoreError> {
    let sql = "SELECT obj_description(oid, 'pg_namespace'), EXISTS (SELECT FROM pg_class WHERE relnamespace = schema.oid)
               FROM pg_namespace AS schema WHERE nspname = '@channel'";
    let Some(schema) = client.query(sql, &[]).await?.pop() else { return Ok(0) };
    let (comment, has_tables): (Option<&str>, bool) = (schema.try_get(0)?, schema.try_get(1)?);
    match comment.and_then(|comment| comment.strip_prefix(MARK)?.parse().ok()) {
        _ if !has_tables => Ok(0),
        Some(found @ ..=FORMAT) => Ok(found),
        Some(found) => Err(StoreError::NewerFormat { found, supported: FORMAT }),
        None => Err(StoreError::NotAJournal),
    }
}

pub(super) async fn migrate(server: &Arc<Server>, found: u32) -> Result<(), StoreError> {
    if found == FORMAT {
        return Ok(());
    }
    // Graphile Worker's migrations are safe to run from several processes at once.
    WorkerUtils::new(Driver::new(server), server.schema.jobs()).migrate().await.map_err(|cause| {
        StoreError::unavailable(format!(
            "cannot make its schemas, which needs `GRANT CREATE ON DATABASE`: {cause}"
        ))
    })?;

    // If this fails, closing the connection rolls it back.
    let client = Client::new(server);
    let connection = client.connection().await?;
    let begin = "BEGIN ISOLATION LEVEL READ COMMITTED;
                 SET LOCAL idle_in_transaction_session_timeout = '10s';
                 SET LOCAL lock_timeout = '10min';
                 SELECT pg_advisory_xact_lock(hashtext('ambit migrates @channel'))";
    connection.batch_execute(&server.schema.fill(begin)).await?;
    // Another process may have migrated while this one waited for the lock.
    let steps = MIGRATIONS.get(format_of(&client).await? as usize..).unwrap_or_default().concat();
    let sql = format!(
        "CREATE SCHEMA IF NOT EXISTS @journal;
         {steps}
         COMMENT ON SCHEMA @journal IS $${MARK}{FORMAT}$$;
         COMMENT ON SCHEMA @jobs IS $$Ambit's journal: its jobs$$;
         COMMIT"
    );
    Ok(connection.batch_execute(&server.schema.fill(&sql)).await?)
}
