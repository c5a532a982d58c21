//! One gate for every head.

mod api_keys;
mod approve;
mod catalog;
mod execute;
mod explain;
mod pinned;
mod reconcile;
mod rehearse;
mod stages;

use std::sync::Arc;

use ambit_core::{AgentName, Caller, Error, policy::Policy, run::CallId};
use ambit_store::RunWriter;
pub use api_keys::{ApiKey, ApiKeys};
pub use approve::Writes;
pub use catalog::{Catalog, ToolListing};
pub(crate) use execute::{Ending, Surroundings, cancelled, supervise};
pub use explain::{Explanation, Verdict};
use indexmap::IndexMap;
use serde_json::Value;
pub(crate) use stages::{Halt, outcome_unknown, record_result};
use tokio::sync::Mutex;

use crate::{Agent, Registry, Unserved};

/// The tools, the rules over them, and the agents that may use them.
pub struct Gate {
    registry: Registry,
    policy: Arc<Policy>,
    api_keys: ApiKeys,
    instructions: String,
    unserved: Unserved,
    agents: IndexMap<AgentName, Agent>,
    pub(crate) writes: Writes,
}

/// One call of one run.
pub(crate) struct Passage<'a> {
    pub(crate) call: CallId,
    pub(crate) tool: String,
    /// An error if they were too large to keep.
    pub(crate) arguments: Result<Value, Error>,
    pub(crate) surroundings: Surroundings<'a>,
}

impl Gate {
    pub fn new(registry: Registry, policy: Policy, instructions: String) -> Self {
        Self {
            registry,
            policy: policy.into(),
            api_keys: ApiKeys::default(),
            instructions,
            unserved: Unserved::default(),
            agents: IndexMap::new(),
            writes: Writes::default(),
        }
    }

    pub fn with_unserved(self, unserved: Unserved) -> Self {
        Self { unserved, ..self }
    }

    pub fn client_tools(&self) -> &[String] {
        &self.unserved.client_tools
    }

    pub fn with_writes(self, writes: Writes) -> Self {
        Self { writes, ..self }
    }

    /// They must have been checked against this gate's registry.
    pub fn with_agents(self, agents: impl IntoIterator<Item = Agent>) -> Self {
        Self { agents: agents.into_iter().map(|agent| (agent.name.clone(), agent)).collect(), ..self }
    }

    pub fn agents(&self) -> &IndexMap<AgentName, Agent> {
        &self.agents
    }

    pub fn with_api_keys(self, api_keys: ApiKeys) -> Self {
        Self { api_keys, ..self }
    }

    pub fn api_keys(&self) -> &ApiKeys {
        &self.api_keys
    }

    pub fn policy(&self) -> &Arc<Policy> {
        &self.policy
    }

    pub fn asks_for_approvals(&self) -> bool {
        self.policy.asks_for_approvals() || self.registry.served().any(|tool| tool.spec.security.always_waits)
    }

    pub fn registry(&self) -> &Registry {
        &self.registry
    }

    /// What a model should know before it uses any tool.
    pub fn instructions(&self) -> &str {
        &self.instructions
    }

    /// Whether a direct call would be refused before it is previewed or executed.
    pub(crate) fn screen(&self, caller: &Caller, tool: &str, arguments: Value) -> Result<(), Halt> {
        self.find(caller, tool)?.offer()?.validate(arguments)?.plan(None)?.decide()?;
        Ok(())
    }

    /// Each stage takes what the one before it returned, so none can be skipped or moved.
    /// Calls of one turn share their run, and each lets go of it only while it executes.
    pub(crate) async fn pass(&self, passage: Passage<'_>, shared: &Mutex<RunWriter>) -> Result<Value, Halt> {
        let Passage { call, tool, arguments, surroundings } = passage;
        let caller = self.api_keys.confirm(surroundings.caller)?;
        let surroundings = Surroundings { caller: &caller, ..surroundings };
        let run = shared.lock().await;
        let resolved = self.resolve(surroundings.caller, &tool, call, &run.state)?.offer()?;
        let validated = resolved.validate(arguments?)?;
        let planned = validated.plan(reconcile::undo_of(call, &run))?;
        let permitted = planned.decide()?;
        let budgeted = permitted.charge(&run.state)?;
        let (approved, run) = budgeted.approve(run, call, surroundings).await?;
        if run.state.reversal().is_some_and(|undo| undo.reverses.len() > 1) && call == CallId(0) {
            Box::pin(self.rehearse_undo(&run, surroundings)).await?;
        }
        let recorded = approved.record_intent(run, call).await?;
        let executed = recorded.execute(shared, call, surroundings).await?;
        let checked = executed.check_output()?;
        checked.record_result(&mut *shared.lock().await, call)
    }
}
