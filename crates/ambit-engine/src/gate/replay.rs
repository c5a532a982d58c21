//! `ambit replay`: judges a run's recorded calls again, under another snapshot. It executes and records nothing.

use std::collections::BTreeMap;

use ambit_core::{
    Caller, ErrorCode, Reason, Resource,
    policy::{Approver, Effect, Requirement},
    run::{CallId, CallKind, EventKind},
};
use ambit_store::Run;
use jiff::Timestamp;
use serde::Serialize;

use super::{
    authorize::{Denied, RecordedCall, authorize_again},
    explain::why_permitted,
};
use crate::{definitions::snapshot::Snapshot, records::payloads::caller_of};

/// With these reasons, the configuration refused a call before any tool ran. Other failures say nothing about it.
const REFUSALS: [&str; 10] = [
    "policy_denied",
    "scope_missing",
    "tenant_required",
    "key_revoked",
    "unknown_tool",
    "unknown_entity",
    "unknown_field",
    "entity_not_writable",
    "field_not_writable",
    "sql_refused",
];

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Ruling {
    pub effect: Effect,
    /// For each rule that holds the call, who may approve it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub approvers: Vec<Vec<Approver>>,
}

pub enum Replayed {
    Same,
    Changed(Box<ChangedCall>),
    /// The journal lacks its arguments or its decision, or its key cannot be checked here.
    Unknown,
}

pub struct ChangedCall {
    pub at: Timestamp,
    pub caller: Caller,
    pub tool: String,
    pub resources: Vec<Resource>,
    pub before: Ruling,
    pub now: Ruling,
    /// The reason for the present decision.
    pub why: String,
}

/// What the journal says of a call's decision.
enum Recorded {
    Ruled(Ruling),
    /// A dry run does not record whether its write would have waited.
    Permitted,
    Nothing,
}

/// One entry for each call of a tool.
pub fn replay(snapshot: &Snapshot, run: &Run) -> Vec<Replayed> {
    let mut first_events = BTreeMap::new();
    for event in &run.events {
        if let Some((CallId(call), recorded)) = recorded(&event.kind) {
            first_events.entry(call).or_insert((event.at, recorded));
        }
    }
    let is_of_a_tool = |call: &usize| {
        run.state
            .calls()
            .get(*call)
            .is_some_and(|call| !matches!(call.kind, CallKind::Question | CallKind::Client))
    };
    let calls = first_events.into_iter().filter(|(call, _)| is_of_a_tool(call));
    calls
        .map(|(call, (at, recorded))| {
            judge(snapshot, run, CallId(call), at, recorded).unwrap_or(Replayed::Unknown)
        })
        .collect()
}

fn recorded(event: &EventKind) -> Option<(CallId, Recorded)> {
    let refused = |reason: &Reason| match REFUSALS.contains(&reason.as_str()) {
        true => Recorded::Ruled(Ruling::DENIED),
        false => Recorded::Nothing,
    };
    Some(match event {
        EventKind::ToolCallAllowed { call, .. } => (*call, Recorded::Ruled(Ruling::of(&[]))),
        EventKind::ApprovalRequested { call, requirements, .. } => {
            (*call, Recorded::Ruled(Ruling::of(requirements)))
        }
        EventKind::ToolCallPreviewed { call, .. } => (*call, Recorded::Permitted),
        EventKind::ToolCallDenied { call, reason, .. } | EventKind::ToolCallFailed { call, reason, .. } => {
            (*call, refused(reason))
        }
        _ => return None,
    })
}

fn judge(snapshot: &Snapshot, run: &Run, id: CallId, at: Timestamp, recorded: Recorded) -> Option<Replayed> {
    let caller = caller_of(run).ok()?;
    let call = RecordedCall::of(run, id).ok().filter(RecordedCall::has_arguments)?;
    let tool = call.tool_name().to_owned();
    let (now, why, resources) = match authorize_again(snapshot, &caller, call, at) {
        // The journal does not say which rows it was about.
        Ok(it) if it.plan().action.is_unresolved() => return None,
        Ok(it) => (Ruling::of(it.requirements()), why_permitted(&it), it.plan().resources.clone()),
        Err(Denied::ByPolicy { denial, plan }) => {
            (Ruling::DENIED, denial.to_string(), plan.map(|plan| plan.resources).unwrap_or_default())
        }
        Err(Denied::Invalid(error)) if error.code() == ErrorCode::NotReady => return None,
        Err(Denied::Invalid(error)) => (Ruling::DENIED, error.to_string(), Vec::new()),
    };
    let before = match recorded {
        Recorded::Ruled(before) => before,
        Recorded::Permitted if now == Ruling::DENIED => Ruling::of(&[]),
        Recorded::Permitted => now.clone(),
        // It failed then, and would be refused now.
        Recorded::Nothing => (now == Ruling::DENIED).then_some(Ruling::DENIED)?,
    };
    Some(match before == now {
        true => Replayed::Same,
        false => Replayed::Changed(ChangedCall { at, caller, tool, resources, before, now, why }.into()),
    })
}

impl Ruling {
    const DENIED: Self = Self { effect: Effect::Deny, approvers: Vec::new() };

    /// Of a call that is permitted. The names and the order of rules do not count.
    fn of(requirements: &[Requirement]) -> Self {
        let mut approvers =
            Vec::from_iter(requirements.iter().map(|requirement| requirement.approvers.clone()));
        approvers.iter_mut().for_each(|list| list.sort());
        approvers.sort();
        Self { effect: if approvers.is_empty() { Effect::Allow } else { Effect::Approve }, approvers }
    }
}
