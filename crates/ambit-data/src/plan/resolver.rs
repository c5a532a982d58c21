//! Resolves the names in a request to the catalog's, among those that the caller may see.

use std::{collections::BTreeSet, sync::Arc};

use ambit_core::{
    Error, ErrorCode, Reason, Resource, Role, Scope,
    policy::Denial,
    spelling::{find, folded, hint, nearest},
    text::{abridged, quoted},
};
use jiff::tz::TimeZone;
use serde_json::json;

use super::{
    limit::at_most,
    select::{Join, Operand, Select},
};
use crate::{
    catalog::{Catalog, Entity, Field, Relation},
    schema::Column,
    value::Format,
};

const UNKNOWN_ENTITY: Reason = Reason::new(ErrorCode::BadRequest, "unknown_entity");
const UNKNOWN_FIELD: Reason = Reason::new(ErrorCode::BadRequest, "unknown_field");
const MAX_PATH_DEPTH: usize = 8;
const MAX_JOINS: usize = 24;
const MAX_NAME_BYTES: usize = 1024;

/// The catalog as one caller sees it. It has their roles, scopes and zone, and not their tenant.
#[derive(Clone, Copy)]
pub(crate) struct CatalogView<'a> {
    pub(crate) catalog: &'a Catalog,
    pub(crate) roles: &'a BTreeSet<Role>,
    pub(crate) scopes: &'a BTreeSet<Scope>,
    pub(crate) zone: &'a TimeZone,
    /// Whether the rules could permit any call on an entity. If not, no error message names it.
    pub(crate) may_reach: &'a dyn Fn(&Resource) -> bool,
}

