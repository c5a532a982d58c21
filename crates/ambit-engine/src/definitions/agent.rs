//! An agent, checked against the tools and models that exist.

use std::{num::NonZeroU32, sync::Arc, time::Duration};

use ambit_core::{
    AgentName, Caller, Digest, Error, Issuer, KeyPath, Problem, Reason, Schema,
    policy::Policy,
    run::{AgentRevision, Budget, Cost, PayloadDigest, Pins},
    spelling::hint,
    text::{quoted, quoted_list},
    tool::{ToolId, without_wording},
};
use serde_json::{Value, json};

use super::{
    agent_spec::{AgentSpec, AsTool, BudgetSpec, Models},
    model::{Model, ModelCard},
    registry::{Dropped, Registration, Registry},
};

const DEFAULT_ANSWER_SECONDS: u32 = 24 * 60 * 60;
/// Each turn sends the whole prompt again. This is enough for all 16 turns with a prompt of 60,000 tokens.
const DEFAULT_MAX_TOKENS: u64 = 1_000_000;

pub struct Agent {
    pub name: AgentName,
    /// Tools that its spec lists and that its model may not see.
    pub withheld: Vec<Dropped>,
    pub(crate) spec: AgentSpec,
    pub(crate) model: Arc<dyn Model>,
    pub(crate) card: ModelCard,
    pub(crate) tools: Vec<Arc<Registration>>,
    pub(crate) input: Option<Schema>,
    pub(crate) output: Option<Schema>,
    pub(crate) digest: Digest,
    pub(crate) model_digest: Digest,
    /// A digest of what must not change during a run: the model, the data classes that it may see, and the output schema.
    pub(crate) binding: Digest,
    policy: Arc<Policy>,
}

impl Agent {
    /// The agent must not be served if this adds an error to `problems`.
    pub fn new(
        name: AgentName,
        spec: AgentSpec,
        models: &Models,
        registry: &Registry,
        policy: &Arc<Policy>,
        problems: &mut Vec<Problem>,
    ) -> Option<Self> {
        let at = KeyPath::of("agents").join(name.as_str());
        let mut compile = |key: &str, schema: &Option<Value>| {
            Schema::compile(schema.as_ref()?).map_err(|why| problems.push(at.join(key).error(why))).ok()
        };
        let input = compile("input_schema", &spec.input_schema);
        let output = compile("output_schema", &spec.output_schema);
        let wanted = spec.select_tools(registry, &at, problems);
        if let Some(AsTool { name, .. }) = &spec.as_tool
            && (ToolId::external(name).is_none_or(|id| id.name() != name) || registry.get(name).is_some())
        {
            problems.push(
                at.join("as_tool")
                    .join("name")
                    .error("write a name of letters, digits and `_` that no tool has"),
            );
        }
        let Some(model) = models.get(&spec.model).cloned() else {
            let hint = hint(&spec.model, models.keys().map(String::as_str));
            problems
                .push(at.join("model").error(format!("there is no model {}.{hint}", quoted(&spec.model))));
            return None;
        };
        let card = model.card();
        problems.extend(spec.mistakes(&card, &wanted, &at));
        let mut tools = Vec::new();
        let mut withheld = Vec::new();
        for tool in wanted {
            let classes = &tool.spec.security.data_classes;
            let unseen: Vec<_> = card.data_classes.iter().flat_map(|seen| classes.difference(seen)).collect();
            if unseen.is_empty() {
                tools.push(tool);
                continue;
            }
            let classes = quoted_list(unseen.iter().map(|class| class.as_str()));
            withheld.push(Dropped {
                name: format!("{} for the agent {name}", tool.spec.name()),
                reason: format!("its model {} may not see the data class {classes}", quoted(&spec.model)),
            });
        }
        let verifiers: Vec<_> = spec.verifier_names().collect();
        let digest = Digest::of_json(json!({ "name": name, "definition": spec, "verifiers": verifiers }));
        let model_digest =
            Digest::of_json(json!({ "identity": card.identity, "dataClasses": card.data_classes }));
        let binding = Digest::of_json(json!([
            card.name.as_ref().unwrap_or(&card.identity),
            card.data_classes,
            spec.output_schema.as_ref().map(without_wording),
        ]));
        let policy = policy.clone();
        Some(Self {
            name,
            withheld,
            spec,
            model,
            card,
            tools,
            input,
            output,
            digest,
            model_digest,
            binding,
            policy,
        })
    }

