//! What became of a call that waited for approval.

use std::time::Duration;

use ambit_core::{Caller, Error, Reason, run::ApprovalStatus};
use ambit_store::Run;
use tokio::time::timeout;

use super::list::Approvals;
use crate::records::{approval_view::ApprovalView, viewer::Viewer};

#[derive(Debug, Clone)]
pub enum ApprovalOutcome {
    /// It still lacks an approver.
    Waiting,
    /// It is approved, and has not ended yet.
    Executing,
    Done,
    /// It was approved, and then refused or failed with no effect.
    Failed(Error),
    /// It was sent, and nothing proves whether it happened.
    Unknown,
    /// It was rejected, expired or was withdrawn.
    Closed(ApprovalStatus),
}

impl ApprovalOutcome {
    fn of(run: &Run, approval: &ApprovalView) -> Self {
        let outcome = run.state.calls().get(approval.id.call.0).and_then(|call| call.outcome());
        match (approval.status, outcome) {
            (ApprovalStatus::Pending, _) => Self::Waiting,
            (ApprovalStatus::Approved, Some(Ok(_))) => Self::Done,
            (ApprovalStatus::Approved, Some(Err(failure))) if failure.reason == Reason::OUTCOME_UNKNOWN => {
                Self::Unknown
            }
            (ApprovalStatus::Approved, Some(Err(failure))) => Self::Failed(
                run.payload(failure.error)
                    .unwrap_or_else(|| Error::new(failure.reason.clone(), "The message was erased.")),
            ),
            (ApprovalStatus::Approved, None) if run.state.status().has_ended() => {
                Self::Closed(ApprovalStatus::Withdrawn)
            }
            (ApprovalStatus::Approved, None) => Self::Executing,
            (status, _) => Self::Closed(status),
        }
    }
}

impl Approvals<'_> {
    /// If the call is executing, this waits for it, but no longer than `max_wait`.
    pub async fn outcome(
        self,
        caller: &Caller,
        id: &str,
        max_wait: Duration,
    ) -> Result<(ApprovalView, ApprovalOutcome), Error> {
        let look = async || {
            let (run, approval) = self.open(caller, id).await?;
            let outcome = ApprovalOutcome::of(&run, &approval);
            Ok::<_, Error>((approval.seen_by(Viewer::Caller(caller)), outcome, run.state.length()))
        };
        let settled = async {
            loop {
                let (approval, outcome, length) = look().await?;
                if !matches!(outcome, ApprovalOutcome::Executing) {
                    return Ok::<_, Error>((approval, outcome, length));
                }
                self.0.ledger.subscribe(&approval.run_id).wait_for_append(length).await?;
            }
        };
        let (approval, outcome, _) = match timeout(max_wait, settled).await {
            Ok(settled) => settled?,
            Err(_) => look().await?,
        };
        Ok((approval, outcome))
    }
}
