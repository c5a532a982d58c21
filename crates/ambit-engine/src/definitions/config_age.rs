//! Tells which of two configuration files is the newer one, when replicas run with different files.
//!
//! A replica cannot see that from the files: a key that it lacks may have been removed, or not yet added. So the
//! journal remembers when each file was introduced, and each run records that time for the file that accepted it.

use std::time::Duration;

use ambit_core::{Digest, run::Acceptance};
use ambit_store::Ledger;
use jiff::Timestamp;

const REMEMBERED_FOR: Duration = Duration::from_hours(10 * 365 * 24);

#[derive(Debug, Clone, Copy)]
pub struct ConfigAge {
    pub(crate) introduced_at: Timestamp,
    /// `None` if the process has reloaded to this file from another.
    started_at: Option<Timestamp>,
}

impl ConfigAge {
    /// A file that the journal knows keeps its age, so that restarting a replica does not make an old file new.
    /// `None` if the journal is not shared.
    pub async fn at_start(ledger: &Ledger, file: Digest) -> Option<Self> {
        ledger.cluster()?;
        let introduced_at = match ledger.kv().get(&key(file)).await {
            Ok(Some(known)) => known,
            _ => introduce(ledger, file).await,
        };
        Some(Self { introduced_at, started_at: Some(ledger.now()) })
    }

    /// A file that replaces another is new, even if it goes back to an earlier content.
    pub async fn after_change(ledger: &Ledger, file: Digest) -> Option<Self> {
        ledger.cluster()?;
        Some(Self { introduced_at: introduce(ledger, file).await, started_at: None })
    }

    /// Whether the run may come from a newer file than this one.
    pub(crate) fn may_be_older_than(self, run: &Acceptance) -> bool {
        // Of two replicas that started with different files and both still serve, either may have the newer one.
        let is_serving_alongside = self.started_at.is_some_and(|start| start < run.at);
        run.configured_at.is_some_and(|other| {
            other > self.introduced_at || (other < self.introduced_at && is_serving_alongside)
        })
    }
}

async fn introduce(ledger: &Ledger, file: Digest) -> Timestamp {
    let now = ledger.now();
    // A journal that is down must not keep a key from being removed.
    if let Err(cause) = ledger.kv().put(&key(file), &now, REMEMBERED_FOR).await {
        tracing::warn!(%cause, "the configuration's age was not recorded");
    }
    now
}

fn key(file: Digest) -> String {
    format!("configuration {file}")
}
