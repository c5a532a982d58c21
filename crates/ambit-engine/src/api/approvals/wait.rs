//! Reading one approval, and waiting for its outcome.

use std::time::Duration;

use ambit_core::{Caller, Error};
use tokio::time::{Instant, timeout_at};

use super::list::Approvals;
use crate::records::{
    approval_outcome::ApprovalOutcome,
    approval_view::{ApprovalView, find_approval},
    viewer::Viewer,
};

impl Approvals<'_> {
    pub async fn get(self, viewer: Viewer<'_>, id: &str) -> Result<ApprovalView, Error> {
        match viewer {
            Viewer::Caller(caller) => self.wait_for_outcome(caller, id, Duration::ZERO).await,
            Viewer::Host => Ok(find_approval(&self.0.ledger, id).await?.1),
        }
    }
    /// If the call is executing, this waits for it, but no longer than `max_wait`.
    pub async fn wait_for_outcome(
        self,
        caller: &Caller,
        id: &str,
        max_wait: Duration,
    ) -> Result<ApprovalView, Error> {
        let give_up_at = Instant::now() + max_wait;
        loop {
            let (run, approval) = self.open(caller, id).await?;
            if !matches!(approval.outcome, ApprovalOutcome::Executing) || Instant::now() >= give_up_at {
                return Ok(self.0.reader.redact(Viewer::Caller(caller), &run, approval));
            }
            let mut subscription = self.0.ledger.subscribe(&run.id);
            timeout_at(give_up_at, subscription.wait_for_append(run.state.length()))
                .await
                .ok()
                .transpose()?;
        }
    }
}
