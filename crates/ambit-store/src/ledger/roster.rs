//! The runs that something in this process is concerned with.

use std::{collections::HashMap, sync::Arc};

use ambit_core::RunId;
use parking_lot::Mutex;

/// For each run, how many have listed it, and what they share.
pub(super) struct Roster<T>(Arc<Mutex<HashMap<RunId, (usize, T)>>>);

pub(super) struct Listed<T> {
    roster: Roster<T>,
    run: RunId,
}

impl<T: Clone> Roster<T> {
    pub(super) fn list(&self, run: &RunId, share: impl FnOnce() -> T) -> (Listed<T>, T) {
        let mut runs = self.0.lock();
        let (count, shared) = runs.entry(run.clone()).or_insert_with(|| (0, share()));
        *count += 1;
        (Listed { roster: self.clone(), run: run.clone() }, shared.clone())
    }

    pub(super) fn get(&self, run: &RunId) -> Option<T> {
        self.0.lock().get(run).map(|(_, shared)| shared.clone())
    }

    pub(super) fn has(&self, run: &RunId) -> bool {
        self.0.lock().contains_key(run)
    }

    pub(super) fn runs(&self) -> Vec<RunId> {
        self.0.lock().keys().cloned().collect()
    }
}

impl<T> Default for Roster<T> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<T> Clone for Roster<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> Drop for Listed<T> {
    fn drop(&mut self) {
        let mut runs = self.roster.0.lock();
        match runs.get_mut(&self.run) {
            Some((count @ 2.., _)) => *count -= 1,
            _ => _ = runs.remove(&self.run),
        }
    }
}
