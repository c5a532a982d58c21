//! Runs a write's statement, and makes the checks that need its outcome.

use ambit_core::Error;
use ambit_engine::{Output, RowOperation};
use serde_json::json;

use super::{
    cascade::RowEffect,
    inspect::{Inspection, WritePreview, digests},
    parents::ParentCheck,
    writer::{RowWriter, identity_filter},
};
use crate::{
    config::RowAction,
    execute::{
        constraint::CONSTRAINT_FAILED,
        failure::{Failure, Result},
        page::single_row_result,
    },
    plan::{Select, UndoRecord},
    sql::{Fragment, RowId, StoredRow},
    value::RawValue,
};

const SOFT_DELETED: &str =
    "The row was not removed: the database's own trigger or rule changed it instead. This is how it is now.";

impl RowWriter<'_> {
    pub(super) fn perform(&self, Inspection { target, values, preview }: Inspection) -> Result<Output> {
        let (id, old) = target.unzip();
        let id = match id.as_ref().zip(old.as_ref()) {
            Some((id, old)) if self.change.operation == RowOperation::Delete => {
                return self.delete(id, old, preview);
            }
            Some((id, _)) => self.update_without_adopting_orphans(id, &values)?,
            None => self.insert_without_adopting_orphans(&values)?,
        };
        self.transaction.run_deferred()?;

        // Casts, defaults and triggers may have changed the values, so the row is checked again as it is stored.
        let root = &self.change.row.root;
        let own = Select {
            // Row access may hide a row once it is deleted.
            root: if self.change.is_soft_delete() { root.of_whole_tenant() } else { root.unfiltered() },
            filter: identity_filter(self.table, &id),
            ..self.change.row.clone()
        };
        let (Some(cells), Some(new)) = (self.fetch(&own)?.rows.pop(), self.stored(&id)?) else {
            let is_of_tenant = self.sees(own.root.of_whole_tenant(), own.filter)?;
            return Err(if is_of_tenant { self.values_denied() } else { not_owned_error() });
        };
        let cells = preview.before.filter(|_| self.change.is_soft_delete()).unwrap_or(cells);
        let mut result = single_row_result(cells, &self.change.outputs);
        if own.root.access.is_some() && !self.sees(own.root.allowing(&[RowAction::Read]), own.filter)? {
            // The caller may create the row and not read it, so they get back only its key and what they gave.
            let given =
                self.change.visible(values.keys().chain(self.change.key.iter().map(|column| &column.name)));
            result["row"]
                .as_object_mut()
                .into_iter()
                .for_each(|row| row.retain(|name, _| given.contains(&name.as_str())));
        }
        self.check_parents(old.as_ref(), &new, ParentCheck::NotAnotherTenants)?;

        let only = |row: &StoredRow, names: Vec<&String>| {
            names.into_iter().filter_map(|name| Some((name.clone(), row.get(name)?.clone()))).collect()
        };
        let mut left = digests(&new);
        left.retain(|name, _| !self.is_set_by_database(name) || values.contains_key(name));
        // Records the rows that triggers inserted for a new row, which its undo may delete. If that cascade is refused
        // now, it will refuse the undo too.
        let made =
            match (old.is_none() && self.table.has_triggers).then(|| self.cascade(&id, RowEffect::Deleted)) {
                Some(Ok(cascade)) => Some(cascade.digest),
                None | Some(Err(Failure::Refused(_))) => None,
                Some(Err(failure)) => return Err(failure),
            };
        let undo_record = UndoRecord {
            key: only(&new, self.change.key.iter().map(|column| &column.name).collect()),
            restore: old
                .map(|old| {
                    only(&old, values.keys().filter(|name| !self.change.follows_every_write(name)).collect())
                })
                .unwrap_or_default(),
            left,
            made,
            target: Some(self.change.target),
        };
        Ok(Output { result, undo: Some(json!(undo_record)) })
    }

    /// A trigger or rule may keep the row, as for a soft delete. So the row is read again to see what happened.
    fn delete(&self, id: &RowId, old: &StoredRow, preview: WritePreview) -> Result<Output> {
        self.transaction.query(&self.sql(self.table).delete_row(id))?;
        self.transaction.run_deferred()?;

        let by_key = Select { root: self.change.row.root.unfiltered(), ..self.change.row.clone() };
        let kept = self.fetch(&by_key)?.rows.pop();
        let stored = self.stored(id)?;
        let result = match (kept, stored) {
            (_, Some(stored)) if stored == *old => return Err(skipped_error()),
            (None, Some(_)) => return Err(not_owned_error()),
            (None, None) => single_row_result(preview.before.unwrap_or_default(), &self.change.outputs),
            (Some(cells), stored) => {
                stored
                    .map(|new| self.check_parents(Some(old), &new, ParentCheck::NotAnotherTenants))
                    .transpose()?;
                let mut result = single_row_result(cells, &self.change.outputs);
                result["deleted"] = false.into();
                result["message"] = SOFT_DELETED.into();
                result
            }
        };
        Ok(result.into())
    }

    /// Whether the database changes the column on every write. An undo ignores such columns when it checks that the row
    /// is unchanged, because its own earlier steps change them.
    fn is_set_by_database(&self, column: &str) -> bool {
        self.schema.is_bookkeeping(&self.table.name, column)
            || self.table.generated.iter().any(|generated| generated == column)
    }

    /// Runs the `UPDATE` or `INSERT`. It returns the row's identity, and the values of the `further` expressions.
    pub(super) fn execute(
        &self,
        id: Option<&RowId>,
        values: &StoredRow,
        further: Vec<Fragment>,
    ) -> Result<(RowId, Vec<RawValue>)> {
        let statement = self.sql(self.table).write_row(id, values, further)?;
        let written = <[_; 1]>::try_from(self.transaction.query(&statement)?);
        let [mut id] = match (written, id) {
            (Ok(written), _) => written,
            // A trigger may skip an update that changes nothing, or make the change itself.
            (Err(_), Some(id)) if self.holds(id, values)? => [id.clone()],
            (Err(_), _) => return Err(skipped_error()),
        };
        let further = id.split_off(self.table.identity().len());
        Ok((id, further))
    }

    fn holds(&self, id: &RowId, values: &StoredRow) -> Result<bool> {
        let row = self.stored(id)?;
        Ok(row.is_some_and(|row| values.iter().all(|(name, value)| row.get(name) == Some(value))))
    }
}

fn skipped_error() -> Failure {
    Error::new(CONSTRAINT_FAILED, "A trigger, rule or policy passed over the write, so nothing was changed.")
        .into()
}

fn not_owned_error() -> Failure {
    Error::new(
        CONSTRAINT_FAILED,
        "The database would not keep the row as this caller's own, so nothing was changed.",
    )
    .into()
}
