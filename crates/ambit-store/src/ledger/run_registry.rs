//! A reference-counted set of runs, used to track which ones this process drives or subscribes to.

use std::{collections::HashMap, sync::Arc};

use ambit_core::RunId;
use parking_lot::Mutex;

/// For each run, the number of registrations and the value that they share.
pub(super) struct RunRegistry<T>(Arc<Mutex<HashMap<RunId, (usize, T)>>>);

pub(super) struct Registration<T> {
    registry: RunRegistry<T>,
    run: RunId,
}

impl<T: Clone> RunRegistry<T> {
    pub(super) fn register(&self, run: &RunId, create: impl FnOnce() -> T) -> (Registration<T>, T) {
        let mut runs = self.0.lock();
        let (count, shared) = runs.entry(run.clone()).or_insert_with(|| (0, create()));
        *count += 1;
        (Registration { registry: self.clone(), run: run.clone() }, shared.clone())
    }

    pub(super) fn get(&self, run: &RunId) -> Option<T> {
        self.0.lock().get(run).map(|(_, shared)| shared.clone())
    }

    pub(super) fn contains(&self, run: &RunId) -> bool {
        self.0.lock().contains_key(run)
    }

    pub(super) fn runs(&self) -> Vec<RunId> {
        self.0.lock().keys().cloned().collect()
    }
}

impl<T> Default for RunRegistry<T> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<T> Clone for RunRegistry<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> Drop for Registration<T> {
    fn drop(&mut self) {
        let mut runs = self.registry.0.lock();
        match runs.get_mut(&self.run) {
            Some((count @ 2.., _)) => *count -= 1,
            _ => _ = runs.remove(&self.run),
        }
    }
}