    pub fn may_ask(&self) -> bool {
        self.spec.may_ask
    }

    pub fn streams(&self) -> bool {
        self.card.streams
    }

    pub fn is_scripted(&self) -> bool {
        self.card.is_scripted
    }

    pub fn as_tool(&self) -> Option<&AsTool> {
        self.spec.as_tool.as_ref()
    }

    /// Every turn costs tokens. So by default a caller may start the agent only if the rules offer them one of its tools.
    pub fn admits(&self, caller: &Caller) -> bool {
        match &self.spec.roles {
            Some(roles) => roles.iter().any(|role| caller.roles().contains(role)),
            None if self.tools.is_empty() => self.policy.names(caller),
            None => self.tools.iter().any(|tool| self.policy.offers(caller, &tool.spec, None).is_ok()),
        }
    }

    /// A local caller always gets a run to inspect. If the agent does not admit them, it fails before its first turn.
    pub(crate) fn check_may_start(&self, caller: &Caller) -> Result<(), Error> {
        let is_judged_later = Issuer::of(caller) == Issuer::Local && self.spec.roles.is_none();
        if is_judged_later { Ok(()) } else { self.check_admits(caller) }
    }

    pub(crate) fn check_admits(&self, caller: &Caller) -> Result<(), Error> {
        let message = match self.spec.roles {
            _ if self.admits(caller) => return Ok(()),
            Some(_) => {
                "This caller has none of the roles that may start this agent. Ask the operator for access."
            }
            None => {
                "No rule gives this caller a tool of this agent, and the agent lists no `roles`. Ask the operator for access."
            }
        };
        Err(Error::new(Reason::POLICY_DENIED, message))
    }

    pub(crate) fn has_tool(&self, tool: &Registration) -> bool {
        self.tools.iter().any(|own| own.spec.id == tool.spec.id)
    }

    /// Whether the agent can go on with a run. Its instructions, budget and model settings may have changed.
    pub(crate) fn matches(&self, pins: &Pins) -> bool {
        pins.binding.map_or(pins.model == self.model_digest, |binding| binding == self.binding)
            && self.spec.verifier_names().eq(pins.verifiers.iter().cloned())
    }

    /// `None` if the agent has not changed since the run began.
    pub(crate) fn revision(&self, pins: &Pins) -> Option<AgentRevision> {
        let revision = AgentRevision { agent: self.digest, model: self.model_digest };
        (revision != AgentRevision { agent: pins.digest, model: pins.model }).then_some(revision)
    }

    pub(crate) fn answer_time(&self) -> Duration {
        Duration::from_secs(self.spec.answer_timeout_s.map_or(DEFAULT_ANSWER_SECONDS, NonZeroU32::get).into())
    }

    pub(crate) fn pins(&self, goal: PayloadDigest) -> Pins {
        let BudgetSpec {
            max_turns,
            max_tool_calls,
            max_calls_per_tool,
            max_tokens,
            max_active_ms,
            max_cost,
            ..
        } = self.spec.budget;
        let max_cost = max_cost.and_then(Cost::from_units);
        Pins {
            agent: self.name.clone(),
            digest: self.digest,
            model: self.model_digest,
            binding: Some(self.binding),
            tools: self.tools.iter().map(|tool| tool.reference.clone()).collect(),
            budget: Budget {
                max_turns,
                max_tool_calls,
                max_calls_per_tool,
                max_tokens: Some(max_tokens.unwrap_or(DEFAULT_MAX_TOKENS)),
                max_active_ms,
                max_cost,
            },
            on_denied: self.spec.on_denied,
            verifiers: self.spec.verifier_names().collect(),
            goal,
        }
    }
}
