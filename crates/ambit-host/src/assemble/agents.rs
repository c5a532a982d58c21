//! Builds the models and agents of `[models]`, `[agents]` and the program.

use std::{collections::BTreeSet, sync::Arc};

use ambit_core::{AgentName, Digest, KeyPath, Problem};
use ambit_engine::{Agent, AgentSpec, Models, Snapshot};
use indexmap::IndexMap;
use serde_json::json;

use super::{
    parts::{Inputs, Parts},
    resources::BuiltModel,
};
use crate::{config::file::Config, purpose::Purpose};

impl Config {
    /// MCP on standard input and output needs the models, and so their keys, only if it offers an agent.
    pub fn purpose_over_stdio(&self, own: &[(AgentName, AgentSpec)]) -> Purpose {
        let mut agents = self.settings.agents.values().chain(own.iter().map(|(_, spec)| spec));
        if agents.any(|agent| agent.as_tool.is_some()) { Purpose::Running } else { Purpose::Local }
    }
}

pub(super) fn build_agents(
    inputs: Inputs<'_>,
    snapshot: &Snapshot,
    parts: &mut Parts,
) -> IndexMap<AgentName, Arc<Agent>> {
    let models = build_models(inputs, parts);
    let mut problems = Vec::new();
    // A model that could not be read has been reported, and should not also be reported as missing.
    let is_unread = |model: &str| {
        !models.contains_key(model) && inputs.config.mentions(&KeyPath::of("models").join(model))
    };
    let agents: IndexMap<_, _> = agent_specs(inputs, &mut parts.problems)
        .into_iter()
        .filter(|(_, spec)| !is_unread(&spec.model))
        .filter_map(|(name, spec)| {
            Agent::new(name, spec, &models, &snapshot.registry, &snapshot.policy, &mut problems)
        })
        .map(|agent| (agent.name.clone(), Arc::new(agent)))
        .collect();
    let is_about_tools = |problem: &Problem| problem.at.keys().get(2) == Some(&"tools".into());
    problems.retain(|problem| !(parts.is_partial && is_about_tools(problem)));
    parts.problems.extend(problems);
    parts.dropped.extend(agents.values().flat_map(|agent| agent.withheld.clone()));
    agents
}

fn build_models(Inputs { config, extras, previous, .. }: Inputs<'_>, parts: &mut Parts) -> Models {
    let mut models = extras.models.clone();
    for (name, spec) in &config.settings.models {
        let at = KeyPath::of("models").join(name.as_str());
        let settings = Digest::of_json(json!(config.written(&at)));
        let built = previous.models.get(&at, settings).unwrap_or_else(|| {
            let mut problems = Vec::new();
            BuiltModel { model: spec.build(&at, &mut problems), problems }
        });
        parts.problems.extend_from_slice(&built.problems);
        if models.insert(name.clone(), built.model.clone()).is_some() {
            parts.problems.push(at.error("the program has a model of this name too"));
        }
        parts.resources.models.insert(at, settings, built);
    }
    models
}

fn agent_specs(
    Inputs { config, extras, .. }: Inputs<'_>,
    problems: &mut Vec<Problem>,
) -> IndexMap<AgentName, AgentSpec> {
    let at = |name: &AgentName| KeyPath::of("agents").join(name.as_str());
    let mut specs = config.settings.agents.clone();
    for (name, spec) in &extras.agents {
        if specs.insert(name.clone(), spec.clone()).is_some() {
            problems.push(at(name).error("two agents have this name"));
        }
    }
    let mut tool_names = BTreeSet::new();
    let repeated = specs
        .iter()
        .filter(|(_, spec)| spec.as_tool.as_ref().is_some_and(|tool| !tool_names.insert(&tool.name)));
    problems.extend(
        repeated.map(|(name, _)| at(name).join("as_tool").error("another agent has this name as a tool")),
    );
    specs
}
