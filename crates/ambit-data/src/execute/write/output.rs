//! The result of a write, and what it leaves for its undo.

use std::slice;

use ambit_core::{Digest, json_size};
use ambit_engine::{LazyJson, Output, RowOperation};
use indexmap::IndexMap;
use serde_json::{Map, Value, json};

use super::{
    batch::BatchWriter,
    cascade::RowEffect,
    row::{Row, Unwritten, digest_of_rows},
};
use crate::{
    config::RowAction,
    execute::{
        failure::{Failure, Result},
        page::single_row_result,
        rows::MAX_ROWS_BYTES,
    },
    plan::{BatchUndoRecord, Change, Select, SetUndoRecord, UndoGroup, UndoRecord},
    value::{Cell, MAX_CELL_BYTES, RawValue},
};

const SOFT_DELETED: &str =
    "The row was not removed: the database's own trigger or rule changed it instead. This is how it is now.";

pub(super) struct WrittenBatch<'a> {
    pub(super) writer: BatchWriter<'a>,
    pub(super) rows: Vec<Row<'a>>,
    /// Whether row access could depend on the order of its rows, which its undo must then reverse exactly.
    pub(super) is_ordered: bool,
}

impl<'a> BatchWriter<'a> {
    /// For a single write. `before` has the fields of a row that it deletes.
    pub(super) fn single_output(&self, row: &Row<'a>, before: Option<Vec<Cell>>) -> Result<Output> {
        let change = self.change;
        let root = change.row.root.unfiltered();
        let result = |cells| single_row_result(cells, &change.outputs);
        if change.operation == RowOperation::Delete {
            let by_key = self.confined(&Select { root, ..change.finding() })?;
            let Some(kept) = self.transaction.query(&by_key)?.pop() else {
                return Ok(result(before.unwrap_or_default()).into());
            };
            let mut result = result(kept.iter().map(RawValue::to_cell).collect());
            result["deleted"] = false.into();
            result["message"] = SOFT_DELETED.into();
            return Ok(result.into());
        }
        let id = slice::from_ref(&row.id);
        let (cells, is_readable) = match before {
            Some(cells) => (cells, true),
            None => {
                let readable = root.allowing(&[RowAction::Read]);
                (
                    self.read_fields(&root, id)?.into_values().next().unwrap_or_default(),
                    root.access.is_none()
                        || !self.visible_keys(&readable, &self.table.identity(), id)?.is_empty(),
                )
            }
        };
        let mut result = result(cells);
        if !is_readable && let Some(fields) = result["row"].as_object_mut() {
            // The caller may create the row and not read it, so they get back only its key and what they gave.
            let given =
                change.visible(row.values.columns().chain(change.key.iter().map(|column| &column.name)));
            fields.retain(|name, _| given.contains(&name.as_str()));
        }
        let compared = self.compared_columns(slice::from_ref(row)).into_iter();
        let undo = UndoRecord {
            key: change.key.iter().map(|column| column.name.clone()).zip(row.key().cloned()).collect(),
            restore: old_values(row).map(owned).collect(),
            left: compared.filter_map(|name| Some((name.clone(), row.value(name)?.digest()))).collect(),
            made: self.made_by_triggers(slice::from_ref(row), &mut Unwritten::default())?,
            target: Some(change.target),
        };
        Ok(Output { result, undo: Some(LazyJson::of(&undo)) })
    }

