//! The journal's two schemas, and bringing them to the current format.

use std::{fmt, sync::Arc};

use graphile_worker::WorkerUtils;
use serde::Deserialize;

use super::{
    graphile::Driver,
    link::{Link, Server},
};
use crate::StoreError;

/// Entry `n` takes format `n` to format `n + 1`. Released entries never change.
const MIGRATIONS: &[&str] = &[include_str!("v1.sql")];
const FORMAT: u32 = MIGRATIONS.len() as u32;
/// The comment on the schema, before its format. The data tools pass over schemas that are marked so.
const MARK: &str = "Ambit's journal, format ";

/// That of the journal. Its jobs are in another, whose name ends in `_jobs`.
#[derive(Debug, Clone, Deserialize)]
#[serde(try_from = "String")]
pub struct SchemaName(String);

impl Default for SchemaName {
    fn default() -> Self {
        Self("ambit".into())
    }
}

impl TryFrom<String> for SchemaName {
    type Error = &'static str;

    fn try_from(name: String) -> Result<Self, Self::Error> {
        let is_plain = name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'));
        (is_plain && (1..=58).contains(&name.len()) && name != "public")
            .then_some(Self(name))
            .ok_or("name a schema of the journal's own, with up to 58 small letters, digits and `_`")
    }
}

impl fmt::Display for SchemaName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl SchemaName {
    pub(super) fn jobs(&self) -> String {
        format!("{self}_jobs")
    }

    pub(super) fn fill(&self, sql: &str) -> String {
        sql.replace("@journal", &format!("\"{self}\""))
            .replace("@jobs", &format!("\"{self}_jobs\""))
            .replace("@channel", &self.0)
    }
}

/// Zero if there is no journal yet.
pub(super) async fn format_of(link: &Link) -> Result<u32, StoreError> {
    let ask = "SELECT obj_description(oid, 'pg_namespace'), EXISTS (SELECT FROM pg_class WHERE relnamespace = schema.oid)
               FROM pg_namespace AS schema WHERE nspname = '@channel'";
    let Some(schema) = link.query(ask, &[]).await?.pop() else { return Ok(0) };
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
    // Graphile Worker's migrations settle among themselves who runs each.
    WorkerUtils::new(Driver::new(server), server.schema.jobs()).migrate().await.map_err(|cause| {
        StoreError::unavailable(format!(
            "cannot make its schemas, which needs `GRANT CREATE ON DATABASE`: {cause}"
        ))
    })?;

    // If this fails, closing the connection rolls it back.
    let link = Link::new(server);
    let connection = link.connection().await?;
    let begin = "BEGIN ISOLATION LEVEL READ COMMITTED;
                 SET LOCAL idle_in_transaction_session_timeout = '10s';
                 SET LOCAL lock_timeout = '10min';
                 SELECT pg_advisory_xact_lock(hashtext('ambit migrates @channel'))";
    connection.batch_execute(&server.schema.fill(begin)).await?;
    // Another process may have migrated while this one waited for the lock.
    let steps = MIGRATIONS.get(format_of(&link).await? as usize..).unwrap_or_default().concat();
    let sql = format!(
        "CREATE SCHEMA IF NOT EXISTS @journal;
         {steps}
         COMMENT ON SCHEMA @journal IS $${MARK}{FORMAT}$$;
         COMMENT ON SCHEMA @jobs IS $$Ambit's journal: its jobs$$;
         COMMIT"
    );
    Ok(connection.batch_execute(&server.schema.fill(&sql)).await?)
}
