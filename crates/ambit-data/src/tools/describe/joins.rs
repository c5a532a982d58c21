//! Relations in both directions, with the condition that joins them in SQL.

use std::fmt;

use serde::Serialize;

use crate::{
    catalog::{Entity, Relation},
    plan::CatalogView,
    schema::Column,
    value::Code,
};

#[derive(Serialize)]
pub(super) struct Join<'a> {
    /// The relation's name, as a path over it starts.
    name: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    from: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    to: Option<&'a str>,
    /// `None` if one of its columns is no field that this caller sees. Only a path can then follow it.
    #[serde(skip_serializing_if = "Option::is_none")]
    on: Option<String>,
}

impl<'a> Join<'a> {
    /// The entity's own relations.
    pub(super) fn from(view: CatalogView<'a>, entity: &'a Entity) -> impl Iterator<Item = Self> {
        view.visible_relations(entity).map(move |(relation, target)| Self {
            name: &relation.name,
            from: None,
            to: Some(target.name.as_str()),
            on: condition(view, entity, relation, target),
        })
    }

    /// The relations of other entities that lead to this one.
    pub(super) fn to(view: CatalogView<'a>, target: &'a Entity) -> impl Iterator<Item = Self> {
        let leads_here = move |relation: &Relation| relation.target == target.name.as_str();
        let sources = view
            .catalog
            .entities
            .values()
            .filter(move |entity| entity.relations.iter().any(leads_here) && view.may_name(entity));
        sources.flat_map(move |entity| {
            view.visible_relations(entity).filter(move |(relation, _)| leads_here(relation)).map(
                move |(relation, _)| Self {
                    name: &relation.name,
                    from: Some(entity.name.as_str()),
                    to: None,
                    on: condition(view, entity, relation, target),
                },
            )
        })
    }
}

fn condition(view: CatalogView<'_>, entity: &Entity, relation: &Relation, target: &Entity) -> Option<String> {
    let field = |entity: &Entity, column: &Column| {
        let is_seen = view.fields(entity).any(|field| *field.column == *column);
        is_seen.then(|| format!("{}.{}", entity.name, column.field_name()))
    };
    let pairs = relation
        .link
        .pairs
        .iter()
        .map(|(here, there)| Some(format!("{} = {}", field(entity, here)?, field(target, there)?)));
    let types = relation
        .link
        .only_if
        .iter()
        .map(|(column, code)| Some(format!("{} = {}", field(entity, column)?, type_value(column, code))));
    Some(pairs.chain(types).collect::<Option<Vec<_>>>()?.join(" AND "))
}

/// The value of a polymorphic association's type column, as a query writes it.
pub(super) fn type_value(column: &Column, code: &Code) -> String {
    let string = |text: &str| format!("'{}'", text.replace('\'', "''"));
    match (&column.labels, code) {
        (Some(labels), _) => string(&labels.shown(code)),
        (None, Code::Text(text)) => string(text),
        (None, Code::Integer(integer)) => integer.to_string(),
    }
}

impl fmt::Display for Join<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.from, &self.on) {
            (None, Some(on)) => write!(f, "{}: {on}", self.name),
            (None, None) => write!(f, "{}: to {}, by path only", self.name, self.to.unwrap_or_default()),
            (Some(_), Some(on)) => f.write_str(on),
            (Some(from), None) => write!(f, "{from}, by its path {} only", self.name),
        }
    }
}
