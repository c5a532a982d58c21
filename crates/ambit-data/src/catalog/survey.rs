//! Building the catalog, and accounting for everything that is not in it.

use std::{collections::HashMap, sync::Arc};

use ambit_core::{KeyPath, Problem, Resource, spelling::hint, text::quoted};
use ambit_engine::Dropped;
use indexmap::IndexMap;
use jiff::tz::TimeZone;

use super::{
    Catalog, Entity, Owners,
    entity::{ColumnsRead, Draft},
    link::Linker,
};
use crate::{Database, DatabaseError, DatabaseSpec, EntitySpec, Schema, quota::Quotas};

pub(crate) type Specs = IndexMap<String, EntitySpec>;

/// The contract, held against the live schema.
pub struct Survey {
    /// It must not be served if any problem is an error.
    pub catalog: Arc<Catalog>,
    pub problems: Vec<Problem>,
    /// Tables, entities and columns that no caller can reach. Their names are for the operator alone.
    pub dropped: Vec<Dropped>,
}

impl Survey {
    pub async fn take(
        database: &dyn Database,
        settings: &DatabaseSpec,
        specs: &Specs,
    ) -> Result<Self, DatabaseError> {
        let schema = database.schema().await?;
        let mut survey = Self::within(&schema, database, settings, specs).await;
        survey.problems.extend(check_grants(&settings.grants, names_of(specs)));
        Ok(survey)
    }

    pub(crate) async fn within(
        schema: &Schema,
        database: &dyn Database,
        settings: &DatabaseSpec,
        specs: &Specs,
    ) -> Self {
        let mut reads = ColumnsRead::new();
        for (name, spec) in specs {
            let Some(table) = schema.table(spec.table.as_deref().unwrap_or(name)) else { continue };
            for computed in spec.computed.values() {
                let read = database.columns_read(table, &computed.sql).await;
                reads.insert((table.name.clone(), computed.sql.clone()), read);
            }
        }
        Self::of(schema, &settings.grants, &settings.time_zone, specs, &reads)
    }

    /// For a schema that no database stands behind.
    pub(crate) fn imagined(schema: &Schema, grants: &[String], specs: &Specs) -> Self {
        Self::of(schema, grants, &TimeZone::UTC, specs, &ColumnsRead::new())
    }

    fn of(schema: &Schema, grants: &[String], zone: &TimeZone, specs: &Specs, reads: &ColumnsRead) -> Self {
        let (mut drafts, mut problems) = (IndexMap::new(), Vec::new());
        for (name, spec) in specs {
            let draft = Draft::resolve(name, spec, schema, reads, &mut problems);
            drafts.extend(draft.map(|draft| (name.as_str(), draft)));
        }
        let mut linked = Linker::link(specs, &drafts, zone, &mut problems);
        let mut dropped = unlisted(schema, &drafts);

        let is_granted = |name: &str| {
            let table = specs.get(name).and_then(|spec| spec.table.as_deref());
            grants.is_empty() || grants.iter().any(|grant| grant == name || Some(grant.as_str()) == table)
        };
        let owners = Arc::new(Owners::of(drafts.keys().copied(), &linked, is_granted));
        let mut entities = IndexMap::new();
        for (name, draft) in drafts {
            let Some((table, mut relations)) = linked.remove(name) else { continue };
            let is_writable = !draft.spec.writable.is_empty();
            if is_writable && owners.has_tenants && !table.is_scoped() {
                problems.push(
                    draft
                        .at
                        .join("writable")
                        .error("every tenant reads a shared entity, so none may write it"),
                );
            }
            if !is_granted(name) {
                dropped
                    .push(Dropped { name: name.into(), reason: "`database.grants` does not list it".into() });
                continue;
            }
            relations.retain(|relation| is_granted(&relation.target));
            let entity = Entity {
                name: Resource::new(name),
                cascades_to: if is_writable {
                    owners.reached_by_deleting(&table.name, schema)
                } else {
                    Vec::new()
                },
                description: draft.spec.description.clone().or_else(|| draft.info.description.clone()),
                row_id: draft.info.row_id.clone().map(Arc::new),
                search_unseen: draft
                    .spec
                    .search_unseen
                    .iter()
                    .filter_map(|name| draft.column(name, &draft.at, &mut problems))
                    .collect(),
                scopes: draft.spec.scopes.clone(),
                is_contracts: draft.spec.is_contracts,
                fields: draft.fields,
                key: draft.key,
                table,
                relations,
            };
            entities.insert(name.to_owned(), entity);
        }
        Self {
            catalog: Catalog {
                entities,
                time_zone: zone.clone(),
                owners,
                quotas: Quotas::default(),
                stamps: Default::default(),
            }
            .into(),
            problems,
            dropped,
        }
    }
}

/// What a grant may name.
pub(crate) fn names_of(specs: &Specs) -> impl Iterator<Item = &str> + Clone {
    specs.iter().flat_map(|(name, spec)| spec.table.iter().chain([name])).map(String::as_str)
}

pub(crate) fn check_grants<'a>(
    grants: &[String],
    known: impl Iterator<Item = &'a str> + Clone,
) -> Vec<Problem> {
    let unknown = grants.iter().enumerate().filter(|(_, grant)| known.clone().all(|name| name != *grant));
    let report = |(index, name): (usize, &String)| {
        let at = KeyPath::of("database").join("grants").join(index);
        at.error(format!("there is no entity {}.{}", quoted(name), hint(name, known.clone())))
    };
    unknown.map(report).collect()
}

fn unlisted(schema: &Schema, drafts: &IndexMap<&str, Draft<'_>>) -> Vec<Dropped> {
    let mut listed = HashMap::<&str, Vec<&str>>::new();
    for draft in drafts.values() {
        listed
            .entry(&draft.info.name)
            .or_default()
            .extend(draft.fields.iter().map(|field| &*field.column.name));
    }
    let mut dropped = Vec::new();
    let mut drop = |name: String, reason: &str| dropped.push(Dropped { name, reason: reason.into() });
    for table in &schema.tables {
        let Some(fields) = listed.get(table.name.as_str()) else {
            drop(table.name.clone(), "no entity names this table");
            continue;
        };
        for column in table.column_names().filter(|column| !fields.contains(column)) {
            drop(format!("{}.{column}", table.name), "no entity lists this column in its `fields`");
        }
    }
    schema.unusable.iter().for_each(|(table, why)| drop(table.clone(), why));
    dropped
}
