//! Runs a batch's updates and deletes, in as few statements as it can.

use std::slice;

use super::{
    batch::BatchWriter,
    row::{Row, ids_of},
    transaction::RawRows,
};
use crate::{
    execute::{
        constraint::skipped,
        failure::{Failure, Result},
    },
    plan::KEYS_PER_STATEMENT,
    sql::Fragment,
};

impl<'a> BatchWriter<'a> {
    pub(super) fn delete(&self, rows: &[Row<'a>]) -> Result<()> {
        let groups = rows.chunk_by(Row::has_change_of).flat_map(|rows| rows.chunks(KEYS_PER_STATEMENT));
        let statements = groups.map(|rows| (rows[0].change, self.sql(self.table).delete_rows(&ids_of(rows))));
        self.query_each(statements.collect()).map(drop)
    }

    /// It sets the identity of each row that gets another.
    pub(super) fn update(&self, rows: &mut [Row<'a>]) -> Result<()> {
        let sql = self.sql(self.table);
        let needs_ids =
            sql.dialect.may_skip_rows(self.table) || rows.iter().any(|row| self.changes_identity(row));
        let returning = sql.returning(Vec::new()).filter(|_| needs_ids);
        let results = self.run_updates(rows, returning.as_ref())?;
        if returning.is_none() {
            for row in rows.iter_mut().filter(|row| self.changes_identity(row)) {
                row.id = self.identity_after_update(row)?;
            }
            return Ok(());
        }
        for (group, mut returned) in results {
            if let ([index], [id]) = (&group[..], &returned[..]) {
                rows[*index].id.clone_from(id);
                continue;
            }
            returned.sort();
            let missing = group
                .into_iter()
                .map(|index| &rows[index])
                .filter(|row| returned.binary_search(&row.id).is_err());
            for row in missing {
                // A trigger may skip an update that changes nothing, or make the change itself.
                if !self.holds_values(row)? {
                    return Err(row.change.locate(skipped()).into());
                }
            }
        }
        Ok(())
    }

    /// For each statement, the indices of its rows and what it has returned.
    fn run_updates(
        &self,
        rows: &[Row<'a>],
        returning: Option<&Fragment>,
    ) -> Result<Vec<(Vec<usize>, RawRows)>> {
        let run = |groups: Vec<Vec<usize>>| {
            let statement = |group: &Vec<usize>| {
                let ids = Vec::from_iter(group.iter().map(|index| rows[*index].id.clone()));
                let Row { change, values, .. } = &rows[group[0]];
                Ok((*change, self.sql(self.table).write_rows(Some(&ids), values, returning)?))
            };
            let results = self.query_each(groups.iter().map(statement).collect::<Result<_>>()?)?;
            Ok(groups.into_iter().zip(results).collect())
        };
        let by_change = self.rows_by_statement(rows, Row::has_change_of);
        let together =
            self.rows_by_statement(rows, |one, next| one.has_change_of(next) || self.are_alike(one, next));
        if together.len() == by_change.len() {
            return run(by_change);
        }
        self.transaction.control("SAVEPOINT unchanged")?;
        let results = match run(together) {
            // Only a statement of its own tells which change the database refuses.
            Err(Failure::Refused(_))
                if self.transaction.control("ROLLBACK TO SAVEPOINT unchanged").is_ok() =>
            {
                run(by_change)
            }
            results => results,
        }?;
        self.transaction.control("RELEASE SAVEPOINT unchanged").map(|()| results)
    }

    /// Whether two changes give their one row each the same values. A trigger could act on the order in which they do.
    fn are_alike(&self, one: &Row<'_>, other: &Row<'_>) -> bool {
        !(self.table.has_triggers || self.table.has_side_effects)
            && one.change.keys.is_none()
            && other.change.keys.is_none()
            && one.values == other.values
    }

    /// Neighbours that `may_share` a statement do so if they get the same values, and keep their identities.
    fn rows_by_statement(
        &self,
        rows: &[Row<'a>],
        may_share: impl Fn(&Row<'a>, &Row<'a>) -> bool,
    ) -> Vec<Vec<usize>> {
        let mut statements = Vec::<Vec<_>>::new();
        let mut indices = 0..;
        for rows in rows.chunk_by(may_share) {
            let mut sorted = Vec::from_iter(rows.iter().map(|row| &row.values).zip(&mut indices));
            sorted.sort();
            let most = if self.changes_identity(&rows[0]) { 1 } else { KEYS_PER_STATEMENT };
            let groups = sorted.chunk_by(|one, other| one.0 == other.0).flat_map(|alike| alike.chunks(most));
            statements.extend(groups.map(|group| group.iter().map(|(_, index)| *index).collect()));
        }
        statements.sort();
        statements
    }

    fn changes_identity(&self, row: &Row<'_>) -> bool {
        self.is_identity_changed_by(|column| row.values.has(column))
    }

    /// Whether an update gives its row another identity, if it sets the columns that pass this test.
    pub(super) fn is_identity_changed_by(&self, is_set: impl Fn(&String) -> bool) -> bool {
        (self.table.row_id.is_some() && self.transaction.dialect().changes_row_id_on_update())
            || self.table.identity_columns().any(|column| is_set(&column.name))
    }

    fn holds_values(&self, row: &Row<'_>) -> Result<bool> {
        let stored = self.stored(slice::from_ref(&row.id))?.into_values().next();
        Ok(stored
            .is_some_and(|stored| row.values.iter().all(|(name, value)| stored.get(name) == Some(value))))
    }
}
