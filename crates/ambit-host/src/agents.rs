//! `[models]` and `[agents]`, with those of a program → agents over the registry.

use std::collections::BTreeSet;

use ambit_core::{AgentName, KeyPath, Problem};
use ambit_engine::{Agent, AgentSpec, Gate, Models};

use crate::{Config, Purpose};

impl Config {
    /// MCP on standard input and output needs the models only if it offers an agent.
    pub fn purpose_over_stdio(&self, own: &[(AgentName, AgentSpec)]) -> Purpose {
        let mut agents = self.settings.agents.values().chain(own.iter().map(|(_, spec)| spec));
        if agents.any(|agent| agent.as_tool.is_some()) { Purpose::Running } else { Purpose::Local }
    }

    pub(crate) fn gather_agents(
        &self,
        mut models: Models,
        own: Vec<(AgentName, AgentSpec)>,
        gate: &Gate,
        problems: &mut Vec<Problem>,
    ) -> Vec<Agent> {
        for (name, spec) in &self.settings.models {
            let at = KeyPath::of("models").join(name.as_str());
            if models.insert(name.clone(), spec.build(&at, problems)).is_some() {
                problems.push(at.error("the program has a model of this name too"));
            }
        }
        let mut specs = self.settings.agents.clone();
        for (name, spec) in own {
            if specs.insert(name.clone(), spec).is_some() {
                problems.push(KeyPath::of("agents").join(name.as_str()).error("two agents have this name"));
            }
        }
        let mut names = BTreeSet::new();
        let repeated = specs
            .iter()
            .filter(|(_, spec)| spec.as_tool.as_ref().is_some_and(|tool| !names.insert(&tool.name)));
        problems.extend(repeated.map(|(name, _)| {
            KeyPath::of("agents")
                .join(name.as_str())
                .join("as_tool")
                .error("another agent has this name as a tool")
        }));
        // A model that could not be read has been reported, and is not missing too.
        let is_unread =
            |model: &str| !models.contains_key(model) && self.mentions(&KeyPath::of("models").join(model));
        let readable = specs.into_iter().filter(|(_, spec)| !is_unread(&spec.model));
        readable.filter_map(|(name, spec)| Agent::new(name, spec, &models, gate, problems)).collect()
    }
}
