//! Keeps the last schema that an engine has read.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::schema::Schema;

/// A migration may run at any time, so calls compare the schema's version and do not rely on the catalog's copy.
#[derive(Default)]
pub(crate) struct SchemaCache(Mutex<Option<Arc<Schema>>>);

impl SchemaCache {
    /// Returns the cached schema if it has this version, and else calls `read`.
    pub(crate) fn get_or_read<E>(
        &self,
        version: &str,
        read: impl FnOnce() -> Result<Schema, E>,
    ) -> Result<Arc<Schema>, E> {
        self.with_version(version).map_or_else(|| Ok(self.store(version, read()?)), Ok)
    }

    pub(crate) fn with_version(&self, version: &str) -> Option<Arc<Schema>> {
        self.last().filter(|schema| schema.version == version)
    }

    pub(crate) fn last(&self) -> Option<Arc<Schema>> {
        self.0.lock().clone()
    }

    pub(crate) fn store(&self, version: &str, schema: Schema) -> Arc<Schema> {
        self.0.lock().insert(Schema { version: version.into(), ..schema }.into()).clone()
    }
}
