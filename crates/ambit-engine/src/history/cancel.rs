use std::time::Duration;

use ambit_core::{
    Error, Reason, RunId,
    run::{EventKind, Status},
};
use tokio::time::timeout;

use super::{History, Right, RunView, Viewer, retrying};
use crate::drive::settle;

/// How long a reply waits for the run's driver to stop.
const STOP_TIME: Duration = Duration::from_secs(3);

impl History {
    /// Asks the run's driver to stop, in whichever process it is, or else ends the run here. A run that has
    /// ended stays as it is.
    pub async fn cancel(&self, viewer: Viewer<'_>, id: &RunId) -> Result<RunView, Error> {
        retrying(|| async {
            let mut run = self.ledger.edit(self.open(viewer, id, Right::Steer).await?);
            if run.state.status() == Status::NeedsReconciliation {
                let message =
                    "This run sent a write whose outcome is unknown, so it cannot end until that is settled.";
                return Err(Error::new(Reason::OUTCOME_UNKNOWN, message));
            }
            if !(run.state.status().has_ended() || run.state.is_cancelling()) {
                let by = run.keep(&viewer)?;
                run.record(EventKind::CancellationRequested { by })?;
            }
            // Only a driver that has the tool can find out what became of a write.
            let is_in_doubt = run.state.open_calls().any(|(_, call)| call.is_unsettled_write());
            if !(run.state.status().has_ended() || is_in_doubt || self.ledger.is_driven(&run).await?) {
                run.take_over(None)?;
                settle(&mut run)?;
            }
            Ok(run.commit().await)
        })
        .await?;
        let stopping = async {
            let mut feed = self.ledger.feed(id);
            loop {
                let run = self.get(viewer, id).await?;
                if run.status != Status::Running {
                    return Ok(run);
                }
                feed.grown(run.event_types.len() as u64).await?;
            }
        };
        match timeout(STOP_TIME, stopping).await {
            Ok(stopped) => stopped,
            Err(_) => self.get(viewer, id).await,
        }
    }
}
