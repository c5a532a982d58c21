//! Changes that are written in one transaction. A single write is a set of one.

use std::ops::Range;

use ambit_core::Digest;

use super::change::{AssignedValue, Change};
use crate::value::RawValue;

/// The most keys in one statement. Every engine allows many times as many parameters.
pub(crate) const KEYS_PER_STATEMENT: usize = 1000;

#[derive(Debug)]
pub struct ChangeSet {
    pub(crate) changes: Vec<Change>,
    /// Runs of changes that do the same to one entity, and so can be checked together. None is empty.
    batches: Vec<Range<usize>>,
}

impl ChangeSet {
    pub(crate) fn new(changes: Vec<Change>) -> Self {
        let mut batches = Vec::<Range<usize>>::new();
        for (index, change) in changes.iter().enumerate() {
            match batches.last_mut() {
                Some(batch) if change.can_join(&changes[batch.start]) => batch.end += 1,
                _ => batches.push(index..index + 1),
            }
        }
        Self { changes, batches }
    }

    pub(super) fn of_batches(batches: impl IntoIterator<Item = Vec<Change>>) -> Self {
        let mut set = Self::new(Vec::new());
        for batch in batches.into_iter().filter(|batch| !batch.is_empty()) {
            set.batches.push(set.changes.len()..set.changes.len() + batch.len());
            set.changes.extend(batch);
        }
        set
    }

    pub(crate) fn batches(&self) -> impl DoubleEndedIterator<Item = &[Change]> {
        self.batches.iter().map(|batch| &self.changes[batch.clone()])
    }

    /// Its change, if it is a call of `data_create`, `data_update` or `data_delete`.
    pub(crate) fn as_single(&self) -> Option<&Change> {
        self.changes.first().filter(|change| change.position.is_none())
    }

    /// See [`Change::binding`].
    pub(crate) fn binding(&self, stored_in: &jiff::tz::TimeZone) -> Digest {
        if let Some(change) = self.as_single() {
            return change.binding(stored_in);
        }
        let mut input = Vec::new();
        for alike in self.changes.chunk_by(Change::has_columns_of) {
            input.extend(alike[0].binding(stored_in).as_bytes());
            let values = alike[1..].iter().flat_map(|change| &change.values);
            let values = Vec::from_iter(values.map(|(column, value)| value.read_as(column).into()));
            input.extend(RawValue::digest_of_all(&values).as_bytes());
        }
        Digest::of(&[&input])
    }
}

impl Change {
    /// Whether it does the same as the other, except to other rows and with other values.
    fn has_columns_of(&self, other: &Self) -> bool {
        self.entity == other.entity
            && self.asked() == other.asked()
            && self.key_operands().eq(other.key_operands())
            && self.values.iter().map(|(column, _)| column).eq(other.values.iter().map(|(column, _)| column))
    }

    /// A change that takes a value from a new row must wait until that row is written.
    fn can_join(&self, first: &Self) -> bool {
        let needs_row_of_batch = |(_, value): &(_, AssignedValue)| matches!(value, AssignedValue::OfNewRow(source) if Some(source.position) >= first.position);
        self.entity == first.entity
            && self.asked() == first.asked()
            && !self.values.iter().any(needs_row_of_batch)
    }
}
