//! A write's preview as people see it. An old value may be cut. A new one never is, because it is what they approve.

use std::collections::HashMap;

use ambit_core::Resource;
use ambit_engine::{ChangeSetPreview, Preview, RowOperation, RowPreview, ShownValues};
use jiff::tz::TimeZone;
use serde_json::{Map, Value, json};

use super::wording::{RowValues, Side, TitleRequests, new_row_name, shown_value};
use crate::{
    execute::{Deadline, Reader, WritePreview},
    plan::{AssignedValue, Change, ChangeSet, EntityDisplay},
    value::{Cell, MAX_CELL_BYTES},
};

/// How much of an old value a change set shows.
const MAX_CELL_BYTES_IN_SET: usize = 256;

pub(super) struct PreviewBuilder<'a> {
    pub(super) set: &'a ChangeSet,
    pub(super) displays: &'a HashMap<Resource, EntityDisplay>,
    pub(super) zone: &'a TimeZone,
}

impl PreviewBuilder<'_> {
    pub(super) async fn build(
        &self,
        found: WritePreview,
        reader: &dyn Reader,
        deadline: &Deadline,
    ) -> Preview {
        let mut rows = Vec::<RowPreview>::new();
        let mut titles = TitleRequests::default();
        let mut new_rows = HashMap::new();
        for (change, before) in self.set.changes.iter().zip(&found.before) {
            let display = self.displays.get(&change.entity);
            let is_create = change.operation == RowOperation::Create;
            for before in before.iter().map(Some).chain(is_create.then_some(None)) {
                let values = RowValues { change, before: before.map(|row| &row.fields[..]) };
                let mut row =
                    RowPreview { repeats: before.and_then(|row| row.repeats), ..self.row(values, display) };
                for (column, value) in &change.values {
                    if let AssignedValue::OfNewRow(source) = value {
                        let name = new_rows.get(&Some(source.position)).cloned().unwrap_or_default();
                        row.shown.after.insert(column.field_name().into(), name);
                    }
                }
                new_rows.extend(is_create.then(|| (change.position, new_row_name(&row))));
                titles.add(rows.len(), &row, values, display);
                rows.push(row);
            }
        }
        titles.fill_in(&mut rows, reader, deadline).await;
        match (self.set.as_single(), <[_; 1]>::try_from(rows)) {
            (Some(_), Ok([row])) => {
                let cascade =
                    Some(found.cascade).filter(|it| row.operation == RowOperation::Delete || !it.is_empty());
                Preview::Row(RowPreview { cascade, ..row })
            }
            (_, rows) => {
                let changes = rows.map_or_else(|rows| rows, Vec::from);
                let rows = changes.iter().filter(|row| row.repeats.is_none()).count();
                Preview::ChangeSet(ChangeSetPreview { rows, changes, cascade: found.cascade })
            }
        }
    }

    fn row(&self, values: RowValues<'_>, display: Option<&EntityDisplay>) -> RowPreview {
        let RowValues { change, before: cells } = values;
        let max_bytes = if change.position.is_some() { MAX_CELL_BYTES_IN_SET } else { MAX_CELL_BYTES };
        let fields = || change.outputs.iter().zip(cells.unwrap_or_default());
        let old =
            Map::from_iter(fields().map(|(it, cell)| (it.name.clone(), cell.to_json(&it.format, max_bytes))));
        // The mark need not be a field, so the whole row is shown as it will come back.
        let mut after = if change.is_restore() { old.clone() } else { Map::new() };
        after.extend(new_values(change));
        let only = |names: Vec<&str>| {
            let value = |name: &str| (name.to_owned(), old.get(name).cloned().unwrap_or_default());
            cells.map(|_| Map::from_iter(names.into_iter().map(value)))
        };
        let before = only(if after.is_empty() { &old } else { &after }.keys().map(String::as_str).collect());
        let is_shown = |name: &String| before.as_ref().is_some_and(|before| before.contains_key(name));
        let shown = |fields: Option<&Map<String, Value>>, side| {
            let columns =
                change.columns().filter_map(|column| Some((column, fields?.get(column.field_name())?)));
            let shown = columns.filter_map(|(column, value)| {
                Some((column.field_name().into(), shown_value(column, value, values, side, self.zone)?))
            });
            shown.collect()
        };
        let title = display.and_then(|display| display.title.as_ref());
        RowPreview {
            operation: change.asked(),
            soft: change.is_soft_delete(),
            restores: change.is_restore(),
            entity: change.entity.clone(),
            title: title.and_then(|title| title.of_row(if cells.is_some() { &old } else { &after })),
            key: only(change.visible(change.key.iter().map(|column| &column.name))),
            truncated: fields()
                .any(|(field, cell): (_, &Cell)| cell.size() > max_bytes && is_shown(&field.name)),
            shown: ShownValues {
                before: shown(before.as_ref(), Side::Before),
                after: shown(Some(&after), Side::After),
            },
            before,
            after: (change.asked() != RowOperation::Delete).then_some(after),
            cascade: None,
            repeats: None,
        }
    }
}

fn new_values(change: &Change) -> impl Iterator<Item = (String, Value)> {
    change.values.iter().filter_map(|(column, value)| {
        let output = change.output_of(column)?;
        let value = match value {
            AssignedValue::OfNewRow(source) => json!({ "ref": source.text }),
            known => known.read_as(column).to_json(&output.format, usize::MAX),
        };
        Some((output.name.clone(), value))
    })
}
