//! Whether this process has the definitions that a run depends on.

use ambit_core::{
    Error, Reason,
    run::{Pins, RunState},
    text::quoted,
};

use super::Gate;
use crate::Agent;

impl Gate {
    /// Instructions, budgets and a model's settings may change under a run. Its tools are checked call by call.
    pub(crate) fn pinned_agent(&self, pins: &Pins) -> Result<&Agent, Error> {
        let changed = |what: &str| {
            let message = format!(
                "The agent {} {what} since this run began. Start a new run.",
                quoted(pins.agent.as_str())
            );
            Error::new(Reason::REGISTRATION_CHANGED, message)
        };
        let agent = self.agents().get(&pins.agent).ok_or_else(|| changed("has been removed"))?;
        let is_same =
            pins.binding.map_or(pins.model == agent.model_digest, |binding| binding == agent.binding)
                && agent.spec.verifier_names().eq(pins.verifiers.iter().cloned());
        is_same.then_some(agent).ok_or_else(|| changed("has got another model, output schema or verifier"))
    }

    pub(crate) fn has_definitions_of(&self, run: &RunState) -> bool {
        let called = run.open_calls().filter_map(|(_, call)| call.tool.as_ref());
        let mut tools = called.chain(run.pins().into_iter().flat_map(|pins| &pins.tools));
        run.pins().is_none_or(|pins| self.pinned_agent(pins).is_ok())
            && tools.all(|tool| self.registry().matching(tool).is_some())
    }
}
