//! Builds the catalog from the configuration and a schema, and gives a reason for everything that it leaves out.

mod access;
mod checked_sql;
mod draft;
mod fill;
mod filter;
mod findings;
mod link;
mod marked_columns;
mod marks;
mod meaning;
mod writable;

use std::{collections::HashMap, sync::Arc};

use ambit_core::{Audience, KeyPath, Problem, Resource, spelling::hint, text::quoted};
use indexmap::IndexMap;
use jiff::tz::TimeZone;

use self::{
    access::warn_of_open_grants,
    draft::EntityDraft,
    link::{Drafts, Links, target_is_withheld},
    marked_columns::MarkedColumns,
};
pub(crate) use self::{checked_sql::CheckedSql, findings::Findings, link::MAX_OWNERS};
use super::{
    Catalog,
    entity::Entity,
    owners::{DeclaredRelation, EntityRows, Owners},
    quota::Quotas,
};
use crate::{
    config::{EntitySpec, EntitySpecs, TenantSpec},
    schema::{ForeignKey, ReferentialAction, Schema},
};

pub(crate) struct CatalogBuilder<'a> {
    pub(crate) schema: &'a Schema,
    pub(crate) specs: &'a EntitySpecs,
    /// The entities or tables to offer. An empty list offers all.
    pub(crate) grants: &'a [String],
    pub(crate) time_zone: &'a TimeZone,
}

impl CatalogBuilder<'_> {
    pub(crate) fn build(&self, checked: &CheckedSql<'_>, findings: &mut Findings) -> Catalog {
        let marked = MarkedColumns::of(self.specs, self.schema);
        let mut drafts = Drafts::new();
        for (name, spec) in self.specs {
            let draft =
                EntityDraft::resolve(name, spec, &marked, self.schema, self.time_zone, checked, findings);
            if let Some(mut draft) = draft {
                draft.mark_writable(self.schema, findings);
                drafts.insert(name, draft);
            }
        }
        let links = Links::resolve(self.specs, &drafts, findings);
        let owners = self.owners(&drafts, &links);
        self.report_unlisted(&drafts, findings);

        let mut entities = IndexMap::new();
        for (name, draft) in drafts {
            if owners.has_tenants && draft.spec.shared && draft.spec.is_written() {
                let why = "every tenant reads a shared entity, so none may write it";
                findings.mistake(&draft.at.join("writable"), why);
            } else if draft.spec.is_written()
                && !draft.info.is_per_tenant
                && self.schema.has_tables_per_tenant()
            {
                let why = "a write to this table could cascade into every tenant's own, so only an operation can make it";
                findings.mistake(&draft.at.join("writable"), why);
            }
            if links.table(name).is_some_and(|table| table.has_several_tenants()) && draft.spec.is_written() {
                findings.mistake(
                    &draft.at.join("writable"),
                    "its rows can belong to several tenants, so none may write it",
                );
            }
            if self.is_granted(name) {
                entities.extend(
                    self.entity(draft, &links, &owners, findings).map(|entity| (name.into(), entity)),
                );
            } else {
                findings.leave_out(name, "`database.grants` does not list it");
            }
        }
        findings.problems.extend(warn_of_open_grants(&entities));
        let granted = || self.specs.iter().filter(|(name, _)| self.is_granted(name)).map(|(_, spec)| spec);
        let roles = granted().flat_map(|spec| spec.roles.values()).map(|roles| Audience::any_of(roles));
        Catalog {
            entities,
            time_zone: self.time_zone.clone(),
            owners: owners.into(),
            quotas: Quotas::default(),
            creation_time_columns: HashMap::new(),
            language: None,
            examples: Vec::new(),
            audience: Audience::of_all(&Vec::from_iter(roles)),
            declares_writes: granted().any(|spec| spec.is_written() && !spec.is_from_contract),
            has_mismatches: false,
            schema_version: self.schema.version.clone(),
        }
    }

    fn is_granted(&self, entity: &str) -> bool {
        let table = self.specs.get(entity).and_then(|spec| spec.table.as_ref());
        self.grants.is_empty() || self.grants.iter().any(|grant| grant == entity || Some(grant) == table)
    }

    /// `None` if it is withheld.
    fn entity(
        &self,
        mut draft: EntityDraft<'_>,
        links: &Links,
        owners: &Owners,
        findings: &mut Findings,
    ) -> Option<Entity> {
        let table = links.table(draft.name)?.clone();
        let mut relations = Vec::new();
        for relation in links.relations.get(draft.name).into_iter().flatten() {
            if links.table(&relation.target).is_none() {
                draft.leave_out(&relation.name, target_is_withheld(&relation.target), findings);
            } else if self.is_granted(&relation.target) {
                relations.push(relation.clone());
            }
        }
        for column in owners.unchecked_references(&table.name) {
            if let Some(field) = draft.field_named(column).filter(|field| field.writable) {
                field.writable = false;
                draft.leave_out(column, "it is not writable, because its relation is left out", findings);
            }
        }
        let is_writable = draft.spec.is_written();
        if is_writable && !owners.unchecked_owner_keys(&table.name).is_empty() {
            let why = "rows are not created or deleted, because the rows that get their tenant through them \
                cannot be found";
            draft.leave_out("writable", why, findings);
        }
        let writes = draft.write_rules(findings);
        let cascades_to = (is_writable && writes.soft_delete.is_none())
            .then(|| owners.reached_by_deleting(&table.name, self.schema));
        Some(Entity {
            name: Resource::new(draft.name),
            cascades_to: cascades_to.unwrap_or_default(),
            description: draft.spec.description.clone().or_else(|| draft.info.description.clone()),
            title: draft.title(findings).map(Arc::new),
            measures: draft.spec.measures.clone(),
            row_id: draft.info.row_id.clone().map(Arc::new),
            hidden_search_columns: draft
                .spec
                .hidden_search_columns
                .iter()
                .filter_map(|name| draft.column(name).ok())
                .collect(),
            scopes: draft.spec.scopes.clone(),
            writes,
            is_from_contract: draft.spec.is_from_contract,
            fields: draft.fields,
            key: draft.key,
            table,
            relations,
        })
    }

    /// A withheld entity counts too, so that losing it relaxes none of the checks on a write.
    fn owners(&self, drafts: &Drafts<'_>, links: &Links) -> Owners {
        let mut owners = Owners { has_tenants: self.schema.has_tables_per_tenant(), ..Owners::default() };
        for (name, spec) in self.specs {
            owners.has_tenants |= spec.tenant.is_some();
            match (links.table(name), drafts.get(name.as_str())) {
                (Some(table), _) => {
                    let granted = self.is_granted(name).then(|| Resource::new(name.as_str()));
                    let rows = EntityRows { name: granted, rows: table.clone() };
                    owners.entities.entry(table.name.clone()).or_default().push(rows);
                }
                (None, Some(draft)) => _ = owners.withheld_tables.insert(draft.info.name.clone()),
                (None, None) => owners.has_missing_table = true,
            }
            add_relations(&mut owners, name, spec, drafts, links);
        }
        owners
    }

    fn report_unlisted(&self, drafts: &Drafts<'_>, findings: &mut Findings) {
        let mut listed = HashMap::<&str, Vec<&str>>::new();
        for draft in drafts.values() {
            let columns = draft.spec.fields.iter().map(|name| draft.spelling_of(name));
            listed.entry(&draft.info.name).or_default().extend(columns);
        }
        for table in &self.schema.tables {
            let Some(fields) = listed.get(table.name.as_str()) else {
                findings.leave_out(&table.name, "no entity names this table");
                continue;
            };
            for column in table.column_names().filter(|column| !fields.contains(column)) {
                let name = format!("{}.{column}", table.name);
                findings.leave_out(name, "no entity lists this column in its `fields`");
            }
        }
        self.schema.unusable.iter().for_each(|(name, why)| findings.leave_out(name, why));
    }
}

