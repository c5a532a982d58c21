//! Runs a batch's updates and deletes, in as few statements as it can.

use std::slice;

use indexmap::IndexMap;

use super::{
    batch::BatchWriter,
    row::{Row, ids_of},
};
use crate::{
    execute::{constraint::skipped, failure::Result},
    plan::KEYS_PER_STATEMENT,
};

impl<'a> BatchWriter<'a> {
    pub(super) fn delete(&self, rows: &[Row<'a>]) -> Result<()> {
        let groups = rows.chunk_by(is_same_change).flat_map(|rows| rows.chunks(KEYS_PER_STATEMENT));
        let statements = groups.map(|rows| (rows[0].change, self.sql(self.table).delete_rows(&ids_of(rows))));
        self.query_each(statements.collect()).map(drop)
    }

    /// It sets the identity of each row that gets another.
    pub(super) fn update(&self, rows: &mut [Row<'a>]) -> Result<()> {
        let groups = self.rows_by_statement(rows);
        let mut statements = Vec::new();
        for group in &groups {
            let ids = Vec::from_iter(group.iter().map(|index| rows[*index].id.clone()));
            let Row { change, values, .. } = &rows[group[0]];
            statements.push((*change, self.sql(self.table).write_rows(Some(&ids), values, Vec::new())?));
        }
        let results = self.query_each(statements)?;
        if !self.transaction.dialect().has_returning() {
            for row in rows.iter_mut().filter(|row| self.changes_identity(row)) {
                row.id = self.identity_after_update(row)?;
            }
            return Ok(());
        }
        for (group, mut returned) in groups.into_iter().zip(results) {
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

    /// The rows of one change share a statement if they get the same values, and keep their identities.
    fn rows_by_statement(&self, rows: &[Row<'a>]) -> Vec<Vec<usize>> {
        let mut groups = IndexMap::<_, Vec<_>>::new();
        for (index, row) in rows.iter().enumerate() {
            let alone = self.changes_identity(row).then_some(index);
            groups
                .entry((std::ptr::from_ref(row.change), row.values.as_slice(), alone))
                .or_default()
                .push(index);
        }
        groups.values().flat_map(|group| group.chunks(KEYS_PER_STATEMENT)).map(Vec::from).collect()
    }

    fn changes_identity(&self, row: &Row<'_>) -> bool {
        self.table.identity().iter().any(|column| row.values.contains_key(&column.name))
    }

    fn holds_values(&self, row: &Row<'_>) -> Result<bool> {
        let stored = self.stored(slice::from_ref(&row.id))?.into_values().next();
        Ok(stored
            .is_some_and(|stored| row.values.iter().all(|(name, value)| stored.get(name) == Some(value))))
    }
}

fn is_same_change(first: &Row<'_>, second: &Row<'_>) -> bool {
    std::ptr::eq(first.change, second.change)
}
