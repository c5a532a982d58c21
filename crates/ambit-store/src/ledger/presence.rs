//! Who drives a run.

use std::{sync::Arc, time::Duration};

use ambit_core::RunId;
use futures_util::FutureExt;
use tokio::time::sleep;

use super::{Ledger, Run};
use crate::{DriverId, StoreError};

/// A lease lasts three times as long.
const RENEW_EVERY: Duration = Duration::from_secs(3);
const RETRY_AFTER: Duration = Duration::from_millis(500);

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

    /// Keeps this process's runs from lapsing, for as long as the journal is in use.
    pub(super) fn keep_leases(&self) {
        let (journal, driving) = (Arc::downgrade(&self.journal), self.driving.clone());
        tokio::spawn(async move {
            let mut pause = RENEW_EVERY;
            while let Some(journal) = sleep(pause).map(|()| journal.upgrade()).await
                && let Some(cluster) = journal.cluster()
            {
                let runs = driving.runs();
                pause = cluster.renew(runs).await.map_or(RETRY_AFTER, |()| RENEW_EVERY);
            }
        });
    }
}
