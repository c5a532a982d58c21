//! Connection pools, child processes and HTTP clients. A reload keeps each one whose settings did not change.

use std::{collections::BTreeMap, sync::Arc};

use ambit_core::{Digest, KeyPath, Problem};
use ambit_engine::Model;

#[derive(Clone, Default)]
pub(crate) struct Resources {
    #[cfg(feature = "database")]
    pub(super) database: Option<OpenDatabase>,
    #[cfg(feature = "sources")]
    pub(super) sources: Reusable<MountedSource>,
    pub(super) models: Reusable<BuiltModel>,
    #[cfg(feature = "http")]
    pub(crate) authentication: Arc<ambit_server::auth::Authentication>,
    #[cfg_attr(
        not(any(feature = "database", feature = "sources")),
        expect(dead_code, reason = "it is then empty")
    )]
    pub(super) files: SideFiles,
}

impl Resources {
    /// For a reload of the file, which reads the side files again.
    pub(crate) fn without_side_files(&self) -> Self {
        Self { files: SideFiles::default(), ..self.clone() }
    }

    /// For after a migration. It keeps the connection pool.
    pub(crate) fn without_data_tools(&self) -> Self {
        Self {
            #[cfg(feature = "database")]
            database: self.database.clone().map(|open| OpenDatabase { built_from: None, ..open }),
            ..self.clone()
        }
    }

    /// A database that is down counts as unchanged. `/ready` reports its outage.
    pub(crate) async fn has_schema_changed(&self) -> bool {
        #[cfg(feature = "database")]
        if let Some(OpenDatabase { pool, tools, .. }) = &self.database {
            return tools.catalog.is_outdated(&**pool).await.unwrap_or(false);
        }
        false
    }
}

/// The files that the configuration refers to. They are read along with it, and not when only the schema has changed.
#[derive(Clone, Default)]
pub(super) struct SideFiles {
    #[cfg(feature = "sources")]
    pub(super) lock: Option<Arc<ambit_tools::Lock>>,
    #[cfg(feature = "database")]
    pub(super) manifest: Option<ManifestFile>,
}

#[cfg(feature = "database")]
#[derive(Clone)]
pub(super) struct ManifestFile {
    pub(super) digest: Digest,
    pub(super) manifest: Arc<ambit_data::contract::Manifest>,
}

#[cfg(feature = "database")]
#[derive(Clone)]
pub(super) struct OpenDatabase {
    pub(super) settings: ambit_data::DatabaseSpec,
    pub(super) pool: Arc<dyn ambit_data::Database>,
    /// While the file's tables have this digest, the tools are reused. So new keys and rules apply even if the
    /// database is down or locked. `None` once the schema has changed.
    pub(super) built_from: Option<Digest>,
    pub(super) tools: DataTools,
}

#[cfg(feature = "database")]
#[derive(Clone)]
pub(super) struct DataTools {
    pub(super) catalog: Arc<ambit_data::Catalog>,
    pub(super) capabilities: Vec<Arc<ambit_engine::MountedCapability>>,
    pub(super) problems: Vec<Problem>,
    pub(super) mismatches: Vec<Problem>,
    pub(super) dropped: Vec<ambit_engine::Dropped>,
    pub(super) is_partial: bool,
}

/// One folder, command, API or upstream server.
#[cfg(feature = "sources")]
#[derive(Clone)]
pub(super) struct MountedSource {
    pub(super) capability: Option<Arc<ambit_engine::MountedCapability>>,
    pub(super) problems: Vec<Problem>,
    pub(super) unconfined: Option<KeyPath>,
    pub(super) is_partial: bool,
}

#[derive(Clone)]
pub(super) struct BuiltModel {
    pub(super) model: Arc<dyn Model>,
    pub(super) problems: Vec<Problem>,
}

/// What was built from each table, with a digest of everything that it was built from.
#[derive(Clone)]
pub(super) struct Reusable<T>(BTreeMap<KeyPath, (Digest, T)>);

impl<T> Default for Reusable<T> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<T: Clone> Reusable<T> {
    pub(super) fn get(&self, table: &KeyPath, settings: Digest) -> Option<T> {
        self.0.get(table).filter(|(built_from, _)| *built_from == settings).map(|(_, built)| built.clone())
    }

    pub(super) fn insert(&mut self, table: KeyPath, settings: Digest, built: T) {
        self.0.insert(table, (settings, built));
    }
}
