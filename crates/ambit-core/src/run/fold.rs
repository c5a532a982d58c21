//! Applies each event to a run's state.

use super::{
    Acceptance, ApprovalStatus, CallId, CallKind, CallState, Event, EventKind, Failure, Hold, OnDenied,
    RunState, Status, Turn, call::Phase, state::Ending,
};
use crate::{audience::Audience, error::Reason};

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("event {seq} ({kind}) cannot follow the events before it")]
pub struct IllegalEvent {
    seq: u64,
    kind: &'static str,
}

impl From<&Event> for IllegalEvent {
    fn from(event: &Event) -> Self {
        Self { seq: event.seq, kind: event.kind.name() }
    }
}

impl RunState {
    pub fn accept(event: &Event) -> Result<Self, IllegalEvent> {
        let (0, EventKind::RunAccepted { kind, request_id, tenant, issuer, caller, configured_at, .. }) =
            (event.seq, event.kind.clone())
        else {
            return Err(event.into());
        };
        Ok(Self {
            acceptance: Acceptance { at: event.at, kind, request_id, tenant, issuer, caller, configured_at },
            length: 1,
            last_at: event.at,
            pins: None,
            reversal: None,
            undos: Vec::new(),
            turns: Vec::new(),
            calls: Vec::new(),
            used: Default::default(),
            executions: Default::default(),
            artifact: None,
            verifications: 0,
            seen: Default::default(),
            fatal: None,
            resumes_in_a_row: 0,
            is_suspended: false,
            is_cancelling: false,
            ending: None,
            is_erased: false,
        })
    }

    /// Folds in the next event. An illegal one changes nothing.
    pub fn apply(&mut self, event: &Event) -> Result<(), IllegalEvent> {
        if event.seq != self.length || !self.admits(&event.kind) {
            return Err(event.into());
        }
        // The time before these two events is not active time, because the driver may have been dead.
        if !matches!(event.kind, EventKind::RunResumed { .. } | EventKind::CancellationRequested { .. }) {
            self.used.active_ms = self.active_ms(event.at);
        }
        if !matches!(
            event.kind,
            EventKind::RunResumed { .. }
                | EventKind::WriteReconciled { .. }
                | EventKind::ToolCallAllowed { .. }
                | EventKind::WritePrepared { .. }
        ) {
            self.resumes_in_a_row = 0;
        }
        (self.length, self.last_at) = (self.length + 1, event.at);
        self.change(event.kind.clone());
        Ok(())
    }

    fn change(&mut self, event: EventKind) {
        match event {
            EventKind::RunAccepted { .. } | EventKind::FeedbackGiven { .. } => {}
            EventKind::AgentPinned(pins) => self.pins = Some(pins),
            EventKind::UndoPlanned(reversal) => self.reversal = Some(reversal),
            EventKind::UndoStarted { run } => self.undos.push(run),
            EventKind::ModelReplied { text, opaque, calls, finish, tokens, cost, seen, .. } => {
                let first = self.calls.len();
                self.seen.add(&seen);
                self.turns.push(Turn {
                    text,
                    opaque,
                    finish,
                    calls: first..first + usize::from(calls),
                    seen,
                });
                self.used.add_turn(tokens, cost);
            }
            EventKind::ToolCallRequested { tool, kind, request, undo: reverses_with, .. } => {
                self.calls.push(CallState {
                    tool,
                    kind,
                    request,
                    reverses_with,
                    hold: None,
                    sent_at: None,
                    left_receipt: None,
                    audience: None,
                    prepared: None,
                    undo: None,
                    phase: Phase::Requested,
                });
            }
            EventKind::ApprovalRequested { call, requirements, expires_at, preview, basis, audience } => {
                self.restrict(call, audience);
                let (requested_at, status, deciders, met) =
                    (self.last_at, ApprovalStatus::Pending, Vec::new(), Vec::new());
                let hold =
                    Hold { requested_at, expires_at, requirements, preview, basis, deciders, met, status };
                self.with_call(call, |call| (call.hold, call.phase) = (Some(hold.into()), Phase::Held));
            }
            EventKind::ApprovalRecorded { call, approved, rules, by } => self.with_call(call, |call| {
                let Some(hold) = &mut call.hold else { return };
                hold.decide(rules, approved, by);
                if hold.status == ApprovalStatus::Approved {
                    call.phase = Phase::Requested;
                }
            }),
            // A `ToolCallCompleted` follows at once.
            EventKind::WriteReconciled { call, happened: true, .. } => self.advance(call, Phase::Allowed),
            EventKind::WriteReconciled { call, .. } => self.take_back(call),
            EventKind::ToolCallAllowed { call, audience, receipt, reads, .. } => {
                self.seen.add(&reads);
                self.restrict(call, audience);
                self.with_call(call, |call| call.left_receipt = receipt);
                self.count_execution(call, 1);
                let now = self.last_at;
                self.with_call(call, |call| (call.sent_at, call.phase) = (Some(now), Phase::Allowed));
            }
            EventKind::WritePrepared { call, prepared } => {
                self.with_call(call, |call| call.prepared = Some(prepared))
            }
            EventKind::ToolCallDenied { call, reason, error, .. } => {
                let is_fatal = self.pins().is_some_and(|pins| pins.on_denied == OnDenied::Fail);
                self.fail(call, Failure { reason, error }, is_fatal);
            }
            EventKind::ToolCallFailed { call, reason, error } => {
                // These reasons end the run only when the gate gives them. A tool may use the same reasons for its
                // own limits.
                let is_fatal = [Reason::BUDGET_EXHAUSTED, Reason::REGISTRATION_CHANGED].contains(&reason)
                    && self.calls.get(call.0).is_some_and(|call| call.phase == Phase::Requested);
                self.fail(call, Failure { reason, error }, is_fatal);
            }
            EventKind::ToolCallCompleted { call, result, undo } => {
                self.with_call(call, |call| (call.undo, call.phase) = (undo, Phase::Completed(result)));
            }
            EventKind::ToolCallPreviewed { call, preview, audience, reads } => {
                self.seen.add(&reads);
                self.restrict(call, audience);
                self.advance(call, Phase::Completed(preview));
            }
            EventKind::InputProvided { call, result, .. } => self.advance(call, Phase::Completed(result)),
            EventKind::ToolCallUnresolved { call, error } => {
                self.advance(call, Phase::Unresolved(Failure { reason: Reason::OUTCOME_UNKNOWN, error }));
            }
            EventKind::InputRequested { call, expires_at } => self.advance(call, Phase::Asked { expires_at }),
            EventKind::ArtifactProduced { content } => self.artifact = Some(content),
            EventKind::VerificationRecorded { objection, .. } => {
                self.verifications += 1;
                self.fatal = self.fatal.take().or(objection);
            }
            EventKind::RunSuspended => self.is_suspended = true,
            EventKind::RunResumed { .. } => self.resume(),
            EventKind::CancellationRequested { .. } => self.is_cancelling = true,
            EventKind::RunCompleted => self.end(Status::Completed, None),
            EventKind::RunFailed(failure) => self.end(Status::Failed, Some(failure)),
            EventKind::RunCancelled => self.end(Status::Cancelled, None),
            EventKind::PayloadsErased => self.is_erased = true,
        }
    }

