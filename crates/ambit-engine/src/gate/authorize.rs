//! Decides whether a caller may make a call. It does no I/O, takes no lock and reads no clock.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, OnceLock},
};

use ambit_core::{
    AgentName, Audience, Caller, Digest, Error, Reason, Resource, RuleName, Seen,
    policy::{Decision, Denial, PolicyRequest, Requirement},
    run::{CallId, EventKind, ToolRef},
    spelling::hint,
    text::quoted,
    tool::ToolSpec,
};
use ambit_store::Run;
use jiff::Timestamp;
use serde_json::{Value, value::RawValue};

use crate::{
    definitions::{
        access::Access,
        agent::Agent,
        lazy_json::LazyJson,
        registry::{Registration, withheld},
        snapshot::Snapshot,
        tool::Plan,
    },
    records::{
        payloads::{RequestedCall, StoredResolution, unreadable_payload},
        seen::seen_before,
    },
};

/// A call that the rules permit, perhaps after approval. Only this module can make one, and only one can be executed.
///
/// If its action is unresolved, the rules have only let it go on to be resolved, and then judge it again.
pub struct Authorized {
    call: PlannedCall,
    rules: Vec<RuleName>,
    requirements: Vec<Requirement>,
}

pub enum Denied {
    /// `plan` is `None` if no rule offers the caller this tool. Its arguments are then not read, so that errors about
    /// them tell the caller nothing.
    ByPolicy { denial: Denial, plan: Option<Box<Plan>> },
    /// The caller's key was removed, the tool is unknown, or the arguments are wrong.
    Invalid(Error),
}

impl Denied {
    pub(super) fn into_error(self) -> Error {
        match self {
            Self::ByPolicy { denial, .. } => denial.to_error(),
            Self::Invalid(error) => error,
        }
    }
}

impl From<Error> for Denied {
    fn from(error: Error) -> Self {
        Self::Invalid(error)
    }
}

/// Checks the caller's key, finds the tool, validates the arguments, plans the call, and applies the rules to the plan.
pub fn authorize(
    snapshot: &Snapshot,
    caller: &Caller,
    tool: &str,
    arguments: Value,
    now: Timestamp,
) -> Result<Authorized, Denied> {
    authorize_by_name(snapshot, caller, tool, arguments, None, Seen::NOTHING, now)
}

pub(crate) fn authorize_by_name(
    snapshot: &Snapshot,
    caller: &Caller,
    tool: &str,
    arguments: Value,
    input: Option<PlanInput>,
    seen: &Seen,
    now: Timestamp,
) -> Result<Authorized, Denied> {
    let caller = snapshot.api_keys.confirm(caller)?;
    let tool = snapshot.registry.get(tool).ok_or_else(|| unknown_tool(snapshot, &caller, tool, None))?;
    let planner = Planner { snapshot, caller: &caller, tool, seen, now };
    planner.check_offered()?;
    planner.decide(planner.plan(arguments, input)?)
}

/// Like [`authorize`], for a call that a run has recorded. It reaches only the tool that its name meant at that time.
pub(crate) fn authorize_recorded(
    snapshot: &Snapshot,
    caller: &Caller,
    call: RecordedCall,
    now: Timestamp,
) -> Result<Authorized, Denied> {
    let caller = snapshot.api_keys.confirm(caller)?;
    let planner =
        Planner { snapshot, caller: &caller, tool: call.resolve(snapshot, &caller)?, seen: &call.seen, now };
    planner.check_offered()?;
    planner.decide(planner.plan(call.request.into_arguments()?, call.input)?)
}

/// Like [`authorize`], for a recorded call and whichever tool has its name now. The result is only to be looked at.
pub(super) fn authorize_again(
    snapshot: &Snapshot,
    caller: &Caller,
    call: RecordedCall,
    now: Timestamp,
) -> Result<Authorized, Denied> {
    let tool = call.tool_name().to_owned();
    authorize_by_name(snapshot, caller, &tool, call.request.into_arguments()?, call.input, &call.seen, now)
}

/// Plans a recorded call only in order to ask its tool about it, such as what became of it. No rule applies to that.
pub(super) fn plan_recorded(
    snapshot: &Snapshot,
    caller: &Caller,
    call: RecordedCall,
    now: Timestamp,
) -> Result<PlannedCall, Error> {
    let planner = Planner { snapshot, caller, tool: call.resolve(snapshot, caller)?, seen: &call.seen, now };
    planner.plan(call.request.into_arguments()?, call.input)
}

impl Authorized {
    pub fn plan(&self) -> &Plan {
        &self.call.plan
    }

    /// The rules that permit the call.
    pub fn rules(&self) -> &[RuleName] {
        &self.rules
    }

