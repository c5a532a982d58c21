//! What became of a call that waited for approval.

use ambit_core::{
    Error, Reason,
    run::{ApprovalStatus, CallState},
};
use ambit_store::Run;
use serde::Serialize;

#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "snake_case", tag = "outcome")]
pub enum ApprovalOutcome {
    /// It still lacks an approver.
    Waiting,
    /// It is approved, and has not ended yet.
    Executing,
    Done,
    /// It was approved, and what it was to change had changed since.
    Stale,
    /// It was approved, and then refused or failed with no effect.
    Failed {
        error: Error,
    },
    /// It was sent, and nothing proves whether it happened.
    Unknown,
    Rejected,
    Expired,
    /// Its run ended first.
    Withdrawn,
}

impl ApprovalOutcome {
    pub(super) fn of(run: &Run, call: &CallState, status: ApprovalStatus) -> Self {
        match (status, call.outcome()) {
            (ApprovalStatus::Pending, _) => Self::Waiting,
            (ApprovalStatus::Rejected, _) => Self::Rejected,
            (ApprovalStatus::Expired, _) => Self::Expired,
            (ApprovalStatus::Approved, Some(Ok(_))) => Self::Done,
            (ApprovalStatus::Approved, Some(Err(failure))) => match &failure.reason {
                reason if *reason == Reason::OUTCOME_UNKNOWN => Self::Unknown,
                reason if *reason == Reason::STALE_PREVIEW => Self::Stale,
                reason => Self::Failed {
                    error: run
                        .payload(failure.error)
                        .unwrap_or_else(|| Error::new(reason.clone(), "The message was erased.")),
                },
            },
            (ApprovalStatus::Approved, None) if !run.state.status().has_ended() => Self::Executing,
            _ => Self::Withdrawn,
        }
    }

    /// Whether nothing was changed although nobody said no, so that asking again makes sense.
    pub fn can_be_repeated(&self) -> bool {
        matches!(self, Self::Stale | Self::Failed { .. } | Self::Expired)
    }
}