fn add_relations(owners: &mut Owners, entity: &str, spec: &EntitySpec, drafts: &Drafts<'_>, links: &Links) {
    let draft = drafts.get(entity);
    for (name, declared) in &spec.relations {
        let gives_tenant = matches!(&spec.tenant, Some(TenantSpec::Via { via }) if via == name);
        if let (Some(draft), Some(relation), Some(target)) =
            (draft, links.relation(entity, name), links.table(&declared.to))
        {
            let pairs =
                relation.link.pairs.iter().map(|(here, there)| (here.name.clone(), there.name.clone()));
            let (columns, target_columns) = pairs.unzip();
            let key = ForeignKey {
                columns,
                target: target.name.clone(),
                target_columns,
                on_delete: ReferentialAction::Restrict,
                on_update: ReferentialAction::Restrict,
                only_if: relation
                    .link
                    .only_if
                    .iter()
                    .map(|(column, code)| (column.name.clone(), code.clone()))
                    .collect(),
            };
            let from = draft.info.name.clone();
            owners.relations.push(DeclaredRelation { from, key, target: target.clone(), gives_tenant });
            continue;
        }
        if let Some(draft) = draft {
            let columns = declared.own_columns().map(|column| draft.spelling_of(column).into());
            owners.unchecked_references.entry(draft.info.name.clone()).or_default().extend(columns);
        }
        if let Some(owner) = drafts.get(declared.to.as_str()).filter(|_| gives_tenant) {
            let columns = declared.on.values().map(|column| owner.spelling_of(column).into());
            owners.unchecked_owner_keys.entry(owner.info.name.clone()).or_default().extend(columns);
        }
    }
}

/// The names that a grant may use: each entity's own, and its table's.
pub(crate) fn names_of(specs: &EntitySpecs) -> impl Iterator<Item = &str> + Clone {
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
