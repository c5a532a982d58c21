//! What a write leaves for its undo, and the changes that reverse it. Journals store these records, so add only
//! optional members.

use std::sync::Arc;

use ambit_core::{Digest, Error, Reason};
use ambit_engine::RowOperation;
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::{
    change::{AssignedValue, Change, ExpectedState, ExpectedValues, RowKey, SoftDelete},
    change_set::ChangeSet,
    select::{Predicate, Select},
};
use crate::value::RawValue;

/// Of a single write.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct UndoRecord {
    pub(crate) key: IndexMap<String, RawValue>,
    /// The old value of each column that was set. It is empty for a row that was created.
    pub(crate) restore: IndexMap<String, RawValue>,
    pub(crate) left: IndexMap<String, Digest>,
    /// See [`ExpectedState::made`].
    pub(crate) made: Option<Digest>,
    /// See [`Change::target`].
    #[serde(default)]
    pub(crate) target: Option<Digest>,
}

/// Of a change set: one entry for each batch that has rows.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct SetUndoRecord {
    pub(crate) batches: Vec<BatchUndoRecord>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct BatchUndoRecord {
    /// See [`Change::target`].
    pub(crate) target: Digest,
    pub(crate) key: Vec<String>,
    /// The columns that each group's `left` is a digest of.
    pub(crate) compared: Vec<String>,
    /// See [`ExpectedState::made`].
    pub(crate) made: Option<Digest>,
    pub(crate) groups: Vec<UndoGroup>,
}

/// The rows of one change that had the same old values.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct UndoGroup {
    /// See [`Change::position`].
    pub(crate) change: usize,
    pub(crate) restore: Vec<(String, RawValue)>,
    pub(crate) keys: Vec<RowKey>,
    pub(crate) left: Digest,
}

impl SetUndoRecord {
    /// The rows that each of this many changes wrote.
    pub(crate) fn keys(&self, changes: usize) -> Vec<Vec<RowKey>> {
        let mut keys = vec![Vec::new(); changes];
        for group in self.batches.iter().flat_map(|batch| &batch.groups) {
            keys.get_mut(group.change).into_iter().for_each(|keys| keys.extend(group.keys.iter().cloned()));
        }
        keys
    }

    /// Reverses the changes, the last one first.
    pub(crate) fn reverse(self, changes: &[Change]) -> Result<ChangeSet, Error> {
        let batches =
            self.batches.into_iter().rev().map(|BatchUndoRecord { target, key, compared, made, groups }| {
                let columns = Arc::<[_]>::from(compared);
                let reverse = |UndoGroup { change, restore, keys, left }| {
                    let is_as_written = |change: &&Change| {
                        change.target == target && change.key.iter().map(|column| &column.name).eq(&key)
                    };
                    let change = changes.get(change).filter(is_as_written).ok_or_else(entity_changed)?;
                    let left = ExpectedValues::OfRows { columns: columns.clone(), digest: left };
                    Ok(Change { keys: Some(keys), ..change.reversed(restore, ExpectedState { left, made })? })
                };
                groups.into_iter().rev().map(reverse).collect::<Result<_, Error>>()
            });
        Ok(ChangeSet::of_batches(batches.collect::<Result<Vec<_>, _>>()?))
    }
}

impl UndoRecord {
    pub(crate) fn reverse(self, change: &Change) -> Result<Change, Error> {
        let Self { key, restore, mut left, made, target } = self;
        if target.is_some_and(|target| target != change.target) {
            return Err(entity_changed());
        }
        let key = change
            .key
            .iter()
            .map(|column| Some(Predicate::stored_as(column, key.get(&column.name)?.to_cell())));
        left.retain(|name, _| !change.follows_every_write(name));
        let mut reversed =
            change.reversed(restore, ExpectedState { left: ExpectedValues::OfColumns(left), made })?;
        reversed.by_key = key.collect::<Option<_>>().ok_or_else(entity_changed)?;
        Ok(reversed)
    }
}

impl Change {
    /// It names no rows yet. It ignores the entity's filter, which the write may have moved them out of.
    fn reversed(
        &self,
        restore: impl IntoIterator<Item = (String, RawValue)>,
        expected: ExpectedState,
    ) -> Result<Self, Error> {
        let values = restore.into_iter().map(|(name, raw)| {
            let mut set =
                self.values.iter().map(|(column, _)| column).chain(self.filled.iter().map(|it| &it.column));
            Some((set.find(|column| column.name == name)?.clone(), AssignedValue::Exact(raw)))
        });
        let was_created = self.operation == RowOperation::Create;
        let filled = self.filled.iter().filter(|filled| filled.follows_every_write() && !was_created);
        Ok(Self {
            position: self.position,
            entity: self.entity.clone(),
            operation: if was_created { RowOperation::Delete } else { RowOperation::Update },
            soft_delete: self.soft_delete.map(|_| SoftDelete::Restore),
            row: Select { root: self.row.root.unfiltered(), ..Select::clone(&self.row) }.into(),
            by_key: Vec::new(),
            keys: None,
            matching: None,
            outputs: self.outputs.clone(),
            key: self.key.clone(),
            values: values.collect::<Option<_>>().ok_or_else(entity_changed)?,
            filled: filled.cloned().collect(),
            target: self.target,
            expected: Some(expected.into()),
            owners: self.owners.clone(),
            referrers: self.referrers.clone(),
        })
    }
}

fn entity_changed() -> Error {
    Error::new(
        Reason::REGISTRATION_CHANGED,
        "The entity's table, key or fields have changed since the write.",
    )
}
