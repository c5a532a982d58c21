//! An entity in brief, with all of its fields on one line, so that a model can ask for several at once.

use std::fmt::Write;

use ambit_core::text::abridged;
use serde::Serialize;

use super::{
    details::{FIELD_DESCRIPTION_BYTES, Heading, Usage},
    joins::Join,
};
use crate::{
    catalog::{Entity, Field},
    plan::CatalogView,
    schema::Column,
    value::MAX_CELL_BYTES,
};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Summary<'a> {
    #[serde(flatten)]
    heading: Heading<'a>,
    columns: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    joins: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    referenced_by: Vec<String>,
    #[serde(flatten)]
    usage: Usage<'a>,
}

impl<'a> Summary<'a> {
    pub(super) fn of(view: CatalogView<'a>, entity: &'a Entity) -> Self {
        let columns = view.fields(entity).map(|Field { column, description, .. }| {
            let mut text = format!(
                "{} {}{}{}",
                column.field_name(),
                column.shown_kind(),
                if column.nullable { "?" } else { "" },
                meaning(column)
            );
            if let Some(description) = description {
                _ = write!(text, " /* {} */", abridged(description, FIELD_DESCRIPTION_BYTES));
            }
            text
        });
        Self {
            heading: Heading::of(entity, MAX_CELL_BYTES),
            columns: Vec::from_iter(columns).join(", "),
            joins: Join::from(view, entity).map(|join| join.to_string()).collect(),
            referenced_by: Join::to(view, entity).map(|join| join.to_string()).collect(),
            usage: Usage::of(view, entity),
        }
    }
}

/// The column's values or unit, with a space before them. It is empty if it has neither.
pub(super) fn meaning(column: &Column) -> String {
    match (&column.money, column.named_values()) {
        (Some(money), _) => format!(" in {money}"),
        (None, values) if values.is_empty() => String::new(),
        (None, values) => format!(" '{}'", values.join("'|'")),
    }
}
