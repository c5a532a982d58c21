//! Applies row access to a write: to the row that it would leave, to its cascade, and to those who approve it.

use ambit_engine::RowOperation;

use super::{
    cascade::RowEffect,
    writer::{RowWriter, identity_filter},
};
use crate::{
    catalog::{Condition, Tenancy},
    config::RowAction,
    execute::failure::{Failure, Result},
    plan::{Predicate, access_denied},
    schema::TableInfo,
    sql::{RowId, StoredRow, any},
};

/// Whether a row that is not stored yet would satisfy an entry.
#[derive(PartialEq)]
enum Forecast {
    Allowed,
    Denied,
    /// It depends on what the database fills in.
    Unknown,
}

impl RowWriter<'_> {
    /// Refuses the write before anyone is asked to approve it. The stored row is checked again in any case.
    pub(super) fn check_new_values(&self, new: &StoredRow) -> Result<()> {
        for action in self.change.row.root.actions {
            if self.forecast(*action, new)? == Forecast::Denied {
                return Err(self.values_denied());
            }
        }
        Ok(())
    }

    pub(super) fn values_denied(&self) -> Failure {
        access_denied(self.change.operation, "a row so that it has these values").into()
    }

    /// Whether the caller, who has not proposed the change, may see the row and all that a delete would reach.
    pub(crate) fn is_visible(&self) -> Result<bool> {
        let viewer = Self { is_viewer: true, ..*self };
        let seen = match self.change.operation {
            RowOperation::Create => return self.would_see(&self.encode(None)?),
            RowOperation::Update if self.change.is_restore() => match viewer.target() {
                Ok((_, mut row)) => {
                    row.extend(self.encode(Some(&row))?);
                    return self.would_see(&row);
                }
                Err(failure) => Err(failure),
            },
            RowOperation::Update => viewer.target().map(drop),
            RowOperation::Delete => {
                viewer.target().and_then(|(id, _)| viewer.cascade(&id, RowEffect::Deleted).map(drop))
            }
        };
        match seen {
            Err(Failure::Refused(_)) => Ok(false),
            seen => seen.map(|()| true),
        }
    }

    fn would_see(&self, new: &StoredRow) -> Result<bool> {
        if let Tenancy::Via { owner, link } = &self.change.row.root.tenancy {
            let key = link
                .pairs
                .iter()
                .map(|(here, there)| Some(Predicate::stored_as(there, new.get(&here.name)?.to_cell())));
            let Some(key) = key.collect() else { return Ok(false) };
            if !self.sees(owner.unfiltered(), key)? {
                return Ok(false);
            }
        }
        Ok(self.forecast(RowAction::Read, new)? == Forecast::Allowed)
    }

    /// Whether some entity of the table lets the caller do to this row what a cascade would.
    pub(super) fn may_cascade_to(&self, table: &TableInfo, id: &RowId, effect: &RowEffect) -> Result<bool> {
        let actions = match effect {
            _ if self.is_viewer => &[RowAction::Read],
            RowEffect::Deleted => RowAction::needed_for(RowOperation::Delete),
            RowEffect::Changed(_) => RowAction::needed_for(RowOperation::Update),
        };
        let entities = self.change.owners.of_table(&table.name);
        for rows in entities.iter().map(|entity| &entity.rows) {
            let is_open = rows.with_owners().all(|table| table.access.is_none());
            if is_open || self.sees(rows.unfiltered().allowing(actions), identity_filter(table, id))? {
                return Ok(true);
            }
        }
        Ok(entities.is_empty())
    }

    /// Evaluates the conditions on `new`, with a null for each column that the database has yet to fill in.
    fn forecast(&self, action: RowAction, new: &StoredRow) -> Result<Forecast> {
        let access = self.change.row.root.access.as_ref();
        let Some(conditions) = access.and_then(|access| access.conditions_for(self.caller.roles(), action))
        else {
            return Ok(Forecast::Allowed);
        };
        let table = self.table;
        let is_known = |name: &String| {
            !table.generated.contains(name)
                && (new.contains_key(name) || !(table.defaulted.contains(name) || table.has_triggers))
        };
        // No other row refers to a key that does not exist yet.
        let is_new_key = |name: &String| table.primary_key.contains(name) && !table.has_triggers;
        let reads_only = |condition: &Condition, is_fit: &dyn Fn(&String) -> bool| {
            condition.own_columns.as_ref().is_some_and(|names| {
                names.iter().all(|name| is_known(name) || (condition.is_monotonic && is_fit(name)))
            })
        };
        let testable = Vec::from_iter(conditions.iter().filter(|condition| reads_only(condition, &|_| true)));
        let is_read = |name: &String| {
            testable.iter().flat_map(|condition| &condition.own_columns).any(|names| names.contains(name))
        };
        let columns = Vec::from_iter(
            table.columns.iter().chain(&table.unsupported).filter(|column| is_read(&column.name)),
        );
        let test = any(testable.iter().map(|condition| self.context().condition(condition)));
        Ok(match self.transaction.query(&self.sql(table).test_values(&columns, new, &test))?[..] {
            [_, ..] => Forecast::Allowed,
            [] if conditions.iter().all(|condition| reads_only(condition, &is_new_key)) => Forecast::Denied,
            [] => Forecast::Unknown,
        })
    }
}
