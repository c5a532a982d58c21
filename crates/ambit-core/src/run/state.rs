//! The state that results from a run's events.

use std::{collections::HashMap, fmt, ops::Range, str::FromStr};

use jiff::Timestamp;
use serde::{Deserialize, Serialize, de::IntoDeserializer};

use super::{
    CallId, CallState, Failure, Finish, Hold, PayloadDigest, Pins, Reversal, RunKind, Used, call::Phase,
};
use crate::{
    caller::Issuer,
    names::{RequestId, RunId, TenantId},
    seen::Seen,
    tool::ToolId,
};

/// Where a run stands.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Status {
    /// It has work to do. If its process has ended, another takes it up.
    Running,
    /// It has asked a person a question.
    WaitingForInput,
    /// It has a call that people must approve.
    WaitingForApproval,
    /// It sent a write, and nothing proves whether that happened.
    NeedsReconciliation,
    /// It has its output.
    Completed,
    /// It has an error.
    Failed,
    /// Someone stopped it.
    Cancelled,
}

impl Status {
    /// Whether the run is over for good.
    pub fn has_ended(self) -> bool {
        matches!(self, Self::Completed | Self::Failed | Self::Cancelled)
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[doc(hidden)]
impl FromStr for Status {
    type Err = serde::de::value::Error;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        Self::deserialize(name.into_deserializer())
    }
}

/// What the first event fixed for the whole run.
#[derive(Debug, Clone, PartialEq)]
pub struct Acceptance {
    pub at: Timestamp,
    pub kind: RunKind,
    pub request_id: RequestId,
    pub tenant: Option<TenantId>,
    pub issuer: Issuer,
    pub caller: PayloadDigest,
    pub configured_at: Option<Timestamp>,
}

/// One reply of the model.
#[derive(Debug, Clone, PartialEq)]
pub struct Turn {
    pub text: PayloadDigest,
    pub opaque: Option<PayloadDigest>,
    pub finish: Finish,
    pub calls: Range<usize>,
    pub seen: Seen,
}

#[derive(Debug, Clone, PartialEq)]
pub(super) struct Ending {
    pub(super) at: Timestamp,
    pub(super) status: Status,
    pub(super) failure: Option<Failure>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct RunState {
    pub(super) acceptance: Acceptance,
    pub(super) length: u64,
    pub(super) last_at: Timestamp,
    pub(super) pins: Option<Box<Pins>>,
    pub(super) reversal: Option<Box<Reversal>>,
    pub(super) undos: Vec<RunId>,
    pub(super) turns: Vec<Turn>,
    pub(super) calls: Vec<CallState>,
    pub(super) used: Used,
    pub(super) executions: HashMap<ToolId, u32>,
    pub(super) artifact: Option<PayloadDigest>,
    pub(super) verifications: usize,
    pub(super) seen: Seen,
    /// A failure that the model is not asked to correct.
    pub(super) fatal: Option<Failure>,
    pub(super) resumes_in_a_row: u32,
    pub(super) is_suspended: bool,
    pub(super) is_cancelling: bool,
    pub(super) ending: Option<Ending>,
    pub(super) is_erased: bool,
}

impl RunState {
    pub fn acceptance(&self) -> &Acceptance {
        &self.acceptance
    }

    pub fn status(&self) -> Status {
        let has_work = self.is_cancelling || self.fatal.is_some() || self.free_calls().next().is_some();
        match &self.ending {
            Some(ending) => ending.status,
            None if self.failure().is_some() => Status::NeedsReconciliation,
            None if !has_work && self.holds().next().is_some() => Status::WaitingForApproval,
            None if !has_work && self.question().is_some() => Status::WaitingForInput,
            None => Status::Running,
        }
    }

    /// The number of events so far, which is the sequence number of the next.
    pub fn length(&self) -> u64 {
        self.length
    }

    /// `None` for a direct call.
    pub fn pins(&self) -> Option<&Pins> {
        self.pins.as_deref()
    }

