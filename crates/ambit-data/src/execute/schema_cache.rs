//! Keeps the last few schemas that an engine has read.

use std::{collections::VecDeque, sync::Arc};

use parking_lot::Mutex;

use crate::schema::Schema;

/// Tenants with tables of their own can be at different migrations.
const CAPACITY: usize = 8;

/// A migration may run at any time, so calls compare the schema's version and do not rely on the catalog's copy.
#[derive(Default)]
pub(crate) struct SchemaCache(Mutex<VecDeque<Arc<Schema>>>);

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
        self.find(|schema| schema.version == version)
    }

    pub(crate) fn find(&self, fits: impl Fn(&Schema) -> bool) -> Option<Arc<Schema>> {
        self.0.lock().iter().find(|schema| fits(schema)).cloned()
    }

    pub(crate) fn store(&self, version: &str, schema: Schema) -> Arc<Schema> {
        let schema = Arc::new(Schema { version: version.into(), ..schema });
        let mut cached = self.0.lock();
        cached.truncate(CAPACITY - 1);
        cached.push_front(schema.clone());
        schema
    }
}
