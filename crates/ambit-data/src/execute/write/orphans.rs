//! Keeps a write from adopting orphans.
//!
//! A row that gets its tenant through `via` is an orphan once its owner is gone. If a new row took the old owner's
//! key, the orphan would become the new tenant's.

use indexmap::IndexMap;

use super::{
    cascade::cascade_refused,
    writer::{MAX_CASCADE_ROWS, RowWriter},
};
use crate::{
    execute::failure::{Failure, Result},
    schema::TableInfo,
    sql::{Referrer, RowId, StoredRow, sql},
    value::RawValue,
};

impl<'a> RowWriter<'a> {
    pub(super) fn insert_without_adopting_orphans(&self, values: &StoredRow) -> Result<RowId> {
        let has_dependants = |child: &Referrer<'_>| !self.dependants(&child.table.name).is_empty();
        if !(self.table.has_triggers && self.dependants(&self.table.name).iter().any(has_dependants)) {
            return self.insert(values);
        }
        // A row that a trigger inserts can reuse a key too. To tell adopted rows from rows that triggers inserted,
        // the insert is made twice, with the tables counted before and after the second time.
        self.transaction.query(&sql!("SAVEPOINT unwritten"))?;
        let id = self.insert(values)?;
        let tables = self.indirect_dependants(&id)?.into_iter().map(|table| (&table.name, table));
        let tables: IndexMap<_, _> = tables.collect();
        if tables.is_empty() {
            return Ok(id);
        }
        let count_all = || tables.values().map(|table| self.count_rows(table)).sum::<Result<usize>>();
        self.transaction.query(&sql!("ROLLBACK TO unwritten"))?;
        let before = count_all()?;
        let id = self.insert(values)?;
        let inserted = count_all()?.saturating_sub(before);
        if self.indirect_dependants(&id)?.len() > inserted { Err(orphans_error()) } else { Ok(id) }
    }

    /// A row's own dependants follow its key when that changes, so any further ones are adopted orphans.
    pub(super) fn update_without_adopting_orphans(&self, id: &RowId, values: &StoredRow) -> Result<RowId> {
        let dependants = self.dependants(&self.table.name);
        let changes_key = dependants
            .iter()
            .flat_map(|child| &child.key.target_columns)
            .any(|name| values.contains_key(name));
        let before = changes_key.then(|| self.count_dependants(id)).transpose()?;
        let (id, _) = self.execute(Some(id), values, Vec::new())?;
        match before {
            Some(before) if self.count_dependants(&id)? > before => Err(orphans_error()),
            _ => Ok(id),
        }
    }

    /// `RETURNING` sees the rows that already refer to the new key, and not those that a trigger inserts afterwards.
    fn insert(&self, values: &StoredRow) -> Result<RowId> {
        let sql = self.sql(self.table);
        let dependants = self.dependants(&self.table.name);
        let keys = dependants.iter().flat_map(|child| &child.key.target_columns);
        let keys = Vec::from_iter(keys.filter_map(|name| self.table.column(name)));
        let mut returned = Vec::from_iter(keys.iter().map(|key| sql.returned_column(key)));
        for &child in &dependants {
            returned.push(sql.returned_child_count(child)?);
        }
        let (id, returned) = self.execute(None, values, returned)?;
        let (inserted, counts) = returned.split_at(keys.len());
        let stored = if keys.is_empty() { None } else { self.stored(&id)? };
        let trigger_changed_key = stored
            .is_some_and(|row| keys.iter().zip(inserted).any(|(key, was)| row.get(&key.name) != Some(was)));
        if counts.iter().any(|count| *count != RawValue::Integer(0))
            || (trigger_changed_key && self.count_dependants(&id)? > 0)
        {
            return Err(orphans_error());
        }
        Ok(id)
    }

    fn count_dependants(&self, id: &RowId) -> Result<usize> {
        let count = |child| Ok(self.children(self.table, id, child)?.len());
        self.dependants(&self.table.name).into_iter().map(count).sum()
    }

    /// For each row that belongs to this one through another, and could have been an orphan, its table.
    fn indirect_dependants(&self, id: &RowId) -> Result<Vec<&'a TableInfo>> {
        let mut owners = vec![(self.table, id.clone())];
        let mut found = Vec::new();
        while let Some((owner, id)) = owners.pop().filter(|_| found.len() <= MAX_CASCADE_ROWS) {
            for child in self.dependants(&owner.name) {
                let rows = self.children(owner, &id, child)?;
                if owner.name != self.table.name && !is_always_enforced(child) {
                    found.extend(rows.iter().map(|_| child.table));
                }
                owners.extend(rows.into_iter().map(|row| (child.table, row)));
            }
        }
        Ok(found)
    }

    fn count_rows(&self, table: &TableInfo) -> Result<usize> {
        let counted = self.transaction.query(&self.sql(table).count_rows())?;
        let [RawValue::Integer(rows)] = counted.concat()[..] else { return Ok(0) };
        Ok(usize::try_from(rows).unwrap_or(0))
    }
}

/// SQLite enforces a foreign key only for a connection that asks it to, so its tables can hold orphans anyway.
fn is_always_enforced(Referrer { table, key }: Referrer<'_>) -> bool {
    table.columns.iter().any(|column| column.native.is_some())
        && table.foreign_keys.iter().any(|declared| declared.has_same_columns(key))
}

fn orphans_error() -> Failure {
    cascade_refused("take over rows that refer to its key and have no owner")
}