    /// The columns that an undo needs unchanged. It ignores those that change with every write, because its own
    /// earlier steps change them.
    fn compared_columns(&self, rows: &[Row<'_>]) -> Vec<&'a String> {
        let is_set_by_database = |name: &String| {
            self.schema.is_bookkeeping(&self.table.name, name) || self.table.generated.contains(name)
        };
        let is_compared = |name: &&String| {
            let is_named = self.change.key.iter().any(|column| column.name == **name)
                || rows.iter().any(|row| row.values.has(name));
            !self.change.follows_every_write(name) && (!is_set_by_database(name) || is_named)
        };
        let columns = self.table.columns.iter().chain(&self.table.unsupported);
        columns.map(|column| &column.name).filter(is_compared).collect()
    }

    /// A digest of the rows that triggers inserted for new rows, which their undo may delete. If that cascade is
    /// refused now, it will refuse the undo too. `undone` has the steps of the undo before this one, and gets this one.
    fn made_by_triggers(&self, rows: &[Row<'a>], undone: &mut Unwritten<'a>) -> Result<Option<Digest>> {
        let table = self.table.name.as_str();
        if self.change.operation != RowOperation::Create {
            rows.iter().for_each(|row| _ = undone.add(table, row));
            return Ok(None);
        }
        undone.deleted.extend(rows.iter().map(|row| (table, row.id.clone())));
        let deleted = rows.iter().map(|row| (row.id.clone(), RowEffect::Deleted));
        match self.table.has_triggers.then(|| self.cascade(deleted, undone)) {
            Some(Ok(cascade)) => {
                undone.add_cascade(&cascade);
                Ok(Some(cascade.digest))
            }
            None | Some(Err(Failure::Refused(_))) => Ok(None),
            Some(Err(failure)) => Err(failure),
        }
    }

    fn undo_record(&self, rows: &[Row<'a>], is_ordered: bool, made: Option<Digest>) -> BatchUndoRecord {
        let compared = Vec::from_iter(self.compared_columns(rows).into_iter().cloned());
        let mut sorted = Vec::from_iter(rows);
        let by_group = |one: &&Row<'_>, other: &&Row<'_>| {
            one.change
                .position
                .cmp(&other.change.position)
                .then_with(|| old_values(one).cmp(old_values(other)))
        };
        if !is_ordered {
            sorted.sort_by(by_group);
        }
        let groups = sorted.chunk_by(|one, other| by_group(one, other).is_eq()).map(|rows| UndoGroup {
            change: rows[0].change.position.unwrap_or_default(),
            restore: old_values(rows[0]).map(owned).collect(),
            keys: rows.iter().map(|row| row.key().cloned().collect()).collect(),
            left: digest_of_rows(rows.into(), &compared, Row::value),
        });
        BatchUndoRecord {
            target: self.change.target,
            key: self.change.key.iter().map(|column| column.name.clone()).collect(),
            made,
            groups: groups.collect(),
            compared,
        }
    }
}

/// A change set is undone whole or not at all, so one row that is deleted for good leaves no undo.
pub(super) fn set_output(batches: &[WrittenBatch<'_>]) -> Result<Output> {
    let with_rows = || batches.iter().filter(|batch| !batch.rows.is_empty());
    let result = set_result(batches);
    if !with_rows().all(|batch| batch.writer.change.can_be_undone()) {
        return Ok(result.into());
    }
    let has_triggers = batches.iter().any(|batch| batch.writer.table.has_triggers);
    let mut undone = Unwritten::default();
    let records = with_rows().rev().map(|WrittenBatch { writer, rows, is_ordered }| {
        let made = if has_triggers { writer.made_by_triggers(rows, &mut undone)? } else { None };
        Ok(writer.undo_record(rows, *is_ordered, made))
    });
    let mut batches = records.collect::<Result<Vec<_>>>()?;
    batches.reverse();
    Ok(Output { result, undo: Some(LazyJson::of(&SetUndoRecord { batches })) })
}

/// One entry for each change of the request, as far as they fit.
fn set_result(batches: &[WrittenBatch<'_>]) -> Value {
    let mut by_change = IndexMap::<_, (&Change, Vec<_>)>::new();
    for WrittenBatch { writer, rows, .. } in batches {
        by_change.extend(writer.changes.iter().map(|change| (change.position, (change, Vec::new()))));
        for row in rows {
            by_change.entry(row.change.position).and_modify(|(_, rows)| rows.push(row));
        }
    }
    let mut room = Some(MAX_ROWS_BYTES);
    let entries = by_change.values().map(|(change, rows)| change_result(change, rows)).take_while(|entry| {
        room = room.and_then(|room| room.checked_sub(json_size(entry) + ",".len()));
        room.is_some()
    });
    let changes = Value::from_iter(entries);
    let rows = batches.iter().flat_map(|batch| &batch.rows).filter(|row| row.repeats.is_none());
    let mut result = json!({ "rows": rows.count() });
    result["changes"] = changes;
    if room.is_none() {
        result["truncated"] = true.into();
    }
    result
}

fn change_result(change: &Change, rows: &[&Row<'_>]) -> Value {
    let mut result = json!({ "op": change.asked(), "entity": change.entity, "rows": rows.len() });
    match (change.operation, rows) {
        (RowOperation::Create, [row]) => {
            let key = change.key.iter().zip(row.key()).filter_map(|(column, value)| {
                let output = change.output_of(column)?;
                Some((output.name.clone(), value.read_as(column).to_json(&output.format, MAX_CELL_BYTES)))
            });
            result["key"] = Map::from_iter(key).into();
        }
        (RowOperation::Delete, _) if rows.iter().any(|row| row.new.is_some()) => {
            result["keptByDatabase"] = rows.iter().filter(|row| row.new.is_some()).count().into();
        }
        _ => {}
    }
    result
}

/// What an undo restores.
fn old_values<'r>(row: &'r Row<'_>) -> impl Iterator<Item = (&'r String, &'r RawValue)> {
    let restored = row.values.columns().filter(|name| !row.change.follows_every_write(name));
    restored.filter_map(|name| Some((name, row.old_value(name)?)))
}

fn owned((name, value): (&String, &RawValue)) -> (String, RawValue) {
    (name.clone(), value.clone())
}
