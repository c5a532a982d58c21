//! The tools that exist, checked once at startup.

use std::{collections::BTreeSet, sync::Arc};

use ambit_core::{
    Error, InvalidSchema, Reason, Schema,
    run::ToolRef,
    text::quoted,
    tool::{Contradiction, NetworkEnforcement, Reversibility, Risk, ToolId, ToolSpec},
};
use indexmap::IndexMap;
use serde::Serialize;

use crate::{Powers, Tool};

const CRITICAL_IS_OFF: &str = "its risk is R5, and `approvals.allow_critical` is not set";

pub struct Registration {
    pub spec: ToolSpec,
    pub reference: ToolRef,
    /// The description with its routing, as models read it.
    pub description: String,
    pub input: Schema,
    pub output: Schema,
    pub powers: Powers,
    pub(crate) tool: Arc<dyn Tool>,
}

/// Something that is left out of the catalog, and why.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Dropped {
    pub name: String,
    pub reason: String,
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("tool `{tool}`: {flaw}")]
pub struct RegistryError {
    pub tool: ToolId,
    pub flaw: Flaw,
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Flaw {
    #[error("another tool has the same name")]
    DuplicateName,
    #[error("its {0} is blank")]
    Blank(&'static str),
    #[error("its input schema is invalid: {0}")]
    InputSchema(InvalidSchema),
    #[error("its output schema is invalid: {0}")]
    OutputSchema(InvalidSchema),
    #[error(transparent)]
    Contradiction(Contradiction),
    #[error("its next step {} names no tool", quoted(.0))]
    UnknownNextStep(String),
}

pub struct Registry {
    registered: IndexMap<String, Arc<Registration>>,
    /// Those whose own metadata keeps them from being served.
    unfit: Vec<(ToolSpec, &'static str)>,
}

impl Registry {
    /// Reports every flaw of every tool at once.
    pub fn new(tools: Vec<Arc<dyn Tool>>) -> Result<Self, Vec<RegistryError>> {
        let tools: Vec<_> = tools.into_iter().map(|tool| (tool.spec(), tool)).collect();
        let names: BTreeSet<_> = tools.iter().map(|(spec, _)| spec.name().to_owned()).collect();
        let mut registry = Self { registered: IndexMap::new(), unfit: Vec::new() };
        let (mut taken, mut errors) = (BTreeSet::new(), Vec::new());
        for (spec, tool) in tools {
            let mut flaws = flaws(&spec, &names);
            if !taken.insert(spec.name().to_owned()) {
                flaws.push(Flaw::DuplicateName);
            }
            let input = Schema::compile(&spec.input_schema).map_err(|why| flaws.push(Flaw::InputSchema(why)));
            let output =
                Schema::compile(&spec.output_schema).map_err(|why| flaws.push(Flaw::OutputSchema(why)));
            errors.extend(flaws.into_iter().map(|flaw| RegistryError { tool: spec.id.clone(), flaw }));
            if let Some(reason) = reason_to_withhold(&spec, tool.powers()) {
                registry.unfit.push((spec, reason));
            } else if let (Ok(input), Ok(output)) = (input, output) {
                let reference = ToolRef { id: spec.id.clone(), digest: spec.registration_digest() };
                let description = spec.rendered_description();
                let name = spec.name().to_owned();
                registry.registered.insert(
                    name,
                    Arc::new(Registration {
                        spec,
                        reference,
                        description,
                        input,
                        output,
                        powers: tool.powers(),
                        tool,
                    }),
                );
            }
        }
        if errors.is_empty() { Ok(registry) } else { Err(errors) }
    }

    /// Tools of the risk R5 are off unless the operator has enabled them.
    pub fn without_critical(mut self) -> Self {
        let critical = self.registered.extract_if(.., |_, tool| tool.spec.security.risk == Risk::R5);
        self.unfit.extend(critical.map(|(_, tool)| (tool.spec.clone(), CRITICAL_IS_OFF)));
        self
    }

    pub fn get(&self, name: &str) -> Option<&Arc<Registration>> {
        self.registered.get(name)
    }

    pub fn exactly(&self, reference: &ToolRef) -> Option<&Arc<Registration>> {
        self.get(reference.id.name()).filter(|tool| tool.reference == *reference)
    }

    /// In the order of registration, with those that are withheld only for the present.
    pub fn registered(&self) -> impl Iterator<Item = &Arc<Registration>> + Clone {
        self.registered.values()
    }

    pub fn served(&self) -> impl Iterator<Item = &Arc<Registration>> {
        self.registered().filter(|registration| registration.tool.withheld().is_none())
    }

    pub fn unfit(&self) -> impl Iterator<Item = (&ToolSpec, Dropped)> {
        self.unfit.iter().map(|(spec, reason)| dropped(spec, (*reason).into()))
    }

    /// All that are not served.
    pub fn withheld(&self) -> impl Iterator<Item = (&ToolSpec, Dropped)> {
        let for_now = self.registered().filter_map(|tool| Some(dropped(&tool.spec, tool.tool.withheld()?)));
        self.unfit().chain(for_now)
    }
}

fn dropped(spec: &ToolSpec, reason: String) -> (&ToolSpec, Dropped) {
    (spec, Dropped { name: spec.name().into(), reason })
}

/// The answer to a call of a tool that is [`Tool::withheld`].
pub fn withheld(reason: &str) -> Error {
    Error::new(Reason::UNKNOWN_TOOL, format!("This tool is withheld: {reason}."))
}

fn flaws(spec: &ToolSpec, names: &BTreeSet<String>) -> Vec<Flaw> {
    let texts = [
        ("implementation version", &spec.implementation),
        ("title", &spec.title),
        ("description", &spec.description),
    ];
    let blank =
        texts.into_iter().filter(|(_, text)| text.trim().is_empty()).map(|(part, _)| Flaw::Blank(part));
    let dead_ends = spec.routing.next_steps.iter().filter(|step| !names.contains(*step)).cloned();
    blank
        .chain(spec.security.contradictions().map(Flaw::Contradiction))
        .chain(dead_ends.map(Flaw::UnknownNextStep))
        .collect()
}

fn reason_to_withhold(spec: &ToolSpec, powers: Powers) -> Option<&'static str> {
    if spec.security.network_enforcement == NetworkEnforcement::Required && !powers.is_confined {
        Some("it requires enforced egress, and the egress of in-process code can only be declared")
    } else if spec.security.risk >= Risk::R3 && !powers.previews {
        Some("its risk requires a preview, and it gives none")
    } else if spec.security.reversibility == Reversibility::Reversible && !powers.undoes {
        Some("it is said to be reversible, and gives no undo")
    } else {
        None
    }
}
