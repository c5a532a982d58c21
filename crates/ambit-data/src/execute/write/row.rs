//! One row of a write, and what the rows before it in the same set do.

use std::{
    collections::{HashMap, HashSet},
    rc::Rc,
};

use ambit_core::Digest;
use ambit_engine::RowOperation;

use crate::{
    plan::Change,
    sql::{RowId, StoredRow},
    value::RawValue,
};

pub(super) struct Row<'a> {
    pub(super) change: &'a Change,
    /// Empty until a new row is inserted.
    pub(super) id: RowId,
    /// `None` if the row is new.
    pub(super) old: Option<Rc<StoredRow<'a>>>,
    /// The columns that its statement sets.
    pub(super) values: StoredRow<'a>,
    /// The columns that refer to a row which is not inserted yet. They cannot be checked before it is.
    pub(super) awaited: Vec<&'a String>,
    /// The row as it is stored after the write.
    pub(super) new: Option<Rc<StoredRow<'a>>>,
    /// If an earlier change updates the same row: the first such entry's place among all the rows of the set.
    pub(super) repeats: Option<usize>,
}

impl<'a> Row<'a> {
    pub(super) fn old_value(&self, column: &str) -> Option<&RawValue> {
        self.old.as_ref()?.get(column)
    }

    /// What the column holds after the write. `None` if that is not known yet.
    pub(super) fn value(&self, column: &str) -> Option<&RawValue> {
        match &self.new {
            Some(new) => new.get(column),
            None => {
                self.values.get(column).or_else(|| self.old_value(column).filter(|_| !self.awaits(column)))
            }
        }
    }

    pub(super) fn has_change_of(&self, other: &Self) -> bool {
        std::ptr::eq(self.change, other.change)
    }

    pub(super) fn awaits(&self, column: &str) -> bool {
        self.awaited.iter().any(|awaited| *awaited == column)
    }

    /// The values of its entity's key after the write.
    pub(super) fn key(&self) -> impl Iterator<Item = &RawValue> {
        self.change.key.iter().map(|column| self.value(&column.name).unwrap_or(&RawValue::Null))
    }

    pub(super) fn changed_columns(&self) -> impl Iterator<Item = &'a String> {
        let changed = self.values.iter().filter(|(name, value)| self.old_value(name) != Some(value));
        changed.map(|(name, _)| name).chain(self.awaited.iter().copied())
    }
}

/// One digest of these columns of the rows, in the order of their keys. Journals store it for undo.
pub(super) fn digest_of_rows<'r, 'a>(
    mut rows: Vec<&'r Row<'a>>,
    columns: &[String],
    value: fn(&'r Row<'a>, &str) -> Option<&'r RawValue>,
) -> Digest {
    rows.sort_by(|one, other| one.key().cmp(other.key()));
    RawValue::digest_of_all(
        rows.into_iter().flat_map(|row| columns.iter().filter_map(move |name| value(row, name))),
    )
}

pub(super) fn ids_of(rows: &[Row<'_>]) -> Vec<RowId> {
    rows.iter().map(|row| row.id.clone()).collect()
}

/// What changes do that have been checked and not written, so that later checks can allow for it. Each map and set
/// has the name of the table in its key.
#[derive(Default)]
pub(super) struct Unwritten<'a> {
    pub(super) deleted: HashSet<(&'a str, RowId)>,
    pub(super) updated: HashMap<(&'a str, RowId), UpdatedRow<'a>>,
    created: HashMap<&'a str, Vec<StoredRow<'a>>>,
    /// Those that the batches themselves write.
    pub(super) tables: HashSet<&'a str>,
    /// How many other rows their cascades reach.
    pub(super) cascaded: usize,
    added: usize,
}

pub(super) struct UpdatedRow<'a> {
    /// How many rows had been added before its first update.
    first: usize,
    /// Those that change.
    pub(super) columns: Vec<&'a String>,
    pub(super) is_soft_deleted: bool,
}

impl<'a> Unwritten<'a> {
    /// Returns what [`Row::repeats`] holds.
    pub(super) fn add(&mut self, table: &'a str, row: &Row<'a>) -> Option<usize> {
        let place = self.added;
        self.added += 1;
        match row.change.operation {
            // A single write may not refer to itself.
            RowOperation::Create if row.change.position.is_none() => {}
            RowOperation::Create => self.created.entry(table).or_default().push(row.values.clone()),
            RowOperation::Update => {
                let new = UpdatedRow { first: place, columns: Vec::new(), is_soft_deleted: false };
                let updated = self.updated.entry((table, row.id.clone())).or_insert(new);
                updated.columns.extend(row.changed_columns());
                updated.is_soft_deleted = row.change.is_soft_delete();
                return Some(updated.first).filter(|first| *first != place);
            }
            RowOperation::Delete => _ = self.deleted.insert((table, row.id.clone())),
        }
        None
    }

    /// Whether the row will no longer refer to anything by the values that these columns have now.
    pub(super) fn ends_reference(&self, table: &'a str, id: &RowId, columns: &[String]) -> bool {
        let row = (table, id.clone());
        self.deleted.contains(&row)
            || self
                .updated
                .get(&row)
                .is_some_and(|updated| columns.iter().any(|name| updated.columns.contains(&name)))
    }

    /// The values in these columns of each new row that is given all of them.
    pub(super) fn created_keys(&self, table: &str, columns: &[String]) -> HashSet<Vec<RawValue>> {
        let key = |row: &StoredRow<'_>| columns.iter().map(|name| row.get(name).cloned()).collect();
        self.created.get(table).into_iter().flatten().filter_map(key).collect()
    }
}

/// The new rows that later changes may take values from, by the position of their change.
pub(super) type CreatedRows<'a> = HashMap<usize, Rc<StoredRow<'a>>>;
