//! Agents: a definition as it was written, checked against the tools and models that exist.

use std::{collections::BTreeSet, num::NonZeroU32, sync::Arc, time::Duration};

use ambit_core::{
    AgentName, Caller, Digest, Error, Issuer, KeyPath, Problem, Reason, Role, Schema, VerifierName,
    policy::Policy,
    run::{AgentRevision, Budget, Cost, OnDenied, PayloadDigest, Pins},
    spelling::hint,
    text::{quoted, quoted_list},
    tool::{ToolId, without_wording},
};
use futures_util::future::BoxFuture;
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use wildmatch::WildMatch;

use crate::{CallContext, Dropped, Gate, Model, ModelCard, Registration, Registry, drive::ASK_TOOL};

const DEFAULT_ANSWER_SECONDS: u32 = 24 * 60 * 60;

pub type Models = IndexMap<String, Arc<dyn Model>>;
pub type Verifier = Arc<dyn Fn(Value, CallContext) -> BoxFuture<'static, Result<(), Error>> + Send + Sync>;

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct AgentSpec {
    pub model: String,
    pub instructions: String,
    /// Names or ids, with `*` and `?`.
    #[serde(default)]
    pub tools: Vec<String>,
    /// Who may start it. If this is left out, whoever the rules offer one of its tools.
    #[serde(skip_serializing)]
    pub roles: Option<Vec<Role>>,
    #[serde(default)]
    pub budget: BudgetSpec,
    #[serde(default)]
    pub on_denied: OnDenied,
    pub input_schema: Option<Value>,
    pub output_schema: Option<Value>,
    #[serde(default)]
    pub may_ask: bool,
    pub answer_timeout_s: Option<NonZeroU32>,
    /// Offers it to MCP clients as one tool.
    #[serde(skip_serializing)]
    pub as_tool: Option<AsTool>,
    #[serde(skip)]
    pub verifiers: Vec<(VerifierName, Verifier)>,
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct AsTool {
    pub name: String,
    pub description: String,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct BudgetSpec {
    pub max_turns: u32,
    pub max_tool_calls: u32,
    pub max_calls_per_tool: Option<u32>,
    pub max_tokens: Option<u64>,
    pub max_active_ms: u64,
    pub max_cost: Option<f64>,
    /// How much of a conversation its model is shown.
    pub max_history_tokens: u64,
}

impl Default for BudgetSpec {
    fn default() -> Self {
        Self {
            max_turns: 16,
            max_tool_calls: 32,
            max_calls_per_tool: None,
            max_tokens: None,
            max_active_ms: 10 * 60 * 1000,
            max_cost: None,
            max_history_tokens: 16_000,
        }
    }
}

pub struct Agent {
    pub name: AgentName,
    /// Tools that it asks for and does not get.
    pub withheld: Vec<Dropped>,
    pub(crate) spec: AgentSpec,
    pub(crate) model: Arc<dyn Model>,
    pub(crate) card: ModelCard,
    pub(crate) tools: Vec<Arc<Registration>>,
    pub(crate) input: Option<Schema>,
    pub(crate) output: Option<Schema>,
    pub(crate) digest: Digest,
    pub(crate) model_digest: Digest,
    /// Of what must not change under a run: which model it is, what that may see, and the shape of the answer.
    pub(crate) binding: Digest,
    policy: Arc<Policy>,
}

impl Agent {
    /// It must not be served if any problem is an error.
    pub fn new(
        name: AgentName,
        spec: AgentSpec,
        models: &Models,
        gate: &Gate,
        problems: &mut Vec<Problem>,
    ) -> Option<Self> {
        let registry = gate.registry();
        let at = KeyPath::of("agents").join(name.as_str());
        let mut compile = |key: &str, schema: &Option<Value>| {
            Schema::compile(schema.as_ref()?).map_err(|why| problems.push(at.join(key).error(why))).ok()
        };
        let (input, output) =
            (compile("input_schema", &spec.input_schema), compile("output_schema", &spec.output_schema));
        let wanted = spec.select(registry, &at, problems);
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
        let (mut tools, mut withheld) = (Vec::new(), Vec::new());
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
        let policy = gate.policy().clone();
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

    /// Every turn costs tokens, so by default only those may start it whom the rules give something to do with it.
    pub fn admits(&self, caller: &Caller) -> bool {
        match &self.spec.roles {
            Some(roles) => roles.iter().any(|role| caller.roles().contains(role)),
            None if self.tools.is_empty() => self.policy.names(caller),
            None => self.tools.iter().any(|tool| self.policy.offers(caller, &tool.spec, None).is_ok()),
        }
    }

    /// The program's own caller gets a run to look into, which fails before its first turn if the rules give it nothing.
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

    /// `None` while it is as the run pinned it.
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
                max_tokens,
                max_active_ms,
                max_cost,
            },
            on_denied: self.spec.on_denied,
            verifiers: self.spec.verifier_names().collect(),
            goal,
        }
    }
}

impl AgentSpec {
    pub(crate) fn verifier_names(&self) -> impl Iterator<Item = VerifierName> {
        let own = self.verifiers.iter().map(|(name, _)| name.clone());
        self.output_schema.as_ref().map(|_| VerifierName::output_schema()).into_iter().chain(own)
    }

    fn select(
        &self,
        registry: &Registry,
        at: &KeyPath,
        problems: &mut Vec<Problem>,
    ) -> Vec<Arc<Registration>> {
        let patterns: Vec<_> = self.tools.iter().map(|pattern| WildMatch::new(pattern)).collect();
        let matches = |pattern: &WildMatch, tool: &Registration| {
            pattern.matches(tool.spec.name()) || pattern.matches(tool.spec.id.as_str())
        };
        for (index, (pattern, written)) in patterns.iter().zip(&self.tools).enumerate() {
            if !registry.registered().any(|tool| matches(pattern, tool)) {
                let hint = hint(written, registry.registered().map(|tool| tool.spec.name()));
                let message = format!("{} matches no tool that is served.{hint}", quoted(written));
                problems.push(at.join("tools").join(index).error(message));
            }
        }
        registry
            .registered()
            .filter(|tool| patterns.iter().any(|pattern| matches(pattern, tool)))
            .cloned()
            .collect()
    }

    fn mistakes(&self, card: &ModelCard, tools: &[Arc<Registration>], at: &KeyPath) -> Vec<Problem> {
        let (cost, max_cost) = (at.join("budget").join("max_cost"), self.budget.max_cost);
        let is_ask_taken = self.may_ask && tools.iter().any(|tool| tool.spec.name() == ASK_TOOL);
        let is_repeated = BTreeSet::from_iter(self.verifier_names()).len() < self.verifier_names().count();
        let mistakes = [
            (
                max_cost.is_some_and(|max| Cost::from_units(max).is_none()),
                cost.error("write a number, zero or more"),
            ),
            (
                max_cost.is_some() && card.price.is_none(),
                cost.error("it cannot be enforced, because the model has no `price`"),
            ),
            (is_ask_taken, at.join("may_ask").error(format!("a tool is named `{ASK_TOOL}` already"))),
            (is_repeated, at.error("two of its verifiers have the same name")),
        ];
        mistakes.into_iter().filter(|(holds, _)| *holds).map(|(_, problem)| problem).collect()
    }
}
