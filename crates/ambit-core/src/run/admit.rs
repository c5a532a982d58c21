//! Which event may follow which.

use super::{ApprovalStatus, CallId, CallKind, CallState, EventKind, RunKind, RunState, call::Phase};

impl RunState {
    /// Whether `event` may come next. A cancellation request forbids nothing, because a driver must still record
    /// what it did before it saw the request.
    pub(super) fn admits(&self, event: &EventKind) -> bool {
        if self.ending.is_some() {
            return matches!(
                event,
                EventKind::PayloadsErased | EventKind::UndoStarted { .. } | EventKind::FeedbackGiven { .. }
            ) && !self.is_erased;
        }
        let kind = self.acceptance.kind;
        let announced = match (kind, &self.pins, &self.reversal) {
            (RunKind::Direct, ..) => 1,
            (RunKind::Agent, None, _) => return matches!(event, EventKind::AgentPinned(_)),
            (RunKind::Agent, Some(_), _) => self.turns.last().map_or(0, |turn| turn.calls.end),
            (RunKind::Undo, _, None) => return matches!(event, EventKind::UndoPlanned(_)),
            (RunKind::Undo, _, Some(reversal)) => reversal.reverses.len(),
        };
        if self.calls.len() < announced {
            return matches!(event, EventKind::ToolCallRequested { call, .. } if *call == self.next_call());
        }
        let verifiers = self.pins().map_or(&[][..], |pins| &pins.verifiers);
        let is_quiet = !self.open_calls().any(|(_, call)| call.is_unsettled_write());
        let is_settled = is_quiet && self.open_calls().all(|(_, call)| call.outcome().is_some());
        let has_answered = self.turns.last().is_some_and(|turn| turn.calls.is_empty());
        match event {
            EventKind::ModelReplied { .. } => kind == RunKind::Agent && is_settled && !has_answered,
            EventKind::ArtifactProduced { .. } => {
                is_settled && (has_answered || kind == RunKind::Undo) && self.artifact.is_none()
            }
            EventKind::VerificationRecorded { verifier, .. } => {
                self.artifact.is_some() && verifiers.get(self.verifications) == Some(verifier)
            }
            EventKind::RunSuspended => self.has_driver(),
            EventKind::RunResumed { .. } => self.due_at().is_some(),
            EventKind::CancellationRequested { .. } => self.due_at().is_some() && !self.is_cancelling,
            EventKind::RunCompleted => {
                self.artifact().is_some() && self.verifications == verifiers.len() && self.fatal.is_none()
            }
            // A direct call with a result has taken effect, so its run can no longer fail or be cancelled.
            EventKind::RunFailed { .. } | EventKind::RunCancelled => {
                is_quiet && !(kind == RunKind::Direct && self.artifact().is_some())
            }
            _ => event
                .call()
                .and_then(|CallId(call)| self.calls.get(call))
                .is_some_and(|call| call.admits(event) && (is_quiet || call.is_unsettled_write())),
        }
    }
}

impl CallState {
    fn admits(&self, event: &EventKind) -> bool {
        let approval = self.hold.as_ref().map(|hold| hold.status);
        let is_tool = matches!(self.kind, CallKind::Read | CallKind::Write);
        match (&self.phase, event) {
            (Phase::Requested, EventKind::ToolCallAllowed { .. }) => is_tool,
            (Phase::Requested, EventKind::ApprovalRequested { requirements, .. }) => {
                is_tool && approval.is_none() && !requirements.is_empty()
            }
            (Phase::Requested, EventKind::ToolCallPreviewed { .. }) => self.kind == CallKind::Preview,
            (Phase::Requested, EventKind::InputRequested { .. }) => {
                matches!(self.kind, CallKind::Question | CallKind::Client)
            }
            // A client runs the calls of a turn in any order.
            (Phase::Requested, EventKind::InputProvided { .. }) => self.kind == CallKind::Client,
            (Phase::Held, EventKind::ApprovalRecorded { .. }) => approval == Some(ApprovalStatus::Pending),
            (Phase::Allowed, EventKind::WritePrepared { .. })
            | (Phase::Allowed | Phase::Orphaned, EventKind::ToolCallUnresolved { .. }) => {
                self.kind == CallKind::Write
            }
            (Phase::Requested, EventKind::ToolCallDenied { .. })
            | (Phase::Requested | Phase::Held | Phase::Allowed, EventKind::ToolCallFailed { .. })
            | (Phase::Asked { .. }, EventKind::InputProvided { .. })
            | (Phase::Allowed, EventKind::ToolCallCompleted { .. })
            | (Phase::Orphaned | Phase::Unresolved(_), EventKind::WriteReconciled { .. }) => true,
            _ => false,
        }
    }
}
