//! Decides a driver's next action from the run's state and the time.

use std::time::Duration;

use jiff::Timestamp;

use super::{
    APPROVAL_EXPIRED, Budget, CallId, CallKind, CallState, EventKind, Finish, Pins, RunState, Status,
    budget::exhausted, call::Phase,
};
use crate::{
    error::{Error, ErrorCode, Reason},
    names::VerifierName,
    tool::ToolSpec,
};

const MAX_CONCURRENT_READS: usize = 8;
const MAX_RESUMES_IN_A_ROW: u32 = 8;
const INPUT_EXPIRED: Reason = Reason::new(ErrorCode::Conflict, "input_expired");

const MODEL_REFUSED: Reason = Reason::new(ErrorCode::Forbidden, "model_refused");
const MODEL_LENGTH: Reason = Reason::new(ErrorCode::LimitExceeded, "model_length");
const ALWAYS_INTERRUPTED: Reason = Reason::new(ErrorCode::InternalError, "always_interrupted");

#[derive(Debug, Clone)]
pub enum Action {
    /// Do work that needs the host's tools or models.
    Work(Work),
    /// Record that this call has failed, because its approval has expired.
    Lapse(CallId, Error),
    /// End the run with this error.
    Fail(Error),
    /// Append this event, which ends the run.
    End(EventKind),
    /// Nothing: the run has ended, or waits for something from outside.
    Rest,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Work {
    /// Ask the model for its next turn.
    Think,
    /// Take these calls through the gate, all at once.
    Call(Vec<CallId>),
    /// Put this call's question to the person.
    Ask(CallId),
    /// Ask this write's tool whether it happened.
    Reconcile(CallId),
    /// Store the run's final output as its artifact.
    Produce,
    Verify(VerifierName),
}

impl RunState {
    pub fn next_action(&self, now: Timestamp) -> Action {
        if let Some((id, call)) = self.open_calls().find(|(_, call)| call.is_unsettled_write()) {
            return if call.phase == Phase::Orphaned {
                Action::Work(Work::Reconcile(id))
            } else {
                Action::Rest
            };
        }
        match (self.direct_call().and_then(CallState::outcome), &self.fatal) {
            _ if self.ending.is_some() => Action::Rest,
            (Some(Ok(_)), _) => Action::End(EventKind::RunCompleted),
            (Some(Err(failure)), _) if failure.reason == Reason::CANCELLED => {
                Action::End(EventKind::RunCancelled)
            }
            (Some(Err(failure)), _) => Action::End(EventKind::RunFailed(failure.clone())),
            _ if self.is_cancelling => Action::End(EventKind::RunCancelled),
            (_, Some(failure)) => Action::End(EventKind::RunFailed(failure.clone())),
            (None, None) => self.go_on(now).unwrap_or_else(Action::Fail),
        }
    }

    fn go_on(&self, now: Timestamp) -> Result<Action, Error> {
        if self.question().is_some_and(|(_, _, expires_at)| now >= expires_at) {
            return Err(Error::new(
                INPUT_EXPIRED,
                "The answer or result that the agent waited for did not come in time. Start a new run.",
            ));
        }
        if let Some((call, _)) = self.holds().find(|(_, hold)| now >= hold.expires_at) {
            let message = "The call was not approved in time, and nothing was changed.";
            return Ok(Action::Lapse(call, Error::new(APPROVAL_EXPIRED, message)));
        }
        if self.status() != Status::Running {
            return Ok(Action::Rest);
        }
        if self.resumes_in_a_row > MAX_RESUMES_IN_A_ROW {
            let message = "The run was interrupted again and again at the same step. Tell the operator.";
            return Err(Error::new(ALWAYS_INTERRUPTED, message));
        }
        let Some(Pins { budget, verifiers, .. }) = self.pins() else {
            return Ok(self.due_calls().unwrap_or(match (&self.reversal, self.artifact) {
                (None, _) => Action::Rest,
                (Some(_), None) => Action::Work(Work::Produce),
                (Some(_), Some(_)) => Action::End(EventKind::RunCompleted),
            }));
        };
        budget.check_spending(&self.used)?;
        self.check_finish()?;
        let verifier = verifiers.get(self.verifications);
        if self.artifact.is_some() && verifier.is_none() {
            return Ok(Action::End(EventKind::RunCompleted));
        }
        if self.time_left(now).is_some_and(|left| left.is_zero()) {
            return Err(exhausted("max_active_ms", budget.max_active_ms));
        }
        Ok(match (self.artifact.and(verifier), self.due_calls()) {
            (Some(verifier), _) => Action::Work(Work::Verify(verifier.clone())),
            (_, Some(action)) => action,
            _ if self.turns.last().is_some_and(|turn| turn.calls.is_empty()) => Action::Work(Work::Produce),
            _ => budget.check_next_turn(&self.used).map(|()| Action::Work(Work::Think))?,
        })
    }

