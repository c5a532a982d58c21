//! Finds the identity of a written row, on an engine without `RETURNING`.

use ambit_core::Error;

use super::{batch::BatchWriter, row::Row, transaction::WrittenColumn};
use crate::{
    execute::{constraint::CONSTRAINT_FAILED, failure::Result},
    schema::AutomaticKey,
    sql::{RowId, StoredRow},
    value::Literal,
};

impl<'a> BatchWriter<'a> {
    pub(super) fn insert_and_find(&self, row: &Row<'a>) -> Result<RowId> {
        let mut values = row.values.clone();
        let automatic = self.table.automatic_key.as_ref().filter(|(name, _)| !values.has(name));
        // Nothing could tell which UUID the database has chosen, so Ambit chooses.
        if let Some((name, AutomaticKey::Uuid)) = automatic
            && let Some(column) = self.table.column(name)
        {
            let uuid = Literal::Text(uuid::Uuid::now_v7().to_string());
            let written = WrittenColumn { table: self.table, column, old: None };
            values.set(name, self.transaction.encode(&uuid, written)?);
        }
        let counted = automatic.filter(|(_, kind)| *kind == AutomaticKey::Counter);
        // If a trigger gives the new row another key, an old row must not pass for it.
        let was_taken = counted.is_none() && self.find_identity(&values)?.is_some();
        self.query_each(vec![(row.change, self.sql(self.table).write_rows(None, &values, None)?)])?;
        if let Some(((name, _), counter)) = counted.zip(self.transaction.last_counter()) {
            values.set(name, counter);
        }
        self.find_identity(&values)?.filter(|_| !was_taken).ok_or_else(|| row.change.locate(lost()).into())
    }

    /// Of a row whose update has set a part of its key.
    pub(super) fn identity_after_update(&self, row: &Row<'_>) -> Result<RowId> {
        let mut values = row.old.as_deref().cloned().unwrap_or_default();
        row.values.iter().for_each(|(name, value)| values.set(name, value.clone()));
        self.find_identity(&values)?.ok_or_else(|| row.change.locate(lost()).into())
    }

    fn find_identity(&self, values: &StoredRow<'_>) -> Result<Option<RowId>> {
        let is_known = |name: &String| values.has(name) || self.table.defaulted.contains(name);
        if !self.table.identity().iter().all(|column| is_known(&column.name)) {
            return Ok(None);
        }
        Ok(self.transaction.query(&self.sql(self.table).select_identity(values))?.pop())
    }
}

fn lost() -> Error {
    let message = "The database chooses this row's key in a way that Ambit cannot follow, so nothing was changed. \
        Give the key, or tell the operator.";
    Error::new(CONSTRAINT_FAILED, message)
}
