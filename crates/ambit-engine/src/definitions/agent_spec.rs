//! `[agents.NAME]` as it was written, and its mistakes.

use std::{collections::BTreeSet, num::NonZeroU32, sync::Arc};

use ambit_core::{
    Error, KeyPath, Problem, Role, VerifierName,
    run::{Cost, OnDenied},
    spelling::hint,
    text::quoted,
};
use futures_util::future::BoxFuture;
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use wildmatch::WildMatch;

use super::{
    context::CallContext,
    model::{Model, ModelCard},
    registry::{Registration, Registry},
};

pub(crate) const ASK_TOOL: &str = "ask_user";

pub type Models = IndexMap<String, Arc<dyn Model>>;
pub type Verifier = Arc<dyn Fn(Value, CallContext) -> BoxFuture<'static, Result<(), Error>> + Send + Sync>;

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct AgentSpec {
    pub model: String,
    pub instructions: String,
    /// Names or ids, with `*` and `?`.
    #[serde(default)]
    pub tools: Vec<String>,
    /// Who may start it. By default, any caller to whom the rules offer one of its tools.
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
    /// The results of a chat client's own tools hold no text that outsiders wrote.
    #[serde(default, skip_serializing)]
    pub trust_client_tools: bool,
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

impl AgentSpec {
    pub(crate) fn verifier_names(&self) -> impl Iterator<Item = VerifierName> {
        let own = self.verifiers.iter().map(|(name, _)| name.clone());
        self.output_schema.as_ref().map(|_| VerifierName::output_schema()).into_iter().chain(own)
    }

    pub(super) fn select_tools(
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

    pub(super) fn mistakes(
        &self,
        card: &ModelCard,
        tools: &[Arc<Registration>],
        at: &KeyPath,
    ) -> Vec<Problem> {
        let cost = at.join("budget").join("max_cost");
        let max_cost = self.budget.max_cost;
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
