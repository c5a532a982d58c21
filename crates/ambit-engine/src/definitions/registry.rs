//! All the tools of a snapshot, validated and with their schemas compiled.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
    time::Duration,
};

use ambit_core::{
    Audience, Digest, Error, InvalidSchema, Reason, Resource, Schema,
    run::ToolRef,
    text::quoted,
    tool::{Contradiction, NetworkEnforcement, Reversibility, Risk, ToolId, ToolSpec},
};
use indexmap::IndexMap;
use serde::Serialize;
use serde_json::{Map, Value};

use super::tool::{Tool, ToolFeatures};

const CRITICAL_IS_OFF: &str = "its risk is R5, and `approvals.allow_critical` is not set";

/// The default timeouts of release 0.1: for a database's reads, for its writes, and for every other tool.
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
    /// Its input schema has `x-mcp-header`, so an MCP client must repeat some argument in an HTTP header.
    pub mirrors_headers: bool,
    pub features: ToolFeatures,
    /// Who may see every field that its calls can touch.
    pub(crate) audience: Audience,
    /// See [`Tool::restricted_rows`].
    pub(crate) restricted_rows: HashMap<Resource, Audience>,
    pub(crate) tool: Arc<dyn Tool>,
}

impl Registration {
    /// Who may see every row of these resources.
    pub(crate) fn row_audience<'r>(&self, resources: impl IntoIterator<Item = &'r Resource>) -> Audience {
        Audience::of_all(resources.into_iter().filter_map(|resource| self.restricted_rows.get(resource)))
    }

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

    /// For a write that release 0.1 recorded. Only its digest tells whether receipts were on.
    pub(crate) fn left_receipt(&self, recorded: &ToolRef) -> bool {
        self.features.leaves_receipts && self.had_digest(recorded.digest, &self.spec.implementation)
    }

    /// Release 0.1 recorded a digest that covers the timeout. Trying the likely timeouts lets an operator change it.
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
#[error("tool `{tool}`: {defect}")]
pub struct RegistryError {
    pub tool: ToolId,
    pub defect: ToolDefect,
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum ToolDefect {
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

#[derive(Default)]
pub struct Registry {
    registered: IndexMap<String, Arc<Registration>>,
    /// Tools that can never be served, because their spec promises what they do not implement.
    unfit: Vec<(ToolSpec, &'static str)>,
}

impl Registry {
    /// Reports every defect of every tool at once.
    pub fn new(tools: Vec<Arc<dyn Tool>>) -> Result<Self, Vec<RegistryError>> {
        let tools: Vec<_> = tools.into_iter().map(|tool| (tool.spec(), tool)).collect();
        let names: BTreeSet<_> = tools.iter().map(|(spec, _)| spec.name().to_owned()).collect();
        let mut registry = Self::default();
        let mut taken = BTreeSet::new();
        let mut errors = Vec::new();
        for (spec, tool) in tools {
            let mut defects = defects(&spec, &names);
            if !taken.insert(spec.name().to_owned()) {
                defects.push(ToolDefect::DuplicateName);
            }
            let input =
                Schema::compile(&spec.input_schema).map_err(|why| defects.push(ToolDefect::InputSchema(why)));
            let output = Schema::compile(&spec.output_schema)
                .map_err(|why| defects.push(ToolDefect::OutputSchema(why)));
            errors.extend(defects.into_iter().map(|defect| RegistryError { tool: spec.id.clone(), defect }));
            if let Some(reason) = reason_to_withhold(&spec, tool.features()) {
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
                        mirrors_headers: spec.input_schema.to_string().contains("x-mcp-header"),
                        spec,
                        reference,
                        description,
                        advertised_input: input.with_aliases(),
                        input,
                        output,
                        features: tool.features(),
                        audience: tool.audience(),
                        restricted_rows: tool.restricted_rows(),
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

    /// A tool's name for a metric or span. Any name that a caller made up is `unknown`, which keeps labels bounded.
    pub fn label<'a>(&self, name: &'a str) -> &'a str {
        if self.registered.contains_key(name) { name } else { "unknown" }
    }

    /// The tool that a record names, unless its effect has changed.
    pub fn matching(&self, reference: &ToolRef) -> Option<&Arc<Registration>> {
        self.get(reference.id.name()).filter(|tool| tool.matches(reference))
    }

    /// In the order of registration. It includes tools that are [withheld](Tool::withheld) at present.
    pub fn registered(&self) -> impl Iterator<Item = &Arc<Registration>> + Clone {
        self.registered.values()
    }

    pub fn served(&self) -> impl Iterator<Item = &Arc<Registration>> {
        self.registered().filter(|registration| registration.tool.withheld().is_none())
    }

    pub fn unfit(&self) -> impl Iterator<Item = (&ToolSpec, Dropped)> {
        self.unfit.iter().map(|(spec, reason)| dropped(spec, (*reason).into()))
    }

    /// Every tool that is not served, with the reason.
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

fn defects(spec: &ToolSpec, names: &BTreeSet<String>) -> Vec<ToolDefect> {
    let texts = [
        ("implementation version", &spec.implementation),
        ("title", &spec.title),
        ("description", &spec.description),
    ];
    let blank =
        texts.into_iter().filter(|(_, text)| text.trim().is_empty()).map(|(part, _)| ToolDefect::Blank(part));
    let dead_ends = spec.routing.next_steps.iter().filter(|step| !names.contains(*step)).cloned();
    blank
        .chain(spec.security.contradictions().map(ToolDefect::Contradiction))
        .chain(dead_ends.map(ToolDefect::UnknownNextStep))
        .collect()
}

fn reason_to_withhold(spec: &ToolSpec, features: ToolFeatures) -> Option<&'static str> {
    if spec.security.network_enforcement == NetworkEnforcement::Required && !features.is_confined {
        Some("it requires enforced egress, and the egress of in-process code can only be declared")
    } else if spec.security.risk >= Risk::R3 && !features.previews {
        Some("its risk requires a preview, and it gives none")
    } else if spec.security.reversibility == Reversibility::Reversible && !features.undoes {
        Some("it is said to be reversible, and gives no undo")
    } else {
        None
    }
}