impl<'a> CatalogView<'a> {
    pub(crate) fn entity(self, typed: &str) -> Result<&'a Entity, Error> {
        self.entity_among(typed, |_| true)
    }

    pub(crate) fn entity_among(
        self,
        typed: &str,
        is_offered: impl Fn(&Entity) -> bool,
    ) -> Result<&'a Entity, Error> {
        let entities = &self.catalog.entities;
        let offered = entities.values().filter(|entity| is_offered(entity));
        let exact = entities.get(typed).filter(|entity| is_offered(entity));
        let Some(entity) = exact.or_else(|| find(typed, offered.clone(), |entity| entity.name.as_str()))
        else {
            let visible = offered.filter(|entity| self.may_name(entity)).map(|entity| entity.name.as_str());
            let message = format!("There is no entity {}.", quoted(typed));
            return Err(unknown(UNKNOWN_ENTITY, &message, typed, &Vec::from_iter(visible)));
        };
        self.require(&entity.scopes.read, entity).map(|()| entity)
    }

    /// Whether a message may name the entity.
    pub(crate) fn may_name(self, entity: &Entity) -> bool {
        entity.scopes.read.is_subset(self.scopes) && (self.may_reach)(&entity.name)
    }

    /// Fails if the caller lacks one of the scopes. If the rules deny the entity anyway, the scopes are not revealed.
    pub(super) fn require(self, scopes: &BTreeSet<Scope>, entity: &Entity) -> Result<(), Error> {
        match Vec::from_iter(scopes.difference(self.scopes).cloned()) {
            missing if missing.is_empty() => Ok(()),
            missing if (self.may_reach)(&entity.name) => Err(Denial::ScopeMissing(missing).to_error()),
            _ => Err(Denial::NoRule(Some(entity.name.clone())).to_error()),
        }
    }

    pub(crate) fn searched(self, entity: &'a Entity) -> impl Iterator<Item = &'a Arc<Column>> {
        self.fields(entity)
            .filter(|field| field.searched)
            .map(|field| &field.column)
            .chain(&entity.hidden_search_columns)
    }

    /// Plans a call that starts from one entity, and also returns every entity that the call touches.
    pub(crate) fn plan_from<T>(
        self,
        root: &'a Entity,
        plan: impl FnOnce(&mut Resolver<'a>) -> Result<T, Error>,
    ) -> Result<(T, Vec<Resource>), Error> {
        let mut resolver = Resolver { view: self, root, joins: Vec::new() };
        let planned = plan(&mut resolver).map_err(|error| resolver.hide_if_denied(error))?;
        Ok((planned, resolver.resources()))
    }

    pub(crate) fn fields(self, entity: &'a Entity) -> impl Iterator<Item = &'a Field> + Clone {
        entity.fields.iter().filter(move |field| field.audience.includes(self.roles))
    }

    /// The relations that the caller's roles allow. The rules judge their targets after planning.
    fn relations(self, entity: &'a Entity) -> impl Iterator<Item = &'a Relation> + Clone {
        entity.relations.iter().filter(move |relation| relation.audience.includes(self.roles))
    }

    pub(crate) fn visible_relations(
        self,
        entity: &'a Entity,
    ) -> impl Iterator<Item = (&'a Relation, &'a Entity)> {
        let with_target =
            move |relation: &'a Relation| Some((relation, self.catalog.entities.get(&relation.target)?));
        self.relations(entity).filter_map(with_target).filter(move |(_, target)| self.may_name(target))
    }

    pub(crate) fn sees_key(self, entity: &'a Entity) -> bool {
        entity.key.iter().all(|column| self.fields(entity).any(|field| field.column == *column))
    }

    pub(super) fn format(self, operand: &Operand) -> Format {
        operand.column.format(&self.catalog.time_zone, self.zone)
    }
}

/// Resolves the fields of one request, and collects the joins that they need.
pub(crate) struct Resolver<'a> {
    pub(super) view: CatalogView<'a>,
    pub(crate) root: &'a Entity,
    joins: Vec<(usize, &'a Relation, &'a Entity)>,
}

impl<'a> Resolver<'a> {
    /// Every entity that has been touched, the root first.
    fn resources(&self) -> Vec<Resource> {
        let mut resources = vec![self.root.name.clone()];
        for (_, _, entity) in &self.joins {
            if !resources.contains(&entity.name) {
                resources.push(entity.name.clone());
            }
        }
        resources
    }

    /// An error about an entity that the rules deny would reveal something about it, so the denial replaces it.
    fn hide_if_denied(&self, error: Error) -> Error {
        let withheld = self.resources().into_iter().find(|resource| !(self.view.may_reach)(resource));
        withheld.map_or(error, |resource| Denial::NoRule(Some(resource)).to_error())
    }

    /// Finds a field or a path, and rewrites it to its canonical spelling.
    pub(super) fn field(&mut self, path: &mut String) -> Result<Operand, Error> {
        at_most(MAX_NAME_BYTES, path.len(), "bytes in a field's name")?;
        let mut source = 0;
        let mut entity = self.root;
        let mut rest = path.as_str();
        let mut canonical = String::new();
        for depth in 1.. {
            if let Some(field) = find(rest, self.view.fields(entity), |field| field.column.field_name()) {
                *path = canonical + field.column.field_name();
                return Ok(Operand { source, column: field.column.clone() });
            }
            // Names may contain dots themselves, so each dot is tried as the end of the relation's name.
            let step = rest.match_indices('.').find_map(|(dot, _)| {
                let relation = find(&rest[..dot], self.view.relations(entity), |relation| &relation.name)?;
                Some((relation, self.view.catalog.entities.get(&relation.target)?, &rest[dot + 1..]))
            });
            // As in SQL, a field may start with its own entity's name.
            let unqualified = rest
                .split_once('.')
                .filter(|(name, _)| depth == 1 && folded(name) == folded(entity.name.as_str()));
            let Some((relation, target, remainder)) = step else {
                let Some((_, own)) = unqualified else { break };
                rest = own;
                continue;
            };
            at_most(MAX_PATH_DEPTH, depth, "relations in a path")?;
            (source, entity, rest) = (self.join(source, relation, target)?, target, remainder);
            canonical.extend([&relation.name, "."]);
        }
        Err(self.unknown_field(entity, path, &canonical, rest))
    }

    fn join(&mut self, from: usize, relation: &'a Relation, target: &'a Entity) -> Result<usize, Error> {
        self.view.require(&target.scopes.read, target)?;
        let known = self.joins.iter().position(|join| join.0 == from && std::ptr::eq(join.1, relation));
        let position = known.unwrap_or_else(|| {
            self.joins.push((from, relation, target));
            self.joins.len() - 1
        });
        at_most(MAX_JOINS, self.joins.len(), "different relations")?;
        Ok(position + 1)
    }

    fn unknown_field(&self, entity: &'a Entity, typed: &str, walked: &str, rest: &str) -> Error {
        let view = self.view;
        let own = view.fields(entity).map(|field| field.column.field_name().to_owned());
        let related = view.visible_relations(entity).flat_map(|(relation, target)| {
            view.fields(target).map(move |field| format!("{}.{}", relation.name, field.column.field_name()))
        });
        let names: Vec<_> = own.chain(related).collect();
        let within = if walked.is_empty() { String::new() } else { format!(", in {}", quoted(typed)) };
        let message = format!("{} has no field {}{within}.", quoted(entity.name.as_str()), quoted(rest));
        unknown(UNKNOWN_FIELD, &message, rest, &names.iter().map(String::as_str).collect::<Vec<_>>())
    }

    /// A select over the tables that have been touched, with nothing else filled in.
    pub(super) fn select(&self, limit: usize) -> Select {
        let join = |(from, relation, target): &(usize, &Relation, &Entity)| Join {
            from: *from,
            link: relation.link.clone(),
            table: target.table.clone(),
        };
        Select {
            joins: self.joins.iter().map(join).collect(),
            limit,
            ..Select::first(self.root.table.clone(), Vec::new())
        }
    }
}

/// The error for an `orderBy` that names nothing in an aggregate's rows.
pub(super) fn unknown_output(typed: &str, outputs: &[&str]) -> Error {
    let message =
        format!("An aggregate is ordered by one of its metrics or groups, and {} is none.", quoted(typed));
    unknown(UNKNOWN_FIELD, &message, typed, outputs)
}

fn unknown(reason: Reason, message: &str, typed: &str, visible: &[&str]) -> Error {
    let names = || visible.iter().copied();
    Error::new(reason, format!("{message}{}", hint(typed, names())))
        .with_details(json!({ "name": abridged(typed, 128), "suggestions": nearest(typed, names()) }))
}
