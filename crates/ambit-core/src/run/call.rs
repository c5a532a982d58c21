//! One call within a run.

use jiff::Timestamp;

use super::{CallKind, Failure, Hold, PayloadDigest, ToolRef};
use crate::Audience;

#[derive(Debug, Clone, PartialEq)]
pub struct Call {
    /// `None` if no tool has the name that was asked for.
    pub tool: Option<ToolRef>,
    pub kind: CallKind,
    pub request: PayloadDigest,
    /// What the write that it reverses left for that.
    pub reverses_with: Option<PayloadDigest>,
    pub hold: Option<Box<Hold>>,
    /// When it was last allowed to execute.
    pub sent_at: Option<Timestamp>,
    /// Whether that attempt left a receipt, if this was recorded.
    pub left_receipt: Option<bool>,
    /// Who may see the fields that it touches, if this was recorded.
    pub audience: Option<Audience>,
    /// Its last attempt that came as far as a commit.
    pub prepared: Option<PayloadDigest>,
    /// What it has left for its own reversal.
    pub undo: Option<PayloadDigest>,
    pub(super) phase: Phase,
}

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Phase {
    /// It is due to pass the gate, perhaps once more.
    Requested,
    /// It waits for its approval.
    Held,
    /// Its driver is executing it.
    Allowed,
    /// A write whose driver ended while it was executing.
    Orphaned,
    Asked {
        expires_at: Timestamp,
    },
    Completed(PayloadDigest),
    Failed(Failure),
    Unresolved(Failure),
}

impl Call {
    /// Its result or failure, once it has one.
    pub fn outcome(&self) -> Option<Result<PayloadDigest, &Failure>> {
        match &self.phase {
            Phase::Requested | Phase::Held | Phase::Allowed | Phase::Orphaned | Phase::Asked { .. } => None,
            Phase::Completed(result) => Some(Ok(*result)),
            Phase::Failed(failure) | Phase::Unresolved(failure) => Some(Err(failure)),
        }
    }

    /// When its wait for a person ends by itself.
    pub(super) fn expires_at(&self) -> Option<Timestamp> {
        match (&self.phase, &self.hold) {
            (Phase::Asked { expires_at }, _) => Some(*expires_at),
            (Phase::Held, Some(hold)) => Some(hold.expires_at),
            _ => None,
        }
    }

    /// While this holds, the run must not end: that would hide a write that may have happened.
    pub fn is_unsettled_write(&self) -> bool {
        self.kind == CallKind::Write
            && matches!(self.phase, Phase::Allowed | Phase::Orphaned | Phase::Unresolved(_))
    }
}
