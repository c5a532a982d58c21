//! Reads what a change set would do, for its preview.

use std::collections::{HashMap, HashSet};

use ambit_core::Digest;
use ambit_engine::CascadedRows;
use indexmap::{IndexMap, IndexSet};

use super::{
    batch::BatchWriter,
    inspect::Inspection,
    row::{Row, ids_of},
    set::Writer,
};
use crate::{
    execute::failure::{Failure, Result},
    plan::Change,
    sql::RowId,
    value::Cell,
};

#[derive(Debug)]
pub struct WritePreview {
    /// For each of the set's changes, its rows as they are before that change. A create has none.
    pub(crate) before: Vec<Vec<RowBefore>>,
    pub(crate) cascade: Vec<CascadedRows>,
    /// A digest of the whole rows, and of which other rows the write would reach. An approval is bound to it.
    pub(crate) state: Digest,
    /// Row access refuses some rows now. Nothing of this may be shown unless a trial of the write succeeds.
    pub(crate) needs_trial: bool,
}

#[derive(Debug)]
pub(crate) struct RowBefore {
    /// The fields that the caller may see.
    pub(crate) fields: Vec<Cell>,
    /// See [`Row::repeats`].
    pub(crate) repeats: Option<usize>,
}

impl<'a> Writer<'a> {
    /// It only reads, so no trigger fires and no id is used up.
    pub(crate) fn preview(&self) -> Result<WritePreview> {
        match (self.inspect(), self.deferring_access()) {
            (Err(Failure::Refused(_)), Some(undo)) => {
                Ok(WritePreview { needs_trial: true, ..undo.preview_of(&undo.inspect()?)? })
            }
            (inspections, _) => self.preview_of(&inspections?),
        }
    }

    fn preview_of(&self, inspections: &[Inspection<'a>]) -> Result<WritePreview> {
        let mut permitted = HashSet::new();
        let mut fields = HashMap::new();
        let mut before = Vec::new();
        let mut cascade = IndexMap::<_, usize>::new();
        for (batch, Inspection { rows, cascade: reached }) in self.batches.iter().zip(inspections) {
            let BatchWriter { transaction, table, change, .. } = batch;
            let columns = IndexSet::<_>::from_iter(
                rows.iter().flat_map(|row| row.values.columns().chain(row.awaited.iter().copied())),
            );
            let columns = Vec::from_iter(columns);
            if permitted.insert((&table.name, change.operation, columns.clone())) {
                transaction.check_permitted(&table.sql_name, change.operation, &columns)?;
            }
            before.extend(batch.fields_before(rows, fields.entry(&change.entity).or_default())?);
            for CascadedRows { entity, operation, rows } in &reached.affected {
                *cascade.entry((entity.clone(), *operation)).or_default() += rows;
            }
        }
        let cascade =
            cascade.into_iter().map(|((entity, operation), rows)| CascadedRows { entity, operation, rows });
        Ok(WritePreview {
            before,
            cascade: cascade.collect(),
            state: self.state(inspections),
            needs_trial: false,
        })
    }
}

impl<'a> BatchWriter<'a> {
    /// For each change, the fields of its rows. `current` has those of the rows that earlier changes write.
    fn fields_before(
        &self,
        rows: &[Row<'a>],
        current: &mut HashMap<RowId, Vec<Cell>>,
    ) -> Result<Vec<Vec<RowBefore>>> {
        let mut ids = ids_of(rows);
        ids.retain(|id| !id.is_empty() && !current.contains_key(id));
        current.extend(self.read_fields(&self.searched_rows(), &ids)?);
        let mut rows = rows.iter().peekable();
        let of_change = |change: &Change| {
            let mut before = Vec::new();
            while let Some(row) = rows.next_if(|row| std::ptr::eq(row.change, change)) {
                let Some(cells) = current.get_mut(&row.id) else { continue };
                before.push(RowBefore { fields: cells.clone(), repeats: row.repeats });
                for (cell, column) in cells.iter_mut().zip(row.change.columns()) {
                    if let Some(value) = row.values.get(&column.name) {
                        *cell = value.read_as(column);
                    }
                }
            }
            before
        };
        Ok(self.changes.iter().map(of_change).collect())
    }
}