    /// Empty if the call needs no approval.
    pub fn requirements(&self) -> &[Requirement] {
        &self.requirements
    }

    pub(super) fn call(&self) -> &PlannedCall {
        &self.call
    }
}

pub(super) struct PlannedCall {
    /// With only the roles that their key still gives.
    pub(super) caller: Caller,
    pub(super) tool: Arc<Registration>,
    pub(super) plan: Plan,
    pub(super) is_undo: bool,
    /// See [`PlanInput::Resolution`].
    pub(super) resolution: Option<LazyJson>,
    arguments_json: OnceLock<LazyJson>,
}

/// What a plan needs besides the call's arguments.
pub(crate) enum PlanInput {
    /// What the write that this call reverses left for its undo.
    Undo(Value),
    /// What [`Action::resolve`](crate::Action::resolve) found.
    Resolution(LazyJson),
}

impl PlannedCall {
    /// The plan's arguments, as the journal stores them.
    pub(super) fn arguments_json(&self) -> &RawValue {
        self.arguments_json.get_or_init(|| LazyJson::of(&self.plan.arguments)).json()
    }

    pub(super) fn reads(&self) -> Seen {
        Seen::union([&self.tool.spec.seen(), &self.plan.action.reads()])
    }

    /// Who may see the fields and rows that the call touches. `None` if its tool restricts neither.
    pub(super) fn audience(&self) -> Option<Audience> {
        if self.tool.audience.is_everyone() && self.tool.restricted_rows.is_empty() {
            return None;
        }
        let all_that_caller_sees = || self.tool.audience.open_to(self.caller.roles());
        let of_fields = self.plan.action.audience().unwrap_or_else(all_that_caller_sees);
        Some(Audience::of_all([&of_fields, &self.tool.row_audience(&self.plan.resources)]))
    }
}

/// A call as its run's journal has it.
pub(crate) struct RecordedCall {
    request: RequestedCall,
    /// `None` if no tool had the requested name.
    tool: Option<ToolRef>,
    agent: Option<AgentName>,
    seen: Seen,
    pub(super) input: Option<PlanInput>,
}

impl RecordedCall {
    pub(crate) fn of(run: &Run, id: CallId) -> Result<Self, Error> {
        let call = run.state.calls().get(id.0).ok_or_else(unreadable_payload)?;
        let request = RequestedCall::of(run, id)?;
        Ok(Self {
            seen: seen_before(run, id, request.repeats.as_ref()),
            request,
            tool: call.tool.clone(),
            agent: run.state.pins().map(|pins| pins.agent.clone()),
            input: match call.reverses_with {
                Some(undo) => Some(PlanInput::Undo(run.payload(undo).unwrap_or_default())),
                None => recorded_resolution(run, id).map(PlanInput::Resolution),
            },
        })
    }

    /// The step of an undo that would reverse this write of the run.
    pub(super) fn reversing(run: &Run, id: CallId) -> Result<Self, Error> {
        let undo = run.state.calls().get(id.0).and_then(|write| run.payload(write.undo?));
        Ok(Self {
            agent: None,
            seen: Seen::default(),
            input: Some(PlanInput::Undo(undo.ok_or_else(unreadable_payload)?)),
            ..Self::of(run, id)?
        })
    }

    pub(super) fn tool_name(&self) -> &str {
        self.tool.as_ref().map_or(&self.request.tool, |tool| tool.id.name())
    }

    /// Large arguments of a refused call are not kept.
    pub(super) fn has_arguments(&self) -> bool {
        self.request.refusal.is_none()
    }

    fn resolve<'a>(&self, snapshot: &'a Snapshot, caller: &Caller) -> Result<&'a Arc<Registration>, Error> {
        let name = &self.request.tool;
        let changed = || {
            let message = format!("No tool is registered as {} was. It has changed or gone.", quoted(name));
            Error::new(Reason::REGISTRATION_CHANGED, message)
        };
        let agent = self.agent.as_ref().and_then(|agent| snapshot.agents.get(agent)).map(AsRef::as_ref);
        let tool = match &self.tool {
            Some(reference) => snapshot.registry.matching(reference).ok_or_else(changed)?,
            None if self.agent.is_some() && name.parse::<Digest>().is_ok() => return Err(changed()),
            None => return Err(unknown_tool(snapshot, caller, name, agent)),
        };
        let is_for_this_run = self.agent.is_none() || agent.is_some_and(|agent: &Agent| agent.has_tool(tool));
        is_for_this_run.then_some(tool).ok_or_else(changed)
    }
}

