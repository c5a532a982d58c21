//! The tools that exist, checked once at startup.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use ambit_core::{
    Audience, Digest, Error, InvalidSchema, Reason, Schema,
    run::ToolRef,
    text::quoted,
    tool::{Contradiction, NetworkEnforcement, Reversibility, Risk, ToolId, ToolSpec},
};
use indexmap::IndexMap;
use serde::Serialize;
use serde_json::{Map, Value};

use crate::{Powers, Tool};

const CRITICAL_IS_OFF: &str = "its risk is R5, and `approvals.allow_critical` is not set";

/// Of a database's reads, of its writes, and of every other tool.
const DEFAULT_TIMEOUTS: [Duration; 3] =
    [Duration::from_secs(10), Duration::from_secs(20), Duration::from_secs(30)];

pub struct Registration {
    pub spec: ToolSpec,
    pub reference: ToolRef,
    /// The description with its routing, as models read it.
    pub description: String,
    pub input: Schema,
    /// The input's schema as callers and models are shown it.
    pub advertised_input: Arc<Map<String, Value>>,
    pub output: Schema,
    pub powers: Powers,
    /// Who may see every field that its calls can touch.
    pub(crate) audience: Audience,
    pub(crate) tool: Arc<dyn Tool>,
}

impl Registration {
    /// Whether a call that was recorded under this reference would have the same effect here.
    pub(crate) fn matches(&self, recorded: &ToolRef) -> bool {
        let switched = || self.tool.implementation_with_receipts_switched();
        recorded.id == self.reference.id
            && match recorded.effect {
                Some(_) => recorded.effect == self.reference.effect,
                None => {
                    self.had_digest(recorded.digest, &self.spec.implementation)
                        || switched().is_some_and(|other| self.had_digest(recorded.digest, &other))
                }
            }
    }

    /// For a write of the first release, whose digest alone tells whether it left a receipt.
    pub(crate) fn left_receipt(&self, recorded: &ToolRef) -> bool {
        self.powers.leaves_receipts && self.had_digest(recorded.digest, &self.spec.implementation)
    }

    /// The first release recorded only a digest that covers the timeout, so the likely ones are tried.
    fn had_digest(&self, digest: Digest, implementation: &str) -> bool {
        let input_schema = self.tool.first_input_schema().unwrap_or_else(|| self.spec.input_schema.clone());
        let mut spec = ToolSpec { implementation: implementation.into(), input_schema, ..self.spec.clone() };
        [self.spec.security.timeout].into_iter().chain(DEFAULT_TIMEOUTS).any(|timeout| {
            spec.security.timeout = timeout;
            spec.registration_digest() == digest
        })
    }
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
                let effect = spec.effect_digest(tool.behaviour().as_ref().unwrap_or(&spec.implementation));
                let reference =
                    ToolRef { id: spec.id.clone(), digest: spec.registration_digest(), effect: Some(effect) };
                let description = spec.rendered_description();
                let name = spec.name().to_owned();
                registry.registered.insert(
                    name,
                    Arc::new(Registration {
                        spec,
                        reference,
                        description,
                        advertised_input: input.with_aliases(),
                        input,
                        output,
                        powers: tool.powers(),
                        audience: tool.audience(),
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

    /// The tool that a record names, unless its effect has changed.
    pub fn matching(&self, reference: &ToolRef) -> Option<&Arc<Registration>> {
        self.get(reference.id.name()).filter(|tool| tool.matches(reference))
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
