//! Links entities to each other: their relations, and the chains of `via` that lead to a tenant.

use std::{collections::HashMap, sync::Arc};

use ambit_core::{Audience, KeyPath, spelling::hint, text::quoted};
use indexmap::IndexMap;
use jiff::tz::TimeZone;
use serde_json::Value;

use super::{draft::EntityDraft, findings::Findings};
use crate::{
    catalog::{
        entity::Relation,
        table::{Link, Table, Tenancy},
    },
    config::{EntitySpecs, RelationSpec, TenantSpec},
    schema::Column,
    value::{Code, Literal},
};

/// The longest chain of `via`. With the joins that a plan may have, this stays within what a database accepts.
pub(crate) const MAX_OWNERS: usize = 16;

pub(super) type Drafts<'a> = IndexMap<&'a str, EntityDraft<'a>>;

/// Both maps are keyed by the entity's name.
#[derive(Default)]
pub(super) struct Links {
    /// The relations whose columns still fit, even if an entity on either side is withheld.
    pub(super) relations: HashMap<String, Vec<Relation>>,
    /// `None` for an entity that is withheld.
    tables: HashMap<String, Option<Arc<Table>>>,
}

impl Links {
    pub(super) fn resolve(specs: &EntitySpecs, drafts: &Drafts<'_>, findings: &mut Findings) -> Self {
        let mut linker = Linker { specs, drafts, findings, links: Self::default(), chain: Vec::new() };
        for (entity, draft) in drafts {
            let declared = draft.spec.relations.iter();
            let relations = declared.filter_map(|(name, spec)| linker.relation(draft, name, spec)).collect();
            linker.links.relations.insert((*entity).into(), relations);
        }
        for entity in drafts.keys() {
            linker.table(entity);
        }
        linker.links
    }

    /// `None` if the entity is withheld.
    pub(super) fn table(&self, entity: &str) -> Option<&Arc<Table>> {
        self.tables.get(entity)?.as_ref()
    }

    pub(super) fn relation(&self, entity: &str, name: &str) -> Option<&Relation> {
        self.relations.get(entity)?.iter().find(|relation| relation.name == name)
    }
}

struct Linker<'a> {
    specs: &'a EntitySpecs,
    drafts: &'a Drafts<'a>,
    findings: &'a mut Findings,
    links: Links,
    /// The entities whose `via` is being followed, to detect a circle.
    chain: Vec<&'a str>,
}

