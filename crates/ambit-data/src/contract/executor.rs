//! Runs a contract's reads for a program that fetches rows by its own means.

use std::{collections::BTreeSet, sync::Arc};

use ambit_core::{
    Error, Identity, Problem, Reason, Schema, Scope, policy::Denial, refusal::tenant_required, text::quoted,
};
use ambit_engine::{Dropped, Unserved};
use jiff::tz::TimeZone;
use serde_json::Value;

use super::{
    classify::{ServedTool, ToolKind},
    entities::MappingLevel,
    manifest::Manifest,
    read::ContractRead,
    transport::{Transport, TransportReader},
};
use crate::{
    catalog::{CatalogBuilder, CheckedSql, Findings, check_grants},
    execute::Deadline,
    plan::CatalogView,
};

/// A contract or a grant that is wrong. The text names each mistake.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct InvalidContract(String);

/// A contract's tools in three parts: the reads that an [`Executor`] runs, those that a client runs, and the rest.
/// It is cheap to clone.
#[derive(Clone)]
pub struct Catalog(Arc<Parts>);

struct Parts {
    manifest: Arc<Manifest>,
    entities: Arc<crate::catalog::Catalog>,
    instructions: String,
    reads: Vec<Entry>,
    unserved: Unserved,
}

struct Entry {
    listing: Listing,
    input: Schema,
    scopes: BTreeSet<Scope>,
    read: ContractRead,
}

/// A tool, as a model is told of it.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Listing {
    /// As the contract names it.
    pub name: String,
    /// As the contract describes it.
    pub description: String,
    /// The JSON Schema of its arguments.
    pub input_schema: Value,
}

impl Catalog {
    /// From an app's manifest, or its `agent` alone. Each grant is an entity's key or table; none narrows nothing.
    pub fn new(manifest: Value, grants: &[&str]) -> Result<Self, InvalidContract> {
        let manifest = Manifest::parse(manifest).map_err(InvalidContract)?;
        let grants = Vec::from_iter(grants.iter().map(ToString::to_string));
        let mut schema = crate::schema::Schema::default();
        manifest.agent.entities.iter().for_each(|entity| entity.add_assumed_table(&mut schema));
        let (specs, dropped) = manifest.entity_specs(&schema, MappingLevel::OneTable);
        let granted = manifest.with_granted_keys(&grants);
        let builder =
            CatalogBuilder { schema: &schema, specs: &specs, grants: &granted, time_zone: &TimeZone::UTC };
        let mut findings = Findings::default();
        let entities = builder.build(&CheckedSql::default(), &mut findings);

        let qualified = manifest.qualified_tables();
        let unknown = check_grants(&grants, manifest.names().chain(qualified.iter().map(String::as_str)));
        // The schema comes from the contract too, so a mismatch is a mistake in the contract.
        let mistakes = findings
            .problems
            .into_iter()
            .chain(findings.mismatches)
            .filter(Problem::is_error)
            .map(|problem| format!("{}: {}", problem.at, problem.message));
        let mistakes = Vec::from_iter(
            unknown.into_iter().map(|problem| format!("in the grants: {}", problem.message)).chain(mistakes),
        );
        if !mistakes.is_empty() {
            return Err(InvalidContract(mistakes.join("\n")));
        }

        let (served, mut unserved) = manifest.classify(&entities, &granted, false);
        let mut reads = Vec::new();
        for ServedTool { id, description, input_schema, scopes, kind } in served {
            let name = id.name().to_owned();
            match (kind, Schema::compile(&input_schema)) {
                (ToolKind::Read(read), Ok(input)) => reads.push(Entry {
                    listing: Listing { name, description, input_schema },
                    input,
                    scopes,
                    read,
                }),
                (ToolKind::Withheld { reason, .. }, _) => unserved.dropped.push(Dropped { name, reason }),
                _ => unserved.dropped.push(Dropped {
                    name,
                    reason: "an executor reads entities, and calls no function".into(),
                }),
            }
        }
        let withheld = specs.keys().filter(|key| !entities.entities.contains_key(*key));
        unserved.dropped.extend(
            withheld
                .map(|key| Dropped { name: key.clone(), reason: "it is not granted".into() })
                .chain(dropped),
        );
        Ok(Self(Arc::new(Parts {
            instructions: manifest.instructions(),
            manifest: manifest.into(),
            entities: entities.into(),
            reads,
            unserved,
        })))
    }

    /// The persona and the domain notes.
    pub fn instructions(&self) -> &str {
        &self.0.instructions
    }

    /// The tools that an [`Executor`] handles.
    pub fn tools(&self) -> impl Iterator<Item = &Listing> {
        self.0.reads.iter().map(|entry| &entry.listing)
    }

    /// The names of the tools that a client with a user interface runs itself. Every write is among them.
    pub fn client_tools(&self) -> &[String] {
        &self.0.unserved.client_tools
    }

    /// Each tool, entity and field that is left out, with the reason. This is for the operator, not for tenants.
    pub fn dropped(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.unserved.dropped.iter().map(|dropped| (dropped.name.as_str(), dropped.reason.as_str()))
    }
}

/// Runs a catalog's reads for one actor. It holds no credentials, applies no rules and keeps no record.
pub struct Executor {
    catalog: Catalog,
    reader: TransportReader,
    actor: Identity,
}

impl Executor {
    /// The transport must be bound to the actor's tenant. Days begin in the actor's time zone, and a permission
    /// of the contract requires the actor's scope `feature:action`.
    pub fn new(catalog: &Catalog, transport: impl Transport, actor: Identity) -> Self {
        Self {
            reader: TransportReader { transport: Box::new(transport), manifest: catalog.0.manifest.clone() },
            catalog: catalog.clone(),
            actor,
        }
    }

    /// Whether this is one of [`Catalog::tools`].
    pub fn handles(&self, tool: &str) -> bool {
        self.entry(tool).is_some()
    }

    /// Gives what the same tool gives through the gate. The transport has 60 seconds.
    pub async fn execute(&self, tool: &str, arguments: Value) -> Result<Value, Error> {
        let entry = self
            .entry(tool)
            .ok_or_else(|| Error::new(Reason::UNKNOWN_TOOL, format!("There is no tool {}.", quoted(tool))))?;
        let Identity { tenant, roles, scopes, time_zone: zone, .. } = &self.actor;
        if !entry.scopes.is_subset(scopes) {
            return Err(Denial::ScopeMissing(entry.scopes.difference(scopes).cloned().collect()).to_error());
        }
        let read_plan = {
            let view =
                CatalogView { catalog: &self.catalog.0.entities, roles, scopes, zone, may_reach: &|_| true };
            entry.read.plan(view, entry.input.admit(arguments)?, |_, _| true)?
        };
        if tenant.is_none() && read_plan.queries.needs_tenant() {
            return Err(tenant_required());
        }
        read_plan.queries.run(&self.reader, &Deadline::for_internal_query()).await
    }

    fn entry(&self, tool: &str) -> Option<&Entry> {
        self.catalog.0.reads.iter().find(|entry| entry.listing.name == tool)
    }
}
