//! Cancelling a run.

use std::time::Duration;

use ambit_core::{
    Error, Reason, RunId,
    run::{CallKind, CallState, EventKind, Status},
};
use tokio::time::timeout;

use super::read::Runs;
use crate::{
    records::{
        append::{advance, retry_on_conflict},
        run_view::RunView,
        viewer::{Permission, Viewer},
    },
    run::placement::is_approved,
    runtime::Runtime,
};

/// How long a reply waits for the run's driver to stop.
const STOP_TIME: Duration = Duration::from_secs(3);

impl Runs<'_> {
    /// Asks the run's driver to stop, in whichever process it is. A run without a driver is ended here, and one that has
    /// ended stays as it is.
    pub async fn cancel(self, viewer: Viewer<'_>, id: &RunId) -> Result<RunView, Error> {
        self.cancel_after(viewer, id, |_| false).await
    }

    /// Like [`Self::cancel`], but lets a write that is approved or sent finish. Aborting it would leave its outcome unknown.
    pub async fn cancel_between_writes(self, viewer: Viewer<'_>, id: &RunId) -> Result<RunView, Error> {
        let is_under_way = |call: &CallState| {
            call.kind == CallKind::Write && (is_approved(call) || call.is_unsettled_write())
        };
        self.cancel_after(viewer, id, is_under_way).await
    }

    async fn cancel_after(
        self,
        viewer: Viewer<'_>,
        id: &RunId,
        must_end: impl Fn(&CallState) -> bool,
    ) -> Result<RunView, Error> {
        let Runtime { ledger, reader, .. } = &**self.0;
        retry_on_conflict(|| async {
            let mut feed = ledger.subscribe(id);
            let mut run = reader.open(viewer, id, Permission::CancelOrUndo).await?;
            while run.state.open_calls().any(|(_, call)| must_end(call)) && ledger.is_driven(&run).await? {
                let _ = timeout(STOP_TIME, feed.wait_for_append(run.state.length())).await;
                run = reader.open(viewer, id, Permission::CancelOrUndo).await?;
            }
            let mut run = ledger.edit(run);
            if run.state.status() == Status::NeedsReconciliation {
                let message =
                    "This run sent a write whose outcome is unknown, so it cannot end until that is settled.";
                return Err(Error::new(Reason::OUTCOME_UNKNOWN, message).into());
            }
            if !(run.state.status().has_ended() || run.state.is_cancelling()) {
                let by = run.keep(&viewer)?;
                run.record(EventKind::CancellationRequested { by })?;
            }
            // Only a driver that has the tool can find out what became of a write.
            let is_in_doubt = run.state.open_calls().any(|(_, call)| call.is_unsettled_write());
            if !(run.state.status().has_ended() || is_in_doubt || ledger.is_driven(&run).await?) {
                run.take_over(None)?;
                advance(&mut run)?;
            }
            Ok(run.commit().await?)
        })
        .await?;
        let stopping = async {
            let mut feed = ledger.subscribe(id);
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
