//! The entities, fields and relations that one caller may see.

use std::{collections::BTreeSet, sync::Arc};

use ambit_core::{
    Error, ErrorCode, Reason, Resource, Role, Scope,
    policy::Denial,
    spelling::{find, hint, nearest},
    text::{abridged, quoted},
};
use jiff::tz::TimeZone;
use serde_json::json;

use crate::{
    catalog::{Catalog, Entity, Field, Relation},
    schema::Column,
};

const UNKNOWN_ENTITY: Reason = Reason::new(ErrorCode::BadRequest, "unknown_entity");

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

    pub(crate) fn fields(self, entity: &'a Entity) -> impl Iterator<Item = &'a Field> + Clone {
        entity.fields.iter().filter(move |field| field.audience.includes(self.roles))
    }

    /// The relations that the caller's roles allow. The rules judge their targets after planning.
    pub(super) fn relations(self, entity: &'a Entity) -> impl Iterator<Item = &'a Relation> + Clone {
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
}

pub(super) fn unknown(reason: Reason, message: &str, typed: &str, visible: &[&str]) -> Error {
    let names = || visible.iter().copied();
    Error::new(reason, format!("{message}{}", hint(typed, names())))
        .with_details(json!({ "name": abridged(typed, 128), "suggestions": nearest(typed, names()) }))
}
