//! Tying entities together: relations, and the chains of `via` that lead to a tenant.

use std::{collections::HashMap, sync::Arc};

use ambit_core::{Audience, KeyPath, Problem, spelling::hint, text::quoted};
use indexmap::IndexMap;
use jiff::tz::TimeZone;

use super::{Link, Relation, Table, Tenancy, entity::Draft};
use crate::{
    EntitySpec,
    spec::{RelationSpec, TenantSpec},
};

/// With the joins that a plan may have, this stays well inside what a database accepts.
pub(crate) const MAX_OWNERS: usize = 16;

pub(super) struct Linker<'a> {
    specs: &'a IndexMap<String, EntitySpec>,
    drafts: &'a IndexMap<&'a str, Draft<'a>>,
    zone: &'a TimeZone,
    problems: &'a mut Vec<Problem>,
    relations: HashMap<&'a str, Vec<Relation>>,
    /// `None` for an entity whose mistake has been reported.
    tables: HashMap<&'a str, Option<Arc<Table>>>,
    /// The entities whose owners are being followed.
    trail: Vec<&'a str>,
}

/// The table and relations of each entity that has no mistake in its tenancy.
pub(super) type Linked = HashMap<String, (Arc<Table>, Vec<Relation>)>;

impl<'a> Linker<'a> {
    pub(super) fn link(
        specs: &'a IndexMap<String, EntitySpec>,
        drafts: &'a IndexMap<&'a str, Draft<'a>>,
        zone: &'a TimeZone,
        problems: &'a mut Vec<Problem>,
    ) -> Linked {
        let (relations, tables) = (HashMap::new(), HashMap::new());
        let mut linker = Self { specs, drafts, zone, problems, relations, tables, trail: Vec::new() };
        for (name, draft) in drafts {
            let relations =
                draft.spec.relations.iter().filter_map(|(name, spec)| linker.relation(draft, name, spec));
            let relations = relations.collect();
            linker.relations.insert(name, relations);
        }
        let tables: Vec<_> = drafts.keys().filter_map(|name| Some((*name, linker.table(name)?))).collect();
        let with_relations = |(name, table): (&str, _)| {
            (name.to_owned(), (table, linker.relations.remove(name).unwrap_or_default()))
        };
        tables.into_iter().map(with_relations).collect()
    }

    fn relation(&mut self, from: &Draft<'_>, name: &str, spec: &RelationSpec) -> Option<Relation> {
        let at = from.at.join("relations").join(name);
        if !self.specs.contains_key(&spec.to) {
            let hint = hint(&spec.to, self.specs.keys().map(String::as_str));
            return self.refuse(&at.join("to"), format!("there is no entity {}.{hint}", quoted(&spec.to)));
        }
        let target = self.drafts.get(spec.to.as_str())?;
        let pairs = spec.on.iter().map(|(here, there)| {
            let at = at.join("on").join(here.as_str());
            from.column(here, &at, self.problems).zip(target.column(there, &at, self.problems))
        });
        let pairs: Vec<_> = pairs.collect();
        let pairs: Arc<[_]> = pairs.into_iter().collect::<Option<_>>()?;
        if pairs.is_empty() || !target.is_unique_for_a_tenant(pairs.iter().map(|(_, there)| there)) {
            let to = quoted(&spec.to);
            let why = format!("a relation leads to one row, and these columns are no unique key of {to}");
            return self.refuse(&at.join("on"), why);
        }
        // Following a relation shows what its columns hold, on either side.
        let audience = Audience::of_all([
            &from.audience(pairs.iter().map(|(here, _)| &here.name)),
            &target.audience(pairs.iter().map(|(_, there)| &there.name)),
        ]);
        Some(Relation { name: name.to_owned(), target: spec.to.clone(), link: Link(pairs), audience })
    }

    fn table(&mut self, entity: &str) -> Option<Arc<Table>> {
        let (entity, draft) = self.drafts.get_key_value(entity)?;
        if let Some(known) = self.tables.get(entity) {
            return known.clone();
        }
        self.trail.push(entity);
        let tenancy = match &draft.spec.tenant {
            Some(TenantSpec::Column(_)) => draft.tenant_column.clone().map(Tenancy::Column),
            Some(TenantSpec::Via { via }) => self.owner(entity, draft, via),
            None => draft.spec.shared.then_some(Tenancy::Shared),
        };
        self.trail.pop();
        let filter = draft.filter(self.zone, self.problems);
        let table = tenancy.map(|tenancy| Arc::new(draft.table(tenancy, filter)));
        self.tables.insert(entity, table.clone());
        table
    }

    fn owner(&mut self, entity: &str, draft: &Draft<'_>, via: &str) -> Option<Tenancy> {
        let at = draft.at.join("tenant");
        if !draft.spec.relations.contains_key(via) {
            let hint = hint(via, draft.spec.relations.keys().map(String::as_str));
            return self
                .refuse(&at, format!("`via` names a relation, and none is named {}.{hint}", quoted(via)));
        }
        let relation = self.relations.get(entity)?.iter().find(|relation| relation.name == via)?;
        let (target, link) = (relation.target.clone(), relation.link.clone());
        if self.trail.contains(&target.as_str()) {
            return self.refuse(&at, "this chain of `via` is a circle, and reaches no tenant column".into());
        }
        let owner = self.table(&target)?;
        let owner_columns: Vec<_> = link.0.iter().map(|(_, there)| there.name.as_str()).collect();
        if !owner.is_scoped() {
            return self.refuse(&at, format!("{} is shared, so it gives no row a tenant", quoted(&target)));
        }
        if !self.drafts.get(target.as_str())?.is_unique(&owner_columns) {
            let target = quoted(&target);
            return self
                .refuse(&at, format!("rows of {target} that belong to different tenants could match"));
        }
        if owner.with_owners().count() > MAX_OWNERS {
            return self.refuse(&at, format!("a chain of `via` has at most {MAX_OWNERS} links"));
        }
        let columns: Vec<_> = link.0.iter().map(|(here, _)| &here.name).collect();
        self.problems.extend(draft.check_index(&columns, &at));
        Some(Tenancy::Via { owner, link })
    }

    fn refuse<T>(&mut self, at: &KeyPath, why: String) -> Option<T> {
        self.problems.push(at.error(why));
        None
    }
}
