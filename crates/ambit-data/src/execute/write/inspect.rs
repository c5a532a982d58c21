//! Makes every check of a batch that can be made before it is written.

use ambit_core::Error;
use ambit_engine::RowOperation;

use super::{
    batch::BatchWriter,
    cascade::{Cascade, RowEffect},
    find::{CHANGES_CONFLICT, Stage, changed_since},
    parents::ParentCheck,
    row::{Row, Unwritten, digest_of_rows},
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
    pub(super) fn inspect(
        &self,
        stage: Stage<'_, 'a>,
        unwritten: &mut Unwritten<'a>,
    ) -> Result<Inspection<'a>> {
        let is_start = matches!(stage, Stage::Start);
        let mut rows = match stage {
            Stage::Start => self.find_rows()?,
            Stage::Midway { foreseen, created } => self.find_again(foreseen, created)?,
        };
        if is_start {
            rows.chunk_by(Row::has_change_of).try_for_each(check_unchanged)?;
        }
        let is_access_unknown = self.defers_access || self.access_depends_on(&unwritten.tables);
        unwritten.tables.insert(&self.table.name);
        unwritten.updated.reserve(rows.len());
        for row in &mut rows {
            let checked = self.check_required(row).and_then(|()| self.check_order(row, unwritten));
            checked.map_err(|error| row.change.locate(error))?;
            let earlier = unwritten.add(&self.table.name, row);
            if is_start {
                row.repeats = earlier;
            }
        }
        let expected = self.change.expected.as_ref();
        let check = if expected.is_some() { ParentCheck::NotAnotherTenants } else { ParentCheck::Visible };
        self.check_parents(&mut rows, check, unwritten)?;
        if self.change.asked() != RowOperation::Delete && !is_access_unknown {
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
        let keys = self.referable_columns();
        let sets_a_key = rows.iter().flat_map(Row::changed_columns).any(|name| keys.contains(&name));
        let effect = |row: &Row<'_>| match self.change.operation {
            RowOperation::Create => None,
            RowOperation::Update if !sets_a_key => None,
            RowOperation::Update => {
                Some((row.id.clone(), RowEffect::Changed(row.changed_columns().cloned().collect())))
            }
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
        let lacking = required.map(|column| &column.name).filter(|name| match row.values.get(name) {
            Some(value) => *value == RawValue::Null,
            None => row.old.is_none() && !self.table.defaulted.contains(name) && !row.awaits(name),
        });
        let lacking: Vec<_> = lacking.collect();
        if lacking.is_empty() { Ok(()) } else { Err(constraint::required(self.change, lacking)) }
    }

    /// A row can be updated several times, as long as it keeps its identity. Nothing follows its delete, and only a
    /// soft delete can follow its update.
    fn check_order(&self, row: &Row<'_>, unwritten: &Unwritten<'a>) -> Result<(), Error> {
        let same = (self.table.name.as_str(), row.id.clone());
        let updated = unwritten.updated.get(&same);
        if unwritten.deleted.contains(&same) || updated.is_some_and(|earlier| earlier.is_soft_deleted) {
            let message = "An earlier change deletes one of its rows. Leave that row out.";
            return Err(Error::new(CHANGES_CONFLICT, message));
        }
        match updated {
            Some(_) if self.change.operation == RowOperation::Delete => Err(deletes_changed_row()),
            Some(earlier) if self.is_identity_changed_by(|column| earlier.columns.contains(&column)) => {
                Err(Error::new(
                    CHANGES_CONFLICT,
                    "An earlier change updates one of its rows, which has no lasting primary key. Give all of that \
                    row's values in one change.",
                ))
            }
            _ => Ok(()),
        }
    }
}

/// An undo needs the rows of each of its changes as the write left them.
fn check_unchanged(rows: &[Row<'_>]) -> Result<(), Error> {
    let [row, ..] = rows else { return Ok(()) };
    let is_intact = row.change.expected.as_ref().is_none_or(|expected| match &expected.left {
        ExpectedValues::OfColumns(digests) => {
            digests.iter().all(|(name, left)| row.old_value(name).is_none_or(|value| value.digest() == *left))
        }
        ExpectedValues::OfRows { columns, digest } => {
            digest_of_rows(rows.iter().collect(), columns, Row::old_value) == *digest
        }
    });
    if is_intact { Ok(()) } else { Err(row.change.locate(changed_since("The row has changed"))) }
}

fn deletes_changed_row() -> Error {
    Error::new(
        CHANGES_CONFLICT,
        "It deletes a row that an earlier change updates. Leave that row out of the update.",
    )
}
