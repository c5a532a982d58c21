use std::time::Duration;

use ambit_core::{
    Error, Reason, RunId,
    run::{ApprovalStatus, CallKind, CallState, EventKind, Status},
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
        self.cancel_unless(viewer, id, |_| false).await
    }

    /// As [`Self::cancel`], once no write is approved or under way. Cutting one would leave its outcome unknown.
    pub async fn cancel_between_writes(&self, viewer: Viewer<'_>, id: &RunId) -> Result<RunView, Error> {
        let is_under_way = |call: &CallState| {
            let is_approved =
                call.hold.as_ref().is_some_and(|hold| hold.status() == ApprovalStatus::Approved);
            call.kind == CallKind::Write
                && call.outcome().is_none()
                && (is_approved || call.is_unsettled_write())
        };
        self.cancel_unless(viewer, id, is_under_way).await
    }

    async fn cancel_unless(
        &self,
        viewer: Viewer<'_>,
        id: &RunId,
        must_end: impl Fn(&CallState) -> bool,
    ) -> Result<RunView, Error> {
        retrying(|| async {
            let mut feed = self.ledger.subscribe(id);
            let mut run = self.open(viewer, id, Right::Steer).await?;
            while run.state.open_calls().any(|(_, call)| must_end(call))
                && self.ledger.is_driven(&run).await?
            {
                let _ = timeout(STOP_TIME, feed.wait_for_append(run.state.length())).await;
                run = self.open(viewer, id, Right::Steer).await?;
            }
            let mut run = self.ledger.edit(run);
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
            let mut feed = self.ledger.subscribe(id);
            loop {
                let run = self.get(viewer, id).await?;
                if run.status != Status::Running {
                    return Ok(run);
                }
                feed.wait_for_append(run.event_types.len() as u64).await?;
            }
        };
        match timeout(STOP_TIME, stopping).await {
            Ok(stopped) => stopped,
            Err(_) => self.get(viewer, id).await,
        }
    }
}
