//! Waiting for a run to grow. What this process appends is handed over, and need not be read back.

use std::{sync::Arc, time::Duration};

use ambit_core::RunId;
use tokio::{sync::broadcast, time::sleep};

use super::{Ledger, Run, roster::Listed};
use crate::{StoreError, StoredRun};

/// A follower that falls further behind reads the journal.
const UNREAD_APPENDS: usize = 4;
/// While this process drives a run, others seldom append to it.
const LOOK_AFTER: Duration = Duration::from_millis(100);

/// Carries each append once it is durable.
pub(super) type Appends = broadcast::Sender<Arc<StoredRun>>;

pub struct Feed {
    ledger: Ledger,
    run: RunId,
    appends: broadcast::Receiver<Arc<StoredRun>>,
    _listed: Listed<Appends>,
}

/// What a run has grown by, if that is known.
#[derive(Default)]
pub struct Growth(Option<Arc<StoredRun>>);

impl Ledger {
    /// Take it before loading the run, so that no append falls between the two.
    pub fn feed(&self, run: &RunId) -> Feed {
        let (_listed, appends) = self.watching.list(run, || Appends::new(UNREAD_APPENDS));
        Feed { ledger: self.clone(), run: run.clone(), appends: appends.subscribe(), _listed }
    }

    pub async fn advance(&self, run: Run, Growth(append): Growth) -> Result<Option<Run>, StoreError> {
        let follows =
            |append: &Arc<StoredRun>| append.segments.iter().all(|only| only.first == run.state.length());
        match append.filter(follows) {
            Some(append) => self.verify(Some(run), &append).map(Some),
            None => Box::pin(self.refresh(run)).await,
        }
    }
}

impl Feed {
    /// Returns once the run has more than `length` events, whichever process appends them.
    pub async fn grown(&mut self, length: u64) -> Result<Growth, StoreError> {
        let Self { ledger, run, appends, .. } = self;
        let from_here = async {
            loop {
                match appends.recv().await {
                    Ok(append) if append.head.length <= length => {}
                    append => return append.ok(),
                }
            }
        };
        let from_anywhere = async {
            if ledger.drives(run) {
                sleep(LOOK_AFTER).await;
            }
            ledger.journal.grown(run, length).await
        };
        tokio::select! {
            biased;
            append = from_here => Ok(Growth(append)),
            grown = from_anywhere => grown.map(|()| Growth(None)),
        }
    }
}
