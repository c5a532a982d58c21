//! One call within a run.

use jiff::Timestamp;

use super::{CallKind, Failure, Hold, PayloadDigest, ToolRef};
use crate::audience::Audience;

#[derive(Debug, Clone, PartialEq)]
pub struct CallState {
    /// `None` if no tool has the name that was asked for.
    pub tool: Option<ToolRef>,
    pub kind: CallKind,
    pub request: PayloadDigest,
    /// In an undo, the undo data that the original write left.
    pub reverses_with: Option<PayloadDigest>,
    pub hold: Option<Box<Hold>>,
    /// When it was last allowed to execute.
    pub sent_at: Option<Timestamp>,
    /// Whether that attempt wrote a receipt to its target. `None` if the event does not say.
    pub left_receipt: Option<bool>,
    /// Who may see the fields that it touches, if this was recorded.
    pub audience: Option<Audience>,
    /// From the last attempt that reached its commit: how to check whether it committed, and its output.
    pub prepared: Option<PayloadDigest>,
    /// The data needed to undo this call.
    pub undo: Option<PayloadDigest>,
    pub(super) phase: Phase,
}

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Phase {
    /// The call must pass the gate, for the first time or again.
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

impl CallState {
    /// Its result or failure, once it has one.
    pub fn outcome(&self) -> Option<Result<PayloadDigest, &Failure>> {
        match &self.phase {
            Phase::Requested | Phase::Held | Phase::Allowed | Phase::Orphaned | Phase::Asked { .. } => None,
            Phase::Completed(result) => Some(Ok(*result)),
            Phase::Failed(failure) | Phase::Unresolved(failure) => Some(Err(failure)),
        }
    }

    /// When the call's approval or question expires.
    pub(super) fn expires_at(&self) -> Option<Timestamp> {
        match (&self.phase, &self.hold) {
            (Phase::Asked { expires_at }, _) => Some(*expires_at),
            (Phase::Held, Some(hold)) => Some(hold.expires_at),
            _ => None,
        }
    }

    /// Whether this is a write whose outcome is not known yet. The run must not end until it is, or the write would
    /// be hidden.
    pub fn is_unsettled_write(&self) -> bool {
        self.kind == CallKind::Write
            && matches!(self.phase, Phase::Allowed | Phase::Orphaned | Phase::Unresolved(_))
    }
}
