//! The configuration as one immutable value. A reload builds a new snapshot, and swaps it in.

use std::{sync::Arc, time::Duration};

use ambit_core::{
    AgentName, Caller, Error, ErrorCode, Reason, RequestId, RunId, Seen,
    policy::Policy,
    run::{CallKind, Pins, RunKind, RunState},
    spelling::hint,
    text::quoted,
};
use ambit_store::{Ledger, RunWriter, StoreError};
use indexmap::IndexMap;
use jiff::Timestamp;
use serde_json::Value;

use super::{
    access::Access,
    agent::Agent,
    api_keys::ApiKeys,
    capability::{MountedCapability, Unserved},
    config_age::ConfigAge,
    registry::{Registration, Registry},
    spending::SpendingSpec,
    tool::Choices,
};
use crate::telemetry::health::HealthCheck;

const MUTATIONS_DISABLED: Reason = Reason::new(ErrorCode::Forbidden, "mutations_disabled");

pub struct Snapshot {
    pub registry: Registry,
    pub policy: Arc<Policy>,
    /// They must have been checked against this registry and policy.
    pub agents: IndexMap<AgentName, Arc<Agent>>,
    pub api_keys: ApiKeys,
    pub writes: WriteSettings,
    pub spending: SpendingSpec,
    /// Where the registry's tools came from. Holding a snapshot keeps their resources from being stopped.
    pub capabilities: Vec<Arc<MountedCapability>>,
    /// What a model should know before it uses any tool.
    pub instructions: String,
    pub unserved: Unserved,
    /// Those that belong to no capability, such as the identity provider's.
    pub checks: Vec<HealthCheck>,
    /// `None` unless replicas share the journal.
    pub age: Option<ConfigAge>,
}

/// Settings that apply to every write.
#[derive(Debug, Clone, Copy)]
pub struct WriteSettings {
    pub read_only: bool,
    /// How long an approval stays open.
    pub approval_time: Duration,
}

impl Default for WriteSettings {
    fn default() -> Self {
        Self { read_only: false, approval_time: Duration::from_hours(24) }
    }
}

impl WriteSettings {
    pub(crate) fn check(self, kind: CallKind) -> Result<(), Error> {
        if self.read_only && kind == CallKind::Write {
            let message = "This host is read-only, so it makes no write. Ask the operator.";
            return Err(Error::new(MUTATIONS_DISABLED, message));
        }
        Ok(())
    }
}

/// No tool and no rule, which is enough to read runs as the host.
impl Default for Snapshot {
    fn default() -> Self {
        Self::new(Registry::default(), Policy::default())
    }
}

impl Snapshot {
    pub fn new(registry: Registry, policy: Policy) -> Self {
        Self {
            registry,
            policy: policy.into(),
            agents: IndexMap::new(),
            api_keys: ApiKeys::default(),
            writes: WriteSettings::default(),
            spending: SpendingSpec::default(),
            capabilities: Vec::new(),
            instructions: String::new(),
            unserved: Unserved::default(),
            checks: Vec::new(),
            age: None,
        }
    }

    /// Starts a run that records this snapshot's rules and age. Nothing is committed yet.
    pub(crate) fn begin_run(
        &self,
        ledger: &Ledger,
        id: RunId,
        kind: RunKind,
        caller: &Caller,
        request_id: RequestId,
    ) -> Result<RunWriter, StoreError> {
        ledger.begin(
            id,
            kind,
            caller,
            request_id,
            self.policy.digest(),
            self.age.map(|age| age.introduced_at),
        )
    }

    pub fn asks_for_approvals(&self) -> bool {
        self.policy.asks_for_approvals() || self.registry.served().any(|tool| tool.spec.security.always_waits)
    }

    /// The tools that the rules offer this caller.
    pub(crate) fn offered<'a>(&'a self, caller: &Caller) -> impl Iterator<Item = &'a Registration> {
        let served = self.registry.served().map(AsRef::as_ref);
        served.filter(|tool: &&Registration| self.policy.offers(caller, &tool.spec, None).is_ok())
    }

    /// The instructions for an agent that uses these tools for this caller.
    pub(crate) fn instructions_for(
        &self,
        caller: &Caller,
        tools: &[&Registration],
        now: Timestamp,
    ) -> String {
        let overviews = tools
            .iter()
            .filter_map(|it| self.with_access(caller, it, now, |access| it.tool.overview(access)));
        overviews.fold(self.instructions.clone(), |text, overview| format!("{text}\n\n{overview}"))
    }

    /// What the tools that this caller is offered say about their data, as an agent is told it.
    pub fn overviews(&self, caller: &Caller, now: Timestamp) -> Vec<String> {
        self.offered(caller)
            .filter_map(|it| self.with_access(caller, it, now, |access| it.tool.overview(access)))
            .collect()
    }

    /// See [`Tool::choices`](crate::Tool::choices). It is for a tool that the caller is offered.
    pub fn choices(
        &self,
        caller: &Caller,
        tool: &Registration,
        argument: &str,
        arguments: &Value,
        now: Timestamp,
    ) -> Choices {
        self.with_access(caller, tool, now, |access| tool.tool.choices(argument, arguments, access))
    }

    pub(crate) fn with_access<T>(
        &self,
        caller: &Caller,
        tool: &Registration,
        now: Timestamp,
        ask: impl FnOnce(Access<'_>) -> T,
    ) -> T {
        let find_tool = |name: &str| Some(self.registry.get(name)?.spec.clone());
        ask(Access {
            caller,
            now,
            seen: Seen::NOTHING,
            policy: &self.policy,
            tool: &tool.spec,
            find_tool: &find_tool,
        })
    }

    /// The agent of this name, if the caller may start it.
    pub fn agent_for(&self, caller: &Caller, name: &str) -> Result<&Arc<Agent>, Error> {
        const UNKNOWN_AGENT: Reason = Reason::new(ErrorCode::NotFound, "unknown_agent");
        let agent = self.agents.values().find(|agent| agent.name.as_str() == name).ok_or_else(|| {
            let known =
                self.agents.values().filter(|agent| agent.admits(caller)).map(|agent| agent.name.as_str());
            Error::new(UNKNOWN_AGENT, format!("There is no agent {}.{}", quoted(name), hint(name, known)))
        })?;
        agent.check_may_start(caller).map(|()| agent)
    }

    /// Whether the agent and every tool that a run depends on are defined here as the run recorded them.
    pub(crate) fn has_definitions_of(&self, run: &RunState) -> bool {
        let has_agent = |pins: &Pins| self.agents.get(&pins.agent).is_some_and(|agent| agent.matches(pins));
        let called = run.open_calls().filter_map(|(_, call)| call.tool.as_ref());
        let mut tools = called.chain(run.pins().into_iter().flat_map(|pins| &pins.tools));
        run.pins().is_none_or(has_agent) && tools.all(|tool| self.registry.matching(tool).is_some())
    }
}