    /// `None` unless it is an undo.
    pub fn reversal(&self) -> Option<&Reversal> {
        self.reversal.as_deref()
    }

    /// The runs that were started to undo it, oldest first.
    pub fn undos(&self) -> &[RunId] {
        &self.undos
    }

    pub fn turns(&self) -> &[Turn] {
        &self.turns
    }

    pub fn calls(&self) -> &[CallState] {
        &self.calls
    }

    /// The turn in which the model proposed this call.
    pub fn turn_of(&self, CallId(call): CallId) -> Option<&Turn> {
        self.turns.iter().rfind(|turn| turn.calls.contains(&call))
    }

    /// All that its events say it has read.
    pub fn seen(&self) -> &Seen {
        &self.seen
    }

    pub fn next_call(&self) -> CallId {
        CallId(self.calls.len())
    }

    /// The calls of the last turn. All earlier ones are settled.
    pub fn open_calls(&self) -> impl Iterator<Item = (CallId, &CallState)> {
        let first = self.turns.last().map_or(0, |turn| turn.calls.start);
        (first..).map(CallId).zip(self.calls.get(first..).unwrap_or_default())
    }

    /// The calls that can proceed, in order. A question blocks the calls after it. A pending approval does so only
    /// in an undo, because the calls of a model's turn are independent.
    pub(super) fn free_calls(&self) -> impl Iterator<Item = (CallId, &CallState)> {
        let is_undo = self.reversal.is_some();
        let unsettled = self
            .open_calls()
            .filter(move |(_, call)| call.outcome().is_none() && (is_undo || call.phase != Phase::Held));
        unsettled.take_while(|(_, call)| call.expires_at().is_none())
    }

    /// The calls that wait for their approval.
    pub fn holds(&self) -> impl Iterator<Item = (CallId, &Hold)> {
        let held = self.open_calls().filter(|(_, call)| call.phase == Phase::Held && self.ending.is_none());
        held.filter_map(|(id, call)| Some((id, call.hold.as_deref()?)))
    }

    pub fn used(&self) -> Used {
        self.used
    }

    pub fn last_at(&self) -> Timestamp {
        self.last_at
    }

    pub fn ended_at(&self) -> Option<Timestamp> {
        self.ending.as_ref().map(|ending| ending.at)
    }

    pub fn is_cancelling(&self) -> bool {
        self.is_cancelling
    }

    pub fn is_erased(&self) -> bool {
        self.is_erased
    }

    /// Whether the run has a driver on record. That process may have died since.
    pub fn has_driver(&self) -> bool {
        self.status() == Status::Running && !self.is_suspended
    }

    /// When the run next has work to do without outside input.
    pub fn due_at(&self) -> Option<Timestamp> {
        match self.status() {
            Status::Running => Some(Timestamp::UNIX_EPOCH),
            Status::WaitingForInput | Status::WaitingForApproval => {
                self.open_calls().filter_map(|(_, call)| call.expires_at()).min()
            }
            _ => None,
        }
    }

    /// The call that waits for an answer, and until when.
    pub fn question(&self) -> Option<(CallId, &CallState, Timestamp)> {
        self.open_calls().find_map(|(id, call)| match call.phase {
            Phase::Asked { expires_at } if self.ending.is_none() => Some((id, call, expires_at)),
            _ => None,
        })
    }

    /// The call of a run that has no model.
    pub fn direct_call(&self) -> Option<&CallState> {
        self.calls.first().filter(|_| self.acceptance.kind == RunKind::Direct)
    }

    /// The final output, even if a verifier has refused it.
    pub fn artifact(&self) -> Option<PayloadDigest> {
        self.artifact.or_else(|| self.direct_call()?.outcome()?.ok())
    }

    /// Why it failed, or why it is paused.
    pub fn failure(&self) -> Option<&Failure> {
        let unresolved = self.open_calls().find_map(|(_, call)| match &call.phase {
            Phase::Unresolved(failure) => Some(failure),
            _ => None,
        });
        self.ending.as_ref().map_or(unresolved, |ending| ending.failure.as_ref())
    }
}
