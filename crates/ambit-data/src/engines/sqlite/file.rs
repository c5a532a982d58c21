//! One database file, with its connections and its schema.

use std::{path::Path, sync::Arc};

use ambit_core::{Caller, Error};
use ambit_engine::ShareOwner;
use jiff::tz::TimeZone;
use rusqlite::Connection;

use super::{
    dialect::{SYNTAX, SqliteDialect},
    introspect,
    pool::{Mode, Pool},
};
use crate::{
    error::DatabaseError,
    execute::SchemaCache,
    plan::Select,
    schema::Schema,
    sql::{OwnerLookup, SqlContext, Statement},
};

pub(super) struct SqliteFile {
    /// Its path from the configuration's folder, or its absolute path if it is outside that.
    pub(super) name: String,
    /// The zone of timestamps that are stored without one.
    pub(super) zone: TimeZone,
    pub(super) readers: Arc<Pool>,
    pub(super) query_readers: Arc<Pool>,
    pub(super) writer: Arc<Pool>,
    schema: SchemaCache,
}

/// The file as one caller uses it.
#[derive(Clone)]
pub(super) struct SqliteSession {
    pub(super) file: Arc<SqliteFile>,
    pub(super) caller: Caller,
}

impl SqliteFile {
    /// The file is opened on first use.
    pub(super) fn new(folder: &Path, file: &Path, zone: TimeZone) -> Self {
        let file = folder.join(file);
        let canonical = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.into());
        let real_file = canonical(&file);
        Self {
            name: real_file
                .strip_prefix(canonical(&folder.join(".")))
                .unwrap_or(&real_file)
                .display()
                .to_string(),
            readers: Pool::new(&file, zone.clone(), Mode::Read).into(),
            query_readers: Pool::new(&file, zone.clone(), Mode::Query).into(),
            writer: Pool::new(&file, zone.clone(), Mode::Write).into(),
            schema: SchemaCache::default(),
            zone,
        }
    }

    /// The schema that the connection's open transaction sees.
    pub(super) fn schema(&self, snapshot: &Connection) -> Result<Arc<Schema>, DatabaseError> {
        let version: i64 =
            snapshot.prepare_cached("PRAGMA schema_version")?.query_row([], |row| row.get(0))?;
        let version = format!("{:?} {version}", self.readers.identify()?);
        self.schema.get_or_read(&version, || Ok(introspect::schema(snapshot)?))
    }
}

impl SqliteSession {
    pub(super) fn share_owner(&self) -> ShareOwner {
        self.caller.tenant().cloned().map_or(ShareOwner::Host, ShareOwner::Tenant)
    }

    pub(super) fn render(&self, select: &Select, lookup: OwnerLookup) -> Result<Statement, Error> {
        let context = SqlContext { dialect: &SqliteDialect, caller: &self.caller };
        Ok(SYNTAX.render(&context.select(select, lookup)?))
    }
}
