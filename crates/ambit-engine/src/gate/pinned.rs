//! Whether this process has the definitions that a run was started with.

use ambit_core::{
    Error, Reason,
    run::{Pins, RunState},
    text::quoted,
};

use super::Gate;
use crate::Agent;

impl Gate {
    pub(crate) fn pinned_agent(&self, pins: &Pins) -> Result<&Agent, Error> {
        let changed = |what: String| {
            let message = format!("{what} has changed or gone since this run began. Start a new run.");
            Error::new(Reason::REGISTRATION_CHANGED, message)
        };
        let agent = self.agents().get(&pins.agent).filter(|agent| agent.digest == pins.digest);
        let agent = agent.ok_or_else(|| changed(format!("The agent {}", quoted(pins.agent.as_str()))))?;
        if agent.model_digest != pins.model {
            return Err(changed("The agent's model".into()));
        }
        match pins.tools.iter().find(|tool| self.registry().exactly(tool).is_none()) {
            Some(tool) => Err(changed(format!("The tool {}", quoted(tool.id.name())))),
            None => Ok(agent),
        }
    }

    pub(crate) fn has_definitions_of(&self, run: &RunState) -> bool {
        let mut tools = run.open_calls().filter_map(|(_, call)| call.tool.as_ref());
        run.pins().is_none_or(|pins| self.pinned_agent(pins).is_ok())
            && tools.all(|tool| self.registry().exactly(tool).is_some())
    }
}
