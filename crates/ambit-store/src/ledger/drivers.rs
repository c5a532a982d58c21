//! Tells whether a run has a living driver, and renews this process's leases.

use std::{sync::Arc, time::Duration};

use ambit_core::RunId;
use futures_util::FutureExt;
use tokio::time::sleep;

use super::{Ledger, Run};
use crate::{error::StoreError, journal::DriverId};

/// A lease lasts three times as long.
const RENEW_EVERY: Duration = Duration::from_secs(3);
const RETRY_AFTER: Duration = Duration::from_millis(500);

impl Ledger {
    /// Whether this process is driving the run.
    pub fn drives(&self, run: &RunId) -> bool {
        self.driving.contains(run)
    }

    /// Whether any living process is driving the run.
    pub async fn is_driven(&self, run: &Run) -> Result<bool, StoreError> {
        self.is_driver_alive(run.driver, &run.id).await
    }

    pub(super) async fn is_driver_alive(
        &self,
        driver: Option<DriverId>,
        run: &RunId,
    ) -> Result<bool, StoreError> {
        match driver {
            None => Ok(false),
            // The header may still name this process after it dropped the run, if the journal could not be written.
            Some(driver) if driver == self.journal.driver() => Ok(self.driving.contains(run)),
            Some(driver) => self.journal.is_alive(driver, run).await,
        }
    }

    /// Renews this process's leases in the background, until the journal is dropped.
    pub(super) fn spawn_lease_renewal(&self) {
        let journal = Arc::downgrade(&self.journal);
        let driving = self.driving.clone();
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
