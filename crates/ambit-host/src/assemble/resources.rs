//! Connection pools, child processes and HTTP clients. A reload keeps each one whose settings did not change.

use std::{collections::BTreeMap, sync::Arc};

use ambit_core::{Digest, KeyPath, Problem};
use ambit_engine::Model;

#[derive(Clone, Default)]
pub(crate) struct Resources {
    #[cfg(feature = "database")]
    pub(crate) database: Option<OpenDatabase>,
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
}

/// The files that the configuration refers to. They are read along with it, and not when only the schema has changed.
#[derive(Clone, Default)]
pub(super) struct SideFiles {
    #[cfg(feature = "sources")]
    pub(super) lock: Option<Arc<ambit_tools::Lock>>,
    #[cfg(feature = "database")]
    pub(super) manifest: Option<Arc<ambit_data::contract::Manifest>>,
}

#[cfg(feature = "database")]
#[derive(Clone)]
pub(crate) struct OpenDatabase {
    pub(super) settings: ambit_data::DatabaseSpec,
    pub(crate) pool: Arc<dyn ambit_data::Database>,
    pub(crate) catalog: Arc<ambit_data::Catalog>,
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
