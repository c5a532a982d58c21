//! The statement itself, and the checks that only its outcome allows.

use std::iter;

use ambit_core::Error;
use ambit_engine::Output;
use serde_json::json;

use super::{
    Fault, Result,
    cascade::Fate,
    constraint::CONSTRAINT_FAILED,
    inspect::{Inspection, digests},
    parents::Strictness,
    session::{RowId, Session, Stored, identified, is_row},
};
use crate::{
    DatabaseError, page,
    plan::{Operation, Reversal, Select},
    sql::{identifier, list},
    transport::Foreseen,
    value::Raw,
};

const KEPT: &str =
    "The row was not removed: the database's own trigger or rule changed it instead. This is how it is now.";

impl Session<'_> {
    pub(super) fn perform(&self, Inspection { target, values, foreseen }: Inspection) -> Result<Output> {
        let (id, old) = target.unzip();
        let id = match id.as_ref().zip(old.as_ref()) {
            Some((id, old)) if self.change.operation == Operation::Delete => {
                return self.delete(id, old, foreseen);
            }
            Some((id, _)) => self.update_adopting_nothing(id, &values)?,
            None => self.create_adopting_nothing(&values)?,
        };
        self.transaction.run_deferred()?;

        // Types, defaults and triggers have had their say, so the row is judged again as it is stored.
        let own = Select {
            root: self.change.row.root.unfiltered(),
            filter: identified(self.table, &id),
            ..self.change.row.clone()
        };
        let (Some(cells), Some(new)) = (self.fetch(&own)?.rows.pop(), self.stored(self.table, &id)?) else {
            return Err(not_kept());
        };
        self.check_parents(old.as_ref(), &new, Strictness::NoOtherTenants)?;

        let only = |row: &Stored, names: Vec<&String>| {
            names.into_iter().filter_map(|name| Some((name.clone(), row.get(name)?.clone()))).collect()
        };
        let mut left = digests(&new);
        left.retain(|name, _| !self.changes_by_itself(name) || values.contains_key(name));
        // A cascade that cannot be followed now will refuse the undo too.
        let made = match (old.is_none() && self.table.has_triggers).then(|| self.cascade(&id, Fate::Deleted))
        {
            Some(Ok(cascade)) => Some(cascade.digest),
            None | Some(Err(Fault::Refused(_))) => None,
            Some(Err(fault)) => return Err(fault),
        };
        let reversal = Reversal {
            key: only(&new, self.change.key.iter().map(|column| &column.name).collect()),
            restore: old.map(|old| only(&old, values.keys().collect())).unwrap_or_default(),
            left,
            made,
            target: Some(self.change.target),
        };
        Ok(Output { result: page::single(cells, &self.change.outputs), undo: Some(json!(reversal)) })
    }

    /// A trigger or rule may keep the row, as for a soft delete, so only the row itself tells what has happened.
    fn delete(&self, id: &RowId, old: &Stored, foreseen: Foreseen) -> Result<Output> {
        let (mut sql, table) = (self.sql(), &self.table.quoted);
        let statement = format!("DELETE FROM {table} WHERE {}", is_row(&mut sql, table, self.table, id));
        self.transaction.exact(&sql.with(statement))?;
        self.transaction.run_deferred()?;

        let kept = self
            .fetch(&Select { root: self.change.row.root.unfiltered(), ..self.change.row.clone() })?
            .rows
            .pop();
        let stored = self.stored(self.table, id)?;
        let result = match (kept, stored) {
            (_, Some(stored)) if stored == *old => return Err(passed_over()),
            (None, Some(_)) => return Err(not_kept()),
            (None, None) => page::single(foreseen.before.unwrap_or_default(), &self.change.outputs),
            (Some(cells), stored) => {
                stored
                    .map(|new| self.check_parents(Some(old), &new, Strictness::NoOtherTenants))
                    .transpose()?;
                let mut result = page::single(cells, &self.change.outputs);
                result["deleted"] = false.into();
                result["message"] = KEPT.into();
                result
            }
        };
        Ok(result.into())
    }

    /// An undo sets off the triggers that keep such columns, so they must not stand in the way of its next step.
    fn changes_by_itself(&self, column: &str) -> bool {
        self.schema.is_bookkeeping(&self.table.name, column)
            || self.table.generated.iter().any(|generated| generated == column)
    }

    /// Returns the row's identity, and the values of the `further` expressions.
    pub(super) fn execute(
        &self,
        id: Option<&RowId>,
        values: &Stored,
        further: Vec<String>,
    ) -> Result<(RowId, Vec<Raw>)> {
        let (mut sql, table, aborting) = (self.sql(), &self.table.quoted, self.transaction.aborting());
        let assigned = values.iter().map(|(name, value)| {
            let column = self
                .table
                .column(name)
                .ok_or_else(|| DatabaseError::Changed(format!("no such column: {name}")))?;
            Ok((identifier(name), self.transaction.assign(&mut sql, column, value)))
        });
        let (wanted, (names, values)): (_, (Vec<_>, Vec<_>)) = (values, assigned.collect::<Result<_>>()?);
        let row = id.map(|id| is_row(&mut sql, table, self.table, id));
        let statement = match row {
            Some(row) => {
                let changes = list(iter::zip(names, values).map(|(name, value)| format!("{name} = {value}")));
                format!("UPDATE{aborting} {table} SET {} WHERE {row}", changes.unwrap_or_default())
            }
            None if names.is_empty() => format!("INSERT{aborting} INTO {table} DEFAULT VALUES"),
            None => {
                format!("INSERT{aborting} INTO {table} ({}) VALUES ({})", names.join(", "), values.join(", "))
            }
        };
        let returned = list(iter::once(self.columns_of(table, self.table.identity())).chain(further));
        let statement = format!("{statement} RETURNING {}", returned.unwrap_or_default());
        let written = <[_; 1]>::try_from(self.transaction.exact(&sql.with(statement))?);
        let [mut id] = match (written, id) {
            (Ok(written), _) => written,
            // A trigger may skip an update that changes nothing, or make the change itself.
            (Err(_), Some(id)) if self.holds(id, wanted)? => [id.clone()],
            (Err(_), _) => return Err(passed_over()),
        };
        let further = id.split_off(self.table.identity().len());
        Ok((id, further))
    }

    fn holds(&self, id: &RowId, values: &Stored) -> Result<bool> {
        let row = self.stored(self.table, id)?;
        Ok(row.is_some_and(|row| values.iter().all(|(name, value)| row.get(name) == Some(value))))
    }
}

fn passed_over() -> Fault {
    Error::new(CONSTRAINT_FAILED, "A trigger, rule or policy passed over the write, so nothing was changed.")
        .into()
}

fn not_kept() -> Fault {
    Error::new(
        CONSTRAINT_FAILED,
        "The database would not keep the row as this caller's own, so nothing was changed.",
    )
    .into()
}
