//! One entity in full, with an object for each field.

use ambit_core::text::abridged;
use ambit_engine::RowOperation;
use serde::Serialize;

use super::joins::Join;
use crate::{
    catalog::{Entity, Field},
    plan::CatalogView,
    value::{Kind, MAX_CELL_BYTES},
};

pub(super) const FIELD_DESCRIPTION_BYTES: usize = 512;

#[derive(Serialize)]
pub(super) struct Heading<'a> {
    name: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    description: Option<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Details<'a> {
    #[serde(flatten)]
    heading: Heading<'a>,
    fields: Vec<FieldDetails<'a>>,
    relations: Vec<Join<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    referenced_by: Vec<Join<'a>>,
    search: Vec<&'a str>,
    #[serde(flatten)]
    usage: Usage<'a>,
}

/// What both forms of a description say in the same way.
#[derive(Serialize)]
pub(super) struct Usage<'a> {
    key: Vec<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    title: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    measures: Vec<Measure<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    writable: Vec<&'a str>,
    /// Left out if it takes all writes, or none.
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    operations: &'a [RowOperation],
}

#[derive(Serialize)]
struct FieldDetails<'a> {
    name: &'a str,
    #[serde(rename = "type")]
    kind: Kind,
    nullable: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    description: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    values: Vec<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    unit: Option<String>,
}

#[derive(Serialize)]
struct Measure<'a> {
    name: &'a str,
    sql: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    description: Option<&'a str>,
}

impl<'a> Heading<'a> {
    pub(super) fn of(entity: &'a Entity, max_description_bytes: usize) -> Self {
        let description =
            entity.description.as_ref().map(|text| abridged(text, max_description_bytes).into_owned());
        Self { name: entity.name.as_str(), description }
    }
}

impl<'a> Details<'a> {
    pub(super) fn of(view: CatalogView<'a>, entity: &'a Entity) -> Self {
        let fields = view.fields(entity).map(|Field { column, description, .. }| FieldDetails {
            name: column.field_name(),
            kind: column.shown_kind(),
            nullable: column.nullable,
            description: description
                .as_ref()
                .map(|text| abridged(text, FIELD_DESCRIPTION_BYTES).into_owned()),
            values: column.named_values(),
            unit: column.money.as_ref().map(ToString::to_string),
        });
        Self {
            heading: Heading::of(entity, MAX_CELL_BYTES),
            fields: fields.collect(),
            relations: Join::from(view, entity).collect(),
            referenced_by: Join::to(view, entity).collect(),
            search: names(view, entity, |field| field.searched),
            usage: Usage::of(view, entity),
        }
    }
}

impl<'a> Usage<'a> {
    pub(super) fn of(view: CatalogView<'a>, entity: &'a Entity) -> Self {
        let visible = names(view, entity, |_| true);
        let title = entity.title.as_ref().filter(|title| title.fields().all(|name| visible.contains(&name)));
        let measures = view.measures(entity).map(|(name, spec, _)| Measure {
            name,
            sql: &spec.sql,
            description: spec.description.as_deref(),
        });
        Self {
            key: entity
                .key
                .iter()
                .filter(|_| view.sees_key(entity))
                .map(|column| column.field_name())
                .collect(),
            title: title.map(ToString::to_string),
            measures: measures.collect(),
            writable: names(view, entity, |field| field.writable),
            operations: Some(entity.operations_for(view.roles))
                .filter(|taken| !RowOperation::ALL.iter().all(|it| taken.contains(it)))
                .unwrap_or_default(),
        }
    }
}

fn names<'a>(view: CatalogView<'a>, entity: &'a Entity, is_listed: impl Fn(&Field) -> bool) -> Vec<&'a str> {
    view.fields(entity).filter(|field| is_listed(field)).map(|field| field.column.field_name()).collect()
}
