//! Who drives a run, and waiting for it to grow.

use std::{collections::HashMap, sync::Arc, time::Duration};

use ambit_core::RunId;
use futures_util::FutureExt;
use parking_lot::Mutex;
use tokio::{sync::Notify, time::sleep};

use super::{Ledger, Run};
use crate::{DriverId, StoreError};

/// A lease lasts three times as long.
const RENEW_EVERY: Duration = Duration::from_secs(3);
const RETRY_AFTER: Duration = Duration::from_millis(500);

/// The runs that something in this process is concerned with, and by how many.
#[derive(Clone, Default)]
pub(super) struct Roster(Arc<Mutex<HashMap<RunId, Entry>>>);

type Entry = (usize, Arc<Notify>);

pub(super) struct Listed {
    roster: Roster,
    run: RunId,
    woken: Arc<Notify>,
}

impl Roster {
    pub(super) fn list(&self, run: &RunId) -> Listed {
        let mut runs = self.0.lock();
        let (count, woken) = runs.entry(run.clone()).or_default();
        *count += 1;
        Listed { roster: self.clone(), run: run.clone(), woken: woken.clone() }
    }

    pub(super) fn has(&self, run: &RunId) -> bool {
        self.0.lock().contains_key(run)
    }

    pub(super) fn wake(&self, run: &RunId) {
        self.0.lock().get(run).inspect(|(_, woken)| woken.notify_waiters());
    }
}

impl Drop for Listed {
    fn drop(&mut self) {
        let mut runs = self.roster.0.lock();
        match runs.get_mut(&self.run) {
            Some((count @ 2.., _)) => *count -= 1,
            _ => _ = runs.remove(&self.run),
        }
    }
}

impl Ledger {
    /// Whether this process is at work on it.
    pub fn drives(&self, run: &RunId) -> bool {
        self.driving.has(run)
    }

    /// Whether a living process is at work on it.
    pub async fn is_driven(&self, run: &Run) -> Result<bool, StoreError> {
        self.is_at_work(run.driver, &run.id).await
    }

    pub(super) async fn is_at_work(&self, driver: Option<DriverId>, run: &RunId) -> Result<bool, StoreError> {
        match driver {
            None => Ok(false),
            // This process may have given it up, when it could not write the journal.
            Some(driver) if driver == self.journal.driver() => Ok(self.driving.has(run)),
            Some(driver) => self.journal.is_alive(driver, run).await,
        }
    }

    /// Returns once the run has more than `length` events, whichever process appends them.
    pub async fn grown(&self, run: &RunId, length: u64) -> Result<(), StoreError> {
        let watching = self.watching.list(run);
        loop {
            tokio::select! {
                biased;
                () = watching.woken.notified() => {}
                grown = self.journal.grown(run, length) => return grown,
            }
        }
    }

    /// Keeps this process's runs from lapsing, for as long as the journal is in use.
    pub(super) fn keep_leases(&self) {
        let (journal, driving) = (Arc::downgrade(&self.journal), self.driving.clone());
        tokio::spawn(async move {
            let mut pause = RENEW_EVERY;
            while let Some(journal) = sleep(pause).map(|()| journal.upgrade()).await
                && let Some(cluster) = journal.cluster()
            {
                let runs = driving.0.lock().keys().cloned().collect();
                pause = cluster.renew(runs).await.map_or(RETRY_AFTER, |()| RENEW_EVERY);
            }
        });
    }
}
