//! Serves an app from its own description of itself, the AgentContract: its entities become a catalog, as those in
//! `ambit.toml` do, and its tools become the gate's.

mod classify;
mod columns;
mod entities;
mod executor;
mod limits;
mod manifest;
mod parameters;
mod read;
mod tools;
mod transport;
mod warnings;
mod write;

use std::{path::PathBuf, sync::Arc};

use ambit_core::{Key, KeyPath, Problem, text::quoted};
use ambit_engine::{Capability, Dropped};
pub use executor::{Catalog, Executor, InvalidContract, Listing};
use indexmap::IndexMap;
pub use manifest::Manifest;
use schemars::JsonSchema;
use serde::Deserialize;
pub use transport::{Comparison, Condition, Order, Read, Total, Transport};

use self::{entities::MappingLevel, tools::ToolBuilder};
use crate::{
    catalog::{Cap, CatalogBuilder, Findings, check_grants, names_of},
    check::{SchemaReport, check_sql},
    config::{DatabaseSpec, EntitySpecs, Example},
    error::DatabaseError,
    execute::Database,
    schema::{OperatorSql, Schema},
    tools::DataSource,
};

/// `[contract]`, as it was written.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ContractSpec {
    pub file: Option<PathBuf>,
    allow_server_writes: bool,
    limits: IndexMap<String, Cap>,
    /// A statement that gives the tenant's plan.
    #[schemars(with = "Option<String>")]
    plan: Option<OperatorSql>,
}

pub struct Contract<'a> {
    pub manifest: Arc<Manifest>,
    pub spec: &'a ContractSpec,
}

impl Contract<'_> {
    /// Builds one catalog of the contract's entities and the operator's `own`, and the contract's tools.
    pub async fn check(
        &self,
        database: &Arc<dyn Database>,
        settings: &DatabaseSpec,
        own: &EntitySpecs,
        examples: &[Example],
    ) -> Result<(SchemaReport, Capability), DatabaseError> {
        let schema = &*database.schema().await?;
        let level =
            if self.spec.allow_server_writes { MappingLevel::Writes } else { MappingLevel::Relations };
        let (mut specs, dropped) = self.manifest.entity_specs(schema, level);
        specs.extend(own.clone());
        let mut problems = self.problems(schema, &specs, own, &settings.grants);
        problems.extend(dropped.iter().map(|Dropped { name, reason }| {
            KeyPath::of("contract").warning(format!("{} is left out: {reason}", quoted(name)))
        }));

        let grants = &self.manifest.with_granted_keys(&settings.grants);
        let builder = CatalogBuilder { schema, specs: &specs, grants, time_zone: &settings.time_zone };
        let mut findings = Findings { dropped, ..Findings::default() };
        let mut catalog = builder.build(&check_sql(&builder, &**database).await?, &mut findings);
        findings
            .problems
            .iter_mut()
            .chain(&mut findings.mismatches)
            .for_each(|problem| relocate(problem, own));
        findings.problems.splice(..0, problems);
        catalog.creation_time_columns = self.manifest.creation_time_columns(schema);
        catalog.quotas = self.quotas(schema, &**database, &mut findings).await?;
        catalog.check_meaning(&**database, settings, &specs, examples, &mut findings).await;
        let mut report = SchemaReport::new(catalog, findings);

        let (served, unserved) =
            self.manifest.classify(&report.catalog, grants, self.spec.allow_server_writes);
        let source = DataSource {
            catalog: report.catalog.clone(),
            database: database.clone(),
            settings: settings.clone(),
        };
        let mut builder =
            ToolBuilder { source: source.into(), manifest: &self.manifest, unserved, warnings: Vec::new() };
        let mut tools = Vec::new();
        for tool in served {
            tools.extend(builder.build(tool).await?);
        }
        report.problems.extend(builder.warnings);
        let manifest = ambit_engine::Manifest {
            name: "contract".into(),
            version: env!("CARGO_PKG_VERSION").into(),
            ..Default::default()
        };
        let instructions = self.manifest.instructions();
        Ok((
            report,
            Capability { manifest, instructions, tools, unserved: builder.unserved, ..Capability::default() },
        ))
    }

    fn problems(
        &self,
        schema: &Schema,
        specs: &EntitySpecs,
        own: &EntitySpecs,
        grants: &[String],
    ) -> Vec<Problem> {
        let at = KeyPath::of("contract");
        let taken = own.keys().filter(|name| self.manifest.entity(name).is_some());
        let mut problems = Vec::from_iter(taken.map(|name| {
            KeyPath::of("entities").join(name.as_str()).error("the contract has an entity of this name")
        }));
        problems.extend(self.warnings(schema, specs).into_iter().map(|warning| at.warning(warning)));
        let qualified = self.manifest.qualified_tables();
        let names = self.manifest.names().chain(qualified.iter().map(String::as_str)).chain(names_of(specs));
        problems.extend(check_grants(grants, names));
        let agent = &self.manifest.agent;
        if agent.entities.is_empty() && agent.tools.is_empty() && agent.rpcs.is_empty() {
            problems.push(at.warning("the manifest's `agent` has no entities, tools or RPCs"));
        }
        problems
    }
}

impl Manifest {
    pub fn entity_keys(&self) -> impl Iterator<Item = &str> + Clone {
        self.agent.entities.iter().map(|entity| entity.key.as_str())
    }

    /// The keys and tables of the contract's entities, including those that the database lacks.
    fn names(&self) -> impl Iterator<Item = &str> + Clone {
        self.entity_keys().chain(self.agent.entities.iter().map(|entity| entity.data.table.as_str()))
    }

    fn qualified_tables(&self) -> Vec<String> {
        self.agent.entities.iter().map(|entity| entity.data.qualified()).collect()
    }

    /// The grants, plus the key of each entity whose table they name, with or without its schema.
    fn with_granted_keys(&self, grants: &[String]) -> Vec<String> {
        let granted = self.agent.entities.iter().filter(|entity| {
            grants.contains(&entity.data.table) || grants.contains(&entity.data.qualified())
        });
        grants.iter().chain(granted.map(|entity| &entity.key)).cloned().collect()
    }
}

/// Moves a problem with one of the contract's entities to `[contract]`, because the entity has no line in the file.
fn relocate(problem: &mut Problem, own: &EntitySpecs) {
    if matches!(problem.at.keys(), [_, Key::Name(entity), ..] if !own.contains_key(entity)) {
        problem.message = format!("{}: {}", problem.at, problem.message);
        problem.at = KeyPath::of("contract");
    }
}
