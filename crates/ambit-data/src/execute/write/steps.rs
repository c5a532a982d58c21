//! Writes a batch so that it has the effect, and meets the checks, of its single writes in their order.
//!
//! Most batches are one step. A batch is cut into more where one of its writes changes what a later one would find.

use std::{collections::HashSet, ops::Range};

use ambit_engine::RowOperation;

use super::{
    batch::BatchWriter,
    cascade::Cascade,
    find::Stage,
    inspect::Inspection,
    output::WrittenBatch,
    row::{CreatedRows, Row, Unwritten, ids_of},
};
use crate::{catalog::Condition, execute::failure::Result};

impl<'a> BatchWriter<'a> {
    /// `finish` runs after the last statement, and before its rows are checked.
    pub(super) fn write_steps(
        &self,
        Inspection { mut rows, cascade }: Inspection<'a>,
        created: &CreatedRows<'a>,
        finish: impl Fn() -> Result<()>,
    ) -> Result<WrittenBatch<'a>> {
        let is_ordered = rows.len() > 1 && self.changes_access(&cascade);
        let steps = if is_ordered { self.single_rows(&rows) } else { distinct_rows(&rows) };
        for (number, step) in steps.iter().enumerate() {
            let rows = &mut rows[step.clone()];
            let change = rows.first().map_or(self.change, |row| row.change);
            let blame = |failure| self.blame(change, failure);
            let is_checked = number == 0 && !self.defers_access;
            if is_checked || self.refresh(rows, created).map_err(blame)? {
                self.run_statements(rows).map_err(blame)?;
            }
            if number + 1 == steps.len() {
                finish()?;
            }
            match self.change.operation {
                // A later insert may reuse the identity of a deleted row.
                RowOperation::Delete => self.verify_deleted(rows),
                _ if self.table.has_deferred_triggers => Ok(()),
                RowOperation::Create | RowOperation::Update => self.verify_access(rows),
            }
            .map_err(blame)?;
        }
        Ok(WrittenBatch { writer: *self, rows, is_ordered })
    }

    /// Whether writing one row could change what row access allows for the next, as when only the last admin is protected.
    fn changes_access(&self, Cascade { tables, .. }: &Cascade<'_>) -> bool {
        let own = self.table.name.as_str();
        let mut written = tables.iter().filter_map(|name| self.schema.table(name)).chain([self.table]);
        let may_write_anything = written.any(|table| table.has_side_effects);
        let is_written = |name: &str| name == own || tables.contains(name);
        let is_affected = |condition: &Condition| {
            may_write_anything || tables.contains(own) || condition.may_query(is_written)
        };
        let reached =
            tables.iter().flat_map(|name| self.change.owners.of_table(name)).map(|entity| &entity.rows);
        reached
            .chain([&self.change.row.root])
            .flat_map(|rows| rows.access_conditions(self.caller.roles()))
            .any(is_affected)
    }

    /// Within a change, a delete goes backwards because rows mostly refer to older ones, and so does an undo.
    fn single_rows(&self, rows: &[Row<'_>]) -> Vec<Range<usize>> {
        let goes_backwards = self.change.operation == RowOperation::Delete || self.change.expected.is_some();
        let mut steps = Vec::with_capacity(rows.len());
        for rows in rows.chunk_by(Row::has_change_of) {
            let first = steps.len();
            steps.extend((first..first + rows.len()).map(|index| index..index + 1));
            if goes_backwards {
                steps[first..].reverse();
            }
        }
        steps
    }

    /// Reads and checks the rows again. `false` if they were to be deleted, and an earlier step's cascade has done that.
    fn refresh(&self, rows: &mut [Row<'a>], created: &CreatedRows<'a>) -> Result<bool> {
        let judging = Self { defers_access: false, ..*self };
        match judging.inspect(Stage::Midway { foreseen: rows, created }, &mut Unwritten::default()) {
            Ok(mut now) => rows.swap_with_slice(&mut now.rows),
            Err(_) if self.are_deleted(rows) => return Ok(false),
            Err(failure) => return Err(failure),
        }
        Ok(true)
    }

    fn are_deleted(&self, rows: &[Row<'_>]) -> bool {
        self.change.operation == RowOperation::Delete
            && self.stored(&ids_of(rows)).is_ok_and(|stored| stored.is_empty())
    }

    fn run_statements(&self, rows: &mut [Row<'a>]) -> Result<()> {
        match self.change.operation {
            RowOperation::Create => self.insert_without_adopting_orphans(rows),
            RowOperation::Update => self.update_without_adopting_orphans(rows),
            RowOperation::Delete => self.delete(rows),
        }
    }
}

/// A row's second change starts another step, so that it has the values of the first as its old ones. There is always a step.
fn distinct_rows(rows: &[Row<'_>]) -> Vec<Range<usize>> {
    let mut steps = Vec::new();
    let mut start = 0;
    let mut written = HashSet::new();
    for (index, row) in rows.iter().enumerate().filter(|(_, row)| row.old.is_some()) {
        if !written.insert(&row.id) {
            steps.push(start..index);
            start = index;
            written = HashSet::from([&row.id]);
        }
    }
    steps.push(start..rows.len());
    steps
}