    /// Calls run in the model's order, except that consecutive reads run concurrently.
    fn due_calls(&self) -> Option<Action> {
        let (first, call) = self.free_calls().next()?;
        let reads = self
            .free_calls()
            .take_while(|(_, call)| call.kind == CallKind::Read && call.phase == Phase::Requested);
        Some(match call.kind {
            _ if call.phase != Phase::Requested => Action::Rest,
            CallKind::Question | CallKind::Client => Action::Work(Work::Ask(first)),
            CallKind::Write | CallKind::Preview => Action::Work(Work::Call(vec![first])),
            CallKind::Read => {
                Action::Work(Work::Call(reads.take(MAX_CONCURRENT_READS).map(|(id, _)| id).collect()))
            }
        })
    }

    fn check_finish(&self) -> Result<(), Error> {
        match self.turns.last().map(|turn| turn.finish) {
            // A reply is stopped only in a run that is being cancelled, and that has ended before this.
            None | Some(Finish::Whole | Finish::Stopped) => Ok(()),
            Some(Finish::Refusal) => {
                Err(Error::new(MODEL_REFUSED, "The model declined to answer. Ask differently."))
            }
            Some(Finish::Broken) => Err(Error::internal("the model's reply broke off")),
            Some(Finish::Length) => {
                Err(Error::new(MODEL_LENGTH, "The model's reply was cut at its length limit. Ask for less."))
            }
        }
    }

    /// If the clock moves backwards, the active time does not decrease.
    pub(super) fn active_ms(&self, now: Timestamp) -> u64 {
        let passed = u64::try_from(now.as_millisecond() - self.last_at.as_millisecond()).unwrap_or(0);
        self.used.active_ms.saturating_add(if self.has_driver() { passed } else { 0 })
    }

    /// What remains of an agent's active time.
    pub fn time_left(&self, now: Timestamp) -> Option<Duration> {
        let pins = self.pins().filter(|_| self.status() == Status::Running)?;
        Some(Duration::from_millis(pins.budget.max_active_ms.saturating_sub(self.active_ms(now))))
    }

    /// Refuses one more execution of a tool, if the run or the tool has none left.
    pub fn check_call_budget(&self, tool: &ToolSpec) -> Result<(), Error> {
        let budget: Option<&Budget> = self.pins().map(|pins| &pins.budget);
        // Calls that wait for approval count, so that nobody approves what the budget then refuses.
        let held = || {
            self.open_calls()
                .filter(|(_, call)| call.phase == Phase::Held)
                .filter_map(|(_, call)| call.tool.as_ref())
        };
        let of_tool = self.executions.get(&tool.id).copied().unwrap_or(0)
            + held().filter(|held| held.id == tool.id).count() as u32;
        let limits = [
            (
                "max_tool_calls",
                budget.map(|budget| budget.max_tool_calls),
                self.used.tool_calls + held().count() as u32,
            ),
            ("max_calls_per_tool", budget.and_then(|budget| budget.max_calls_per_tool), of_tool),
            ("max_calls_per_run", tool.security.max_calls_per_run, of_tool),
        ];
        limits.into_iter().try_for_each(|(name, limit, used)| match limit {
            Some(limit) if used >= limit => Err(exhausted(name, limit)),
            _ => Ok(()),
        })
    }
}
