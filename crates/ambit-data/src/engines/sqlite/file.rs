//! One database file, with its connections and its schema.

use std::{
    path::{self, Path, PathBuf},
    sync::Arc,
};

use ambit_core::{Caller, Digest, Error};
use ambit_engine::ShareOwner;
use jiff::tz::TimeZone;
use rusqlite::Connection;

use super::{
    connect::{Files, Mode, identify},
    dialect::{SYNTAX, SqliteDialect},
    introspect,
    pool::Pool,
};
use crate::{
    config::{DatabaseSpec, TenantLocation},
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
    /// The configuration's.
    folder: PathBuf,
    pub(super) files: Files,
    schema: Arc<SchemaCache>,
}

/// The file as one caller uses it.
#[derive(Clone)]
pub(super) struct SqliteSession {
    pub(super) file: Arc<SqliteFile>,
    pub(super) caller: Caller,
}

impl SqliteFile {
    /// The file is opened on first use.
    pub(super) fn new(folder: &Path, file: &Path, settings: &DatabaseSpec) -> Self {
        let folder = path::absolute(folder.join(".")).unwrap_or_else(|_| folder.into());
        let file = folder.join(file);
        let files = Files { main: file.clone(), shared: settings.per_tenant.as_ref().map(|_| file.clone()) };
        let pool = |mode| Pool::new(files.clone(), settings.time_zone.clone(), mode).into();
        let canonical = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.into());
        let real_file = canonical(&file);
        Self {
            name: real_file.strip_prefix(canonical(&folder)).unwrap_or(&real_file).display().to_string(),
            zone: settings.time_zone.clone(),
            readers: pool(Mode::Read),
            query_readers: pool(Mode::Query),
            writer: pool(Mode::Write),
            folder,
            files,
            schema: Arc::default(),
        }
    }

    /// A tenant's own file. `None` if that is the shared file, or another tenant's where names ignore case.
    pub(super) fn at(&self, TenantLocation { name, without_capitals }: &TenantLocation) -> Option<Self> {
        let files = Files { main: self.folder.join(name), shared: self.files.shared.clone() };
        let mut others =
            without_capitals.iter().map(|name| self.folder.join(name)).chain(files.shared.clone());
        if identify(&files.main).is_ok_and(|own| others.any(|other| identify(&other) == Ok(own))) {
            return None;
        }
        Some(Self {
            name: name.clone(),
            zone: self.zone.clone(),
            readers: self.readers.for_files(files.clone()).into(),
            query_readers: self.query_readers.for_files(files.clone()).into(),
            writer: self.writer.for_files(files.clone()).into(),
            folder: self.folder.clone(),
            files,
            schema: self.schema.clone(),
        })
    }

    /// The schema that the connection's open transaction sees.
    pub(super) fn schema(&self, snapshot: &Connection) -> Result<Arc<Schema>, DatabaseError> {
        let Files { main, shared } = &self.files;
        let is_a_tenants = shared.as_ref().is_some_and(|shared| shared != main);
        let version = if is_a_tenants {
            // By its content, so that all tenants at one migration share it.
            let text = "SELECT concat(group_concat(sql, ';' ORDER BY name), \
                (SELECT group_concat(sql, ';' ORDER BY name) FROM shared.sqlite_schema)) FROM main.sqlite_schema";
            let text: String = snapshot.prepare_cached(text)?.query_row([], |row| row.get(0))?;
            Digest::of(&[text.as_bytes()]).to_string()
        } else {
            let version: i64 =
                snapshot.prepare_cached("PRAGMA schema_version")?.query_row([], |row| row.get(0))?;
            format!("{:?} {version}", identify(main)?)
        };
        self.schema.get_or_read(&version, || Ok(introspect::schema(snapshot, is_a_tenants)?))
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
