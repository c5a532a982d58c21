//! Waits for new events of a run. Appends by this process are passed along in memory, which saves reading them back.

use std::{sync::Arc, time::Duration};

use ambit_core::RunId;
use tokio::{sync::broadcast, time::sleep};

use super::{Ledger, Run, run_registry::Registration};
use crate::{error::StoreError, journal::StoredRun};

/// A subscriber that falls further behind than this reads the journal instead.
const UNREAD_APPENDS: usize = 4;
/// Other processes seldom append to a run that this one drives, so polling for them starts late.
const POLL_DELAY: Duration = Duration::from_millis(100);

/// Carries each append once it is durable.
pub(super) type Appends = broadcast::Sender<Arc<StoredRun>>;

pub struct RunSubscription {
    ledger: Ledger,
    run: RunId,
    appends: broadcast::Receiver<Arc<StoredRun>>,
    _registration: Registration<Appends>,
}

/// The new events, if this process appended them. Otherwise they must be read from the journal.
#[derive(Default)]
pub struct RunUpdate(Option<Arc<StoredRun>>);

impl Ledger {
    /// Subscribe before loading the run, so that no append is missed in between.
    pub fn subscribe(&self, run: &RunId) -> RunSubscription {
        let (_registration, appends) = self.subscribers.register(run, || Appends::new(UNREAD_APPENDS));
        RunSubscription {
            ledger: self.clone(),
            run: run.clone(),
            appends: appends.subscribe(),
            _registration,
        }
    }

    pub async fn advance(&self, run: Run, RunUpdate(append): RunUpdate) -> Result<Option<Run>, StoreError> {
        let follows =
            |append: &Arc<StoredRun>| append.segments.iter().all(|only| only.first == run.state.length());
        match append.filter(follows) {
            Some(append) => self.verify(Some(run), &append).map(Some),
            None => Box::pin(self.refresh(run)).await,
        }
    }
}

impl RunSubscription {
    /// Returns once the run has more than `length` events, whichever process appends them.
    pub async fn wait_for_append(&mut self, length: u64) -> Result<RunUpdate, StoreError> {
        let Self { ledger, run, appends, .. } = self;
        let from_here = async {
            loop {
                match appends.recv().await {
                    Ok(append) if append.header.length <= length => {}
                    append => return append.ok(),
                }
            }
        };
        let from_anywhere = async {
            if ledger.drives(run) {
                sleep(POLL_DELAY).await;
            }
            ledger.journal.wait_for_append(run, length).await
        };
        tokio::select! {
            biased;
            append = from_here => Ok(RunUpdate(append)),
            polled = from_anywhere => polled.map(|()| RunUpdate(None)),
        }
    }
}