/// A call is resolved once. After it has been held or allowed, it is always about what was found then.
fn recorded_resolution(run: &Run, id: CallId) -> Option<LazyJson> {
    let payload = run.events.iter().find_map(|event| match event.kind {
        EventKind::ApprovalRequested { call, basis, .. } if call == id => Some(basis),
        EventKind::ToolCallAllowed { call, plan, .. } if call == id => plan,
        _ => None,
    });
    run.payload::<StoredResolution>(payload?)?.resolution
}

struct Planner<'a> {
    snapshot: &'a Snapshot,
    caller: &'a Caller,
    tool: &'a Arc<Registration>,
    seen: &'a Seen,
    now: Timestamp,
}

impl Planner<'_> {
    fn check_offered(&self) -> Result<(), Denied> {
        let offered = self.snapshot.policy.offers(self.caller, &self.tool.spec, None);
        offered.map_err(|denial| Denied::ByPolicy { denial, plan: None })
    }

    fn plan(&self, arguments: Value, further: Option<PlanInput>) -> Result<PlannedCall, Error> {
        let Self { snapshot, caller, tool: registration, seen, now } = *self;
        let Registration { tool, input, features, .. } = &**registration;
        if let Some(reason) = tool.withheld() {
            return Err(withheld(&reason));
        }
        let arguments = if features.takes_long_numbers {
            input.admit_long_numbers(arguments)
        } else {
            input.admit(arguments)
        }?;

        let is_undo = matches!(further, Some(PlanInput::Undo(_)));
        let mut resolution = None;
        let plan = |access: Access<'_>| match further {
            Some(PlanInput::Undo(undo)) => tool.plan_undo(arguments, undo, access),
            Some(PlanInput::Resolution(found)) => {
                tool.plan_resolved(arguments, resolution.insert(found).json(), access)
            }
            None => tool.plan(arguments, access),
        };
        let plan = |access: Access<'_>| plan(Access { seen, ..access });
        let plan = catch_unwind(AssertUnwindSafe(|| snapshot.with_access(caller, registration, now, plan)));
        let plan = plan.unwrap_or_else(|_| Err(Error::internal("the tool panicked while planning")))?;
        Ok(PlannedCall {
            caller: caller.clone(),
            tool: registration.clone(),
            plan,
            is_undo,
            resolution,
            arguments_json: OnceLock::new(),
        })
    }

    fn decide(&self, call: PlannedCall) -> Result<Authorized, Denied> {
        match self.snapshot.policy.hold_after_untrusted(self.decision(&call.plan), &self.tool.spec, self.seen)
        {
            Decision::Allow(rules) => Ok(Authorized { call, rules, requirements: Vec::new() }),
            Decision::Approve(requirements) => {
                let rules = requirements.iter().map(|requirement| requirement.rule.clone()).collect();
                Ok(Authorized { call, rules, requirements })
            }
            Decision::Deny(denial) => Err(Denied::ByPolicy { denial, plan: Some(call.plan.into()) }),
        }
    }

    /// The strictest of the decisions on the call and on each call that it implies.
    fn decision(&self, Plan { arguments, resources, action }: &Plan) -> Decision {
        let own =
            self.decision_on(&self.tool.spec, (!action.is_unresolved()).then_some(arguments), resources);
        action.implied_calls().iter().fold(own, |decision, implied| {
            decision.and(|| match self.snapshot.registry.get(implied.tool) {
                Some(tool) => self.decision_on(&tool.spec, implied.arguments.as_ref(), &implied.resources),
                None => Decision::Deny(Denial::NoRule(None)),
            })
        })
    }

    /// Without arguments, it denies only what no arguments could make permitted.
    fn decision_on(&self, tool: &ToolSpec, arguments: Option<&Value>, resources: &[Resource]) -> Decision {
        let Self { snapshot: Snapshot { policy, .. }, caller, seen, .. } = *self;
        let Some(arguments) = arguments else {
            let offered =
                resources.iter().try_for_each(|resource| policy.offers(caller, tool, Some(resource)));
            return offered.map_or_else(Decision::Deny, |()| Decision::Allow(Vec::new()));
        };
        policy.decide(PolicyRequest { caller, tool, arguments, resources, seen })
    }
}

/// The hint names only tools that the caller, and their agent, could use.
fn unknown_tool(snapshot: &Snapshot, caller: &Caller, name: &str, agent: Option<&Agent>) -> Error {
    if snapshot.unserved.client_tools.iter().any(|tool| tool == name) {
        return Error::new(Reason::UNKNOWN_TOOL, format!("Only the app's own client runs {}.", quoted(name)));
    }
    let known = snapshot.offered(caller).filter(|tool| agent.is_none_or(|agent| agent.has_tool(tool)));
    let hint = hint(name, known.map(|tool| tool.spec.name()));
    Error::new(Reason::UNKNOWN_TOOL, format!("There is no tool {}.{hint}", quoted(name)))
}
