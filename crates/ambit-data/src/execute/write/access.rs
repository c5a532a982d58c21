//! Applies row access to the rows that a write would leave.

use std::collections::HashSet;

use indexmap::IndexSet;

use super::{batch::BatchWriter, row::Row};
use crate::{
    catalog::Condition,
    config::RowAction,
    execute::failure::{Failure, Result},
    plan::access_denied,
    sql::{Fragment, any},
    value::RawValue,
};

/// Whether a row that is not stored yet would satisfy an entry.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Forecast {
    Allowed,
    Denied,
    /// It depends on what the database fills in.
    Unknown,
}

impl BatchWriter<'_> {
    /// Refuses the write before anyone is asked to approve it. The stored rows are checked again in any case.
    pub(super) fn check_new_values(&self, rows: &[Row<'_>]) -> Result<()> {
        for action in self.change.row.root.actions {
            let mut forecasts = rows.iter().zip(self.forecast(*action, rows)?);
            if let Some((row, _)) = forecasts.find(|(_, forecast)| *forecast == Forecast::Denied) {
                return Err(self.blame(row.change, self.values_denied()));
            }
        }
        Ok(())
    }

    /// Whether what the caller may write here could change with the rows of these tables.
    pub(super) fn access_depends_on(&self, tables: &HashSet<&str>) -> bool {
        let mut conditions = self.change.row.root.access_conditions(self.caller.roles());
        !tables.is_empty() && conditions.any(|condition| condition.may_query(|name| tables.contains(name)))
    }

    pub(super) fn values_denied(&self) -> Failure {
        access_denied(self.change.operation, "a row so that it has these values").into()
    }

    /// One for each row. Rows that agree in the columns which the conditions read share a statement.
    pub(super) fn forecast(&self, action: RowAction, rows: &[Row<'_>]) -> Result<Vec<Forecast>> {
        let access = self.change.row.root.access.as_ref();
        let Some(conditions) = access.and_then(|access| access.conditions_for(self.caller.roles(), action))
        else {
            return Ok(vec![Forecast::Allowed; rows.len()]);
        };
        let mut statements = IndexSet::new();
        let tests = Vec::from_iter(rows.iter().map(|row| {
            let is_open = !self.passed_already(row, &conditions);
            let (statement, if_it_fails) = is_open.then(|| self.test_of(row, &conditions))?;
            Some((statements.insert_full(statement).0, if_it_fails))
        }));
        let found =
            self.query_each(statements.into_iter().map(|statement| (self.change, statement)).collect())?;
        let forecast = |test| match test {
            Some((statement, if_it_fails)) if found.get(statement).is_none_or(Vec::is_empty) => if_it_fails,
            _ => Forecast::Allowed,
        };
        Ok(tests.into_iter().map(forecast).collect())
    }

    /// Whether the conditions have let the row be found, and read nothing that changes.
    fn passed_already(&self, row: &Row<'_>, conditions: &[&Condition]) -> bool {
        let changed = Vec::from_iter(row.changed_columns());
        let reads_no_change = |condition: &&Condition| {
            condition
                .own_columns
                .as_ref()
                .is_some_and(|names| !names.iter().any(|name| changed.contains(&name)))
        };
        row.old.is_some() && !self.change.is_restore() && conditions.iter().all(reads_no_change)
    }

    /// A statement that evaluates the conditions on the row, with a null for each column that the database has yet
    /// to fill in, and what it means if that finds nothing.
    fn test_of(&self, row: &Row<'_>, conditions: &[&Condition]) -> (Fragment, Forecast) {
        let table = self.table;
        let is_known = |name: &String| {
            !table.generated.contains(name)
                && !row.awaits(name)
                && (row.value(name).is_some() || !(table.defaulted.contains(name) || table.has_triggers))
        };
        // No other row refers to a key that does not exist yet.
        let is_new_key =
            |name: &String| table.primary_key.contains(name) && !table.has_triggers && !row.awaits(name);
        let reads_only = |condition: &Condition, is_fit: &dyn Fn(&String) -> bool| {
            condition.own_columns.as_ref().is_some_and(|names| {
                names.iter().all(|name| is_known(name) || (condition.is_monotonic && is_fit(name)))
            })
        };
        let testable = Vec::from_iter(conditions.iter().filter(|condition| reads_only(condition, &|_| true)));
        let is_read = |name: &String| {
            testable.iter().flat_map(|condition| &condition.own_columns).any(|names| names.contains(name))
        };
        let columns = table.columns.iter().chain(&table.unsupported).filter(|column| is_read(&column.name));
        let values = Vec::from_iter(columns.map(|it| (it, row.value(&it.name).unwrap_or(&RawValue::Null))));
        let test = any(testable.iter().map(|condition| self.context().condition(condition)));
        let is_certain = conditions.iter().all(|condition| reads_only(condition, &is_new_key));
        (
            self.sql(table).test_values(&values, &test),
            if is_certain { Forecast::Denied } else { Forecast::Unknown },
        )
    }
}