impl Linker<'_> {
    fn relation(&mut self, from: &EntityDraft<'_>, name: &str, spec: &RelationSpec) -> Option<Relation> {
        let at = from.at.join("relations").join(name);
        if !self.specs.contains_key(&spec.to) {
            let hint = hint(&spec.to, self.specs.keys().map(String::as_str));
            self.findings.mistake(&at.join("to"), format!("there is no entity {}.{hint}", quoted(&spec.to)));
            return None;
        }
        let relation = self.match_columns(from, name, spec, &at);
        relation.map_err(|why| from.leave_out(name, why, self.findings)).ok()
    }

    /// The error says why the relation is left out.
    fn match_columns(
        &mut self,
        from: &EntityDraft<'_>,
        name: &str,
        spec: &RelationSpec,
        at: &KeyPath,
    ) -> Result<Relation, String> {
        let target = self.drafts.get(spec.to.as_str()).ok_or_else(|| target_is_withheld(&spec.to))?;
        let pairs = spec.on.iter().map(|(here, there)| {
            let [own, other] = [from.column(here), target.column(there)].map(|column| {
                column.inspect_err(|why| self.findings.mismatch(&at.join("on").join(here.as_str()), why))
            });
            Ok((own?, other?))
        });
        // Collected first, so that every missing column is reported.
        let pairs: Vec<Result<_, String>> = pairs.collect();
        let pairs: Arc<[_]> = pairs.into_iter().collect::<Result<_, _>>()?;
        if pairs.is_empty() || !target.is_unique_for_a_tenant(pairs.iter().map(|(_, there)| there)) {
            let to = quoted(&spec.to);
            let why = format!("a relation leads to one row, and these columns are no unique key of {to}");
            self.findings.mismatch(&at.join("on"), &why);
            return Err(why);
        }
        let only_if = spec.filter.iter().map(|(name, value)| {
            type_test(from, name, value)
                .inspect_err(|why| self.findings.mismatch(&at.join("filter").join(name.as_str()), why))
        });
        let link = Link { pairs, only_if: only_if.collect::<Result<_, _>>()? };
        // Following a relation reveals what its columns hold, on either side.
        let audience = Audience::of_all([
            &from.audience(link.own_columns().map(|column| &column.name)),
            &target.audience(link.pairs.iter().map(|(_, there)| &there.name)),
        ]);
        Ok(Relation { name: name.to_owned(), target: spec.to.clone(), link, audience })
    }

    fn table(&mut self, entity: &str) -> Option<Arc<Table>> {
        let draft = self.drafts.get(entity)?;
        if let Some(known) = self.links.tables.get(entity) {
            return known.clone();
        }
        self.chain.push(draft.name);
        let tenancy = match (&draft.spec.tenant, &draft.tenant_column) {
            (Some(TenantSpec::Via { via }), _) => self.owner(draft, via),
            (_, Some(column)) => Ok(Tenancy::Column(column.clone())),
            _ if let Some(condition) = &draft.tenant_condition => Ok(Tenancy::Condition(condition.clone())),
            (None, _) if draft.info.is_per_tenant => Ok(Tenancy::WholeTable),
            (None, _) if draft.spec.shared => Ok(Tenancy::Shared),
            _ => Err("nothing says who owns its rows".into()),
        };
        self.chain.pop();
        let table = draft.withheld.clone().map_or(tenancy, Err).map(|tenancy| Arc::new(draft.table(tenancy)));
        let table = table.map_err(|why| self.findings.leave_out(entity, why)).ok();
        self.links.tables.insert(entity.into(), table.clone());
        table
    }

    /// The error says why the entity is withheld.
    fn owner(&mut self, draft: &EntityDraft<'_>, via: &str) -> Result<Tenancy, String> {
        let at = draft.at.join("tenant");
        if !draft.spec.relations.contains_key(via) {
            let hint = hint(via, draft.spec.relations.keys().map(String::as_str));
            return self
                .mistake(&at, format!("`via` names a relation, and none is named {}.{hint}", quoted(via)));
        }
        let Some(Relation { target, link, .. }) = self.links.relation(draft.name, via).cloned() else {
            return Err(format!(
                "it gets its tenant through the relation {}, which is left out",
                quoted(via)
            ));
        };
        let name = quoted(&target);
        if self.chain.contains(&target.as_str()) {
            return self.mistake(&at, "this chain of `via` is a circle, and reaches no tenant column".into());
        }
        let Some(owner) = self.table(&target) else {
            return Err(format!("it gets its tenant through {name}, which is withheld"));
        };
        if !owner.is_scoped() {
            return self.mistake(&at, format!("{name} is shared, so it gives no row a tenant"));
        }
        if owner.declared.is_per_tenant && !draft.info.is_per_tenant {
            return self
                .mistake(&at, format!("each tenant has its own {name}, so a key of it names no one tenant"));
        }
        let owner_columns: Vec<_> = link.pairs.iter().map(|(_, there)| there.name.as_str()).collect();
        if !self.drafts.get(target.as_str()).is_some_and(|owner| owner.is_unique(&owner_columns)) {
            let why = format!("rows of {name} that belong to different tenants could match");
            self.findings.mismatch(&at, &why);
            return Err(why);
        }
        if owner.with_owners().count() > MAX_OWNERS {
            return self.mistake(&at, format!("a chain of `via` has at most {MAX_OWNERS} links"));
        }
        let columns: Vec<_> = link.pairs.iter().map(|(here, _)| &here.name).collect();
        self.findings.problems.extend(draft.check_index(&columns, &at));
        Ok(Tenancy::Via { owner, link })
    }

    fn mistake(&mut self, at: &KeyPath, why: String) -> Result<Tenancy, String> {
        self.findings.mistake(at, &why);
        Err(why)
    }
}

/// A type column of a polymorphic association, and the value that it must have.
fn type_test(from: &EntityDraft<'_>, name: &str, value: &Value) -> Result<(Arc<Column>, Code), String> {
    let column = from.column(name)?;
    match Literal::for_column(value, &column, &TimeZone::UTC).map_err(|wanted| format!("write {wanted}"))? {
        Literal::Integer(code) => Ok((column, Code::Integer(code))),
        Literal::Text(code) => Ok((column, Code::Text(code))),
        _ => Err("a type column holds text or integers".into()),
    }
}

pub(super) fn target_is_withheld(target: &str) -> String {
    format!("it leads to {}, which is withheld", quoted(target))
}
