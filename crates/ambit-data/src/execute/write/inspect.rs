//! Makes every check of a batch that can be made before it is written.

use ambit_core::Error;
use ambit_engine::RowOperation;

use super::{
    batch::BatchWriter,
    cascade::{Cascade, RowEffect},
    find::{Stage, changed_since},
    parents::ParentCheck,
    row::{Row, Unwritten},
};
use crate::{
    execute::{constraint, failure::Result},
    plan::ExpectedValues,
    value::RawValue,
};

pub(super) struct Inspection<'a> {
    pub(super) rows: Vec<Row<'a>>,
    pub(super) cascade: Cascade<'a>,
}

impl<'a> BatchWriter<'a> {
    /// It adds the batch's own changes to `unwritten`.
    pub(super) fn inspect(&self, stage: Stage<'_>, unwritten: &mut Unwritten<'a>) -> Result<Inspection<'a>> {
        let is_start = matches!(stage, Stage::Start);
        let mut rows = self.find_rows(stage)?;
        for row in &rows {
            let unchanged = if is_start { check_unchanged(row) } else { Ok(()) };
            let checked = unchanged
                .and_then(|()| self.check_required(row))
                .and_then(|()| self.check_order(row, unwritten));
            checked.map_err(|error| row.change.locate(error))?;
            unwritten.add(&self.table.name, row);
        }
        let expected = self.change.expected.as_ref();
        let check = if expected.is_some() { ParentCheck::NotAnotherTenants } else { ParentCheck::Visible };
        self.check_parents(&mut rows, check, unwritten)?;
        if self.change.asked() != RowOperation::Delete {
            self.check_new_values(&rows)?;
        }
        let cascade = self.cascade_of(&rows, unwritten)?;
        let has_grown = is_start && expected.is_some_and(|expected| expected.made != Some(cascade.digest));
        if self.change.operation == RowOperation::Delete && has_grown && !cascade.affected.is_empty() {
            return Err(changed_since("Other rows have come to refer to the row").into());
        }
        if cascade.deleted.iter().any(|row| unwritten.updated.contains_key(row)) {
            return Err(deletes_changed_row().into());
        }
        unwritten.add_cascade(&cascade);
        Ok(Inspection { rows, cascade })
    }

    pub(super) fn cascade_of(&self, rows: &[Row<'_>], unwritten: &Unwritten<'a>) -> Result<Cascade<'a>> {
        let effect = |row: &Row<'_>| match self.change.operation {
            RowOperation::Create => None,
            RowOperation::Update => Some((row.id.clone(), RowEffect::Changed(row.changed_columns()))),
            RowOperation::Delete => Some((row.id.clone(), RowEffect::Deleted)),
        };
        if self.change.operation == RowOperation::Create {
            // A new key can take over the same rows that a deleted one would leave behind.
            self.check_dependants_are_known(&self.table.name, &RowEffect::Deleted)?;
        }
        self.cascade(rows.iter().filter_map(effect), unwritten)
    }

    /// Refuses a missing value before anyone is asked to approve the write. Key columns count as required, because
    /// SQLite lets some be null, and then no key could name the row.
    fn check_required(&self, row: &Row<'_>) -> Result<(), Error> {
        let required =
            self.table.columns.iter().filter(|column| {
                !column.nullable || self.change.key.iter().any(|key| key.name == column.name)
            });
        let lacking = required.map(|column| &column.name).filter(|name| match row.values.get(*name) {
            Some(value) => *value == RawValue::Null,
            None => row.old.is_none() && !self.table.defaulted.contains(name) && !row.awaits(name),
        });
        let lacking: Vec<_> = lacking.collect();
        if lacking.is_empty() { Ok(()) } else { Err(constraint::required(self.change, lacking)) }
    }

    /// A row can be updated several times. One that is deleted can have no other change.
    fn check_order(&self, row: &Row<'_>, unwritten: &Unwritten<'a>) -> Result<(), Error> {
        let same = (self.table.name.as_str(), row.id.clone());
        if unwritten.deleted.contains(&same) {
            return Err(Error::invalid_arguments(
                "An earlier change deletes one of its rows. Leave that row out.",
            ));
        }
        let is_wasted =
            self.change.operation == RowOperation::Delete && unwritten.updated.contains_key(&same);
        if is_wasted { Err(deletes_changed_row()) } else { Ok(()) }
    }
}

/// An undo needs its row as the write left it.
fn check_unchanged(row: &Row<'_>) -> Result<(), Error> {
    let is_intact = row.change.expected.as_ref().is_none_or(|expected| match &expected.left {
        ExpectedValues::OfColumns(digests) => {
            digests.iter().all(|(name, left)| row.old_value(name).is_none_or(|value| value.digest() == *left))
        }
        ExpectedValues::OfRows { columns, digests } => {
            digests.contains(&RawValue::digest_of_all(columns.iter().filter_map(|name| row.old_value(name))))
        }
    });
    if is_intact { Ok(()) } else { Err(changed_since("The row has changed")) }
}

fn deletes_changed_row() -> Error {
    Error::invalid_arguments(
        "It deletes a row that an earlier change updates. Leave that row out of the update.",
    )
}
