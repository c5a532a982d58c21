//! An app's own description of itself, the AgentContract → the catalog that `ambit.toml` would give, and its tools.

mod columns;
mod doubts;
mod entities;
mod executor;
mod form;
mod limits;
mod manifest;
mod own_transport;
mod read;
mod sort;
mod tools;
mod write;

use std::{path::PathBuf, sync::Arc};

use ambit_core::{Key, KeyPath, Problem, text::quoted};
use ambit_engine::{Capability, Dropped, Tool};
pub use executor::{Catalog, Executor, InvalidContract, Listing};
use indexmap::IndexMap;
pub use manifest::Manifest;
pub use own_transport::{Comparison, Condition, Order, Read, Total, Transport};
use schemars::JsonSchema;
use serde::Deserialize;

use self::{entities::Reach, sort::Work, tools::AppTool};
use crate::{
    Database, DatabaseError, DatabaseSpec, Survey,
    catalog::{Specs, check_grants, names_of},
    quota::Cap,
    tools::Source,
};

/// `[contract]`, as it was written.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ContractSpec {
    pub file: Option<PathBuf>,
    allow_server_writes: bool,
    limits: IndexMap<String, Cap>,
    /// A statement that gives the tenant's plan.
    plan: Option<String>,
}

pub struct Contract<'a> {
    pub manifest: Arc<Manifest>,
    pub spec: &'a ContractSpec,
}

impl Contract<'_> {
    /// Of the contract's entities and the operator's own, with the contract's tools.
    pub async fn survey(
        &self,
        database: &Arc<dyn Database>,
        settings: &DatabaseSpec,
        own: &Specs,
    ) -> Result<(Survey, Capability), DatabaseError> {
        let (schema, at) = (database.schema().await?, KeyPath::of("contract"));
        let reach = if self.spec.allow_server_writes { Reach::Writes } else { Reach::Relations };
        let (mut specs, dropped) = self.manifest.entity_specs(&schema, reach);
        let taken = own.keys().filter(|name| self.manifest.entity(name).is_some());
        let mut problems = Vec::from_iter(taken.map(|name| {
            KeyPath::of("entities").join(name.as_str()).error("the contract has an entity of this name")
        }));
        specs.extend(own.clone());
        problems.extend(self.doubts(&schema, &specs).into_iter().map(|doubt| at.warning(doubt)));
        let qualified = self.manifest.qualified_tables();
        problems.extend(check_grants(
            &settings.grants,
            self.manifest.names().chain(qualified.iter().map(String::as_str)).chain(names_of(&specs)),
        ));
        problems.extend(
            dropped.iter().map(|Dropped { name, reason }| {
                at.warning(format!("{} is left out: {reason}", quoted(name)))
            }),
        );
        if self.manifest.agent.entities.is_empty()
            && self.manifest.agent.tools.is_empty()
            && self.manifest.agent.rpcs.is_empty()
        {
            problems.push(at.warning("the manifest's `agent` has no entities, tools or RPCs"));
        }

        let granted =
            DatabaseSpec { grants: self.manifest.with_granted_keys(&settings.grants), ..settings.clone() };
        let mut survey = Survey::within(&schema, &**database, &granted, &specs).await;
        problems.extend(survey.problems.into_iter().map(|problem| relocated(problem, own)));
        if let Some(catalog) = Arc::get_mut(&mut survey.catalog) {
            catalog.stamps = self.manifest.stamps(&schema);
            catalog.quotas = self.quotas(&schema, &**database, &mut problems).await;
        }
        let source = Source {
            catalog: survey.catalog.clone(),
            database: database.clone(),
            settings: settings.clone(),
        };
        let capability = self.capability(source.into(), &mut problems).await;
        Ok((
            Survey { catalog: survey.catalog, problems, dropped: [dropped, survey.dropped].concat() },
            capability,
        ))
    }

    async fn capability(&self, source: Arc<Source>, problems: &mut Vec<Problem>) -> Capability {
        let (served, mut unserved) = self.manifest.sort(&source.catalog, self.spec.allow_server_writes);
        let (mut tools, at) = (Vec::<Arc<dyn Tool>>::new(), KeyPath::of("contract"));
        for tool in served {
            let (name, stays) = (
                tool.id.name().to_owned(),
                matches!(&tool.work, Work::Call(call) if call.writes && call.is_a_tool),
            );
            let is_a_call = matches!(tool.work, Work::Call(_));
            match AppTool::new(tool, &source, &self.manifest, &at).await {
                Ok(tool) => {
                    let unscoped = format!(
                        "{} calls a function of the app's, which Ambit cannot keep to a tenant",
                        quoted(&name)
                    );
                    problems.extend(is_a_call.then(|| at.warning(unscoped)));
                    let warnings = tool.warnings().await;
                    problems
                        .extend(warnings.iter().map(|why| at.warning(format!("{}: {why}", quoted(&name)))));
                    tools.push(Arc::new(tool));
                }
                Err(found) => {
                    problems.extend(found.iter().map(|problem| {
                        at.warning(format!("{} is not served: {}", quoted(&name), problem.message))
                    }));
                    if stays {
                        unserved.client_tools.push(name);
                    } else {
                        unserved
                            .dropped
                            .push(Dropped { name, reason: "the database cannot call its function".into() });
                    }
                }
            }
        }
        let manifest = ambit_engine::Manifest {
            name: "contract".into(),
            version: env!("CARGO_PKG_VERSION").into(),
            ..Default::default()
        };
        Capability {
            manifest,
            instructions: self.manifest.instructions(),
            tools,
            unserved,
            ..Capability::default()
        }
    }
}

impl Manifest {
    pub fn entity_keys(&self) -> impl Iterator<Item = &str> + Clone {
        self.agent.entities.iter().map(|entity| entity.key.as_str())
    }

    /// The keys and tables of its entities, also of those that the database lacks.
    fn names(&self) -> impl Iterator<Item = &str> + Clone {
        self.entity_keys().chain(self.agent.entities.iter().map(|entity| entity.data.table.as_str()))
    }

    fn qualified_tables(&self) -> Vec<String> {
        self.agent.entities.iter().map(|entity| entity.data.qualified()).collect()
    }

    /// A grant may spell a table as the contract does, with or without its schema.
    fn with_granted_keys(&self, grants: &[String]) -> Vec<String> {
        let granted = self.agent.entities.iter().filter(|entity| {
            grants.contains(&entity.data.table) || grants.contains(&entity.data.qualified())
        });
        grants.iter().chain(granted.map(|entity| &entity.key)).cloned().collect()
    }
}

/// A problem with one of the contract's entities has no line of its own in the configuration.
fn relocated(problem: Problem, own: &Specs) -> Problem {
    match problem.at.keys() {
        [_, Key::Name(entity), ..] if !own.contains_key(entity) => Problem {
            message: format!("{}: {}", problem.at, problem.message),
            at: KeyPath::of("contract"),
            ..problem
        },
        _ => problem,
    }
}