    fn with_call(&mut self, CallId(call): CallId, change: impl FnOnce(&mut CallState)) {
        self.calls.get_mut(call).map(change).unwrap_or_default();
    }

    /// Audiences are intersected, because a call can be planned twice and its first preview stays in the run.
    fn restrict(&mut self, call: CallId, audience: Option<Audience>) {
        let Some(audience) = audience else { return };
        self.with_call(call, |call| {
            call.audience = Some(Audience::of_all(call.audience.iter().chain([&audience])))
        });
    }

    fn advance(&mut self, call: CallId, phase: Phase) {
        self.with_call(call, |call| call.phase = phase);
    }

    /// An undo stops at its first failure, because each step may depend on the one before.
    fn fail(&mut self, call: CallId, failure: Failure, is_fatal: bool) {
        self.fatal =
            self.fatal.take().or_else(|| (is_fatal || self.reversal.is_some()).then(|| failure.clone()));
        self.with_call(call, |call| {
            call.hold.iter_mut().for_each(|hold| hold.close(ApprovalStatus::Expired));
            call.phase = Phase::Failed(failure);
        });
    }

    /// The call had no effect, and is due again.
    fn take_back(&mut self, call: CallId) {
        self.count_execution(call, -1);
        self.advance(call, Phase::Requested);
    }

    fn count_execution(&mut self, CallId(call): CallId, change: i32) {
        self.used.tool_calls = self.used.tool_calls.saturating_add_signed(change);
        if let Some(tool) = self.calls.get(call).and_then(|call| call.tool.as_ref()) {
            let executions = self.executions.entry(tool.id.clone()).or_default();
            *executions = executions.saturating_add_signed(change);
        }
    }

    /// An interrupted read is retried. An interrupted write is not: its tool must first find out whether it
    /// happened.
    fn resume(&mut self) {
        let executing = self.open_calls().filter(|(_, call)| call.phase == Phase::Allowed);
        for (call, kind) in executing.map(|(id, call)| (id, call.kind)).collect::<Vec<_>>() {
            if kind == CallKind::Write {
                self.advance(call, Phase::Orphaned);
            } else {
                self.take_back(call);
            }
        }
        (self.is_suspended, self.resumes_in_a_row) = (false, self.resumes_in_a_row + 1);
    }

    fn end(&mut self, status: Status, failure: Option<Failure>) {
        self.calls
            .iter_mut()
            .filter_map(|call| call.hold.as_mut())
            .for_each(|hold| hold.close(ApprovalStatus::Withdrawn));
        self.ending = Some(Ending { at: self.last_at, status, failure });
    }
}
