//! Keeps a write from adopting orphans.
//!
//! A row that gets its tenant through `via` is an orphan once its owner is gone. If a new row took the old owner's
//! key, the orphan would become the new tenant's.

use std::slice;

use indexmap::IndexMap;

use super::{
    batch::{BatchWriter, MAX_CASCADE_ROWS},
    cascade::cascade_refused,
    row::{Row, ids_of},
};
use crate::{
    execute::{
        constraint::skipped,
        failure::{Failure, Result},
    },
    schema::TableInfo,
    sql::{Referrer, RowId},
    value::RawValue,
};

impl<'a> BatchWriter<'a> {
    pub(super) fn insert_without_adopting_orphans(&self, rows: &mut [Row<'a>]) -> Result<()> {
        let has_dependants = |child: &Referrer<'_>| !self.dependants(&child.table.name).is_empty();
        if !(self.table.has_triggers && self.dependants(&self.table.name).iter().any(has_dependants)) {
            return self.insert(rows);
        }
        // A row that a trigger inserts can reuse a key too. To tell adopted rows from rows that triggers inserted,
        // the inserts are made twice, with the tables counted before and after the second time.
        self.transaction.control("SAVEPOINT unwritten")?;
        self.insert(rows)?;
        let tables = self.indirect_dependants(ids_of(rows))?.into_iter().map(|table| (&table.name, table));
        let tables: IndexMap<_, _> = tables.collect();
        if !tables.is_empty() {
            let count_all = || tables.values().map(|table| self.count_rows(table)).sum::<Result<usize>>();
            self.transaction.control("ROLLBACK TO SAVEPOINT unwritten")?;
            let before = count_all()?;
            self.insert(rows)?;
            if self.indirect_dependants(ids_of(rows))?.len() > count_all()?.saturating_sub(before) {
                return Err(orphans_error());
            }
        }
        self.transaction.control("RELEASE SAVEPOINT unwritten")
    }

    /// A row's own dependants follow its key when that changes, so any further ones are adopted orphans.
    pub(super) fn update_without_adopting_orphans(&self, rows: &mut [Row<'a>]) -> Result<()> {
        let dependants = self.dependants(&self.table.name);
        let mut keys = dependants.iter().flat_map(|child| &child.key.target_columns);
        if !keys.any(|name| rows.iter().any(|row| row.values.has(name))) {
            return self.update(rows);
        }
        for row in rows {
            let before = self.count_dependants(&row.id)?;
            self.update(slice::from_mut(row))?;
            if self.count_dependants(&row.id)? > before {
                return Err(self.blame(row.change, orphans_error()));
            }
        }
        Ok(())
    }

    fn insert(&self, rows: &mut [Row<'a>]) -> Result<()> {
        if self.transaction.dialect().has_returning() {
            return self.insert_returning(rows);
        }
        rows.iter_mut().try_for_each(|row| self.insert_and_count(row))
    }

    /// If rows refer to the new one, a second insert tells whether a trigger has added them all.
    fn insert_and_count(&self, row: &mut Row<'a>) -> Result<()> {
        let dependants = self.dependants(&self.table.name);
        if !dependants.is_empty() {
            self.transaction.control("SAVEPOINT uninserted")?;
        }
        row.id = self.insert_and_find(row)?;
        if self.count_dependants(&row.id)? == 0 {
            return Ok(());
        }
        if !self.table.has_triggers {
            return Err(self.blame(row.change, orphans_error()));
        }
        let count_all = || dependants.iter().map(|child| self.count_rows(child.table)).sum::<Result<usize>>();
        self.transaction.control("ROLLBACK TO SAVEPOINT uninserted")?;
        let before = count_all()?;
        row.id = self.insert_and_find(row)?;
        let is_adopting = self.count_dependants(&row.id)? > count_all()?.saturating_sub(before);
        if is_adopting { Err(self.blame(row.change, orphans_error())) } else { Ok(()) }
    }

    /// `RETURNING` sees the rows that already refer to the new key, and not those that a trigger inserts afterwards.
    fn insert_returning(&self, rows: &mut [Row<'a>]) -> Result<()> {
        let sql = self.sql(self.table);
        let dependants = self.dependants(&self.table.name);
        let keys = dependants.iter().flat_map(|child| &child.key.target_columns);
        let keys = Vec::from_iter(keys.filter_map(|name| self.table.column(name)));
        let mut returned = Vec::from_iter(keys.iter().map(|key| sql.returned_column(key)));
        for &child in &dependants {
            returned.push(sql.returned_child_count(child)?);
        }
        let returning = sql.returning(returned);
        let insert = |row: &Row<'a>| Ok((row.change, sql.write_rows(None, &row.values, returning.as_ref())?));
        let results = self.query_each(rows.iter().map(insert).collect::<Result<_>>()?)?;
        let width = self.table.identity().len();
        let mut further = Vec::new();
        for (row, result) in rows.iter_mut().zip(results) {
            [row.id] = result.try_into().map_err(|_| row.change.locate(skipped()))?;
            further.push(row.id.split_off(width));
        }
        let stored = self.stored(&ids_of(if keys.is_empty() { &[] } else { rows }))?;
        for (row, further) in rows.iter().zip(further) {
            let (inserted, counts) = further.split_at(keys.len());
            let trigger_changed_key = stored.get(&row.id).is_some_and(|now| {
                keys.iter().zip(inserted).any(|(key, was)| now.get(&key.name) != Some(was))
            });
            if counts.iter().any(|count| *count != RawValue::Integer(0))
                || (trigger_changed_key && self.count_dependants(&row.id)? > 0)
            {
                return Err(self.blame(row.change, orphans_error()));
            }
        }
        Ok(())
    }

    fn count_dependants(&self, id: &RowId) -> Result<usize> {
        let count =
            |child| Ok(self.children(self.table, slice::from_ref(id), child, MAX_CASCADE_ROWS)?.len());
        self.dependants(&self.table.name).into_iter().map(count).sum()
    }

    /// For each row that belongs to one of these through another, and could have been an orphan, its table.
    fn indirect_dependants(&self, ids: Vec<RowId>) -> Result<Vec<&'a TableInfo>> {
        let limit = MAX_CASCADE_ROWS * ids.len();
        let mut owners = vec![(self.table, ids)];
        let mut found = Vec::new();
        while let Some((owner, ids)) = owners.pop().filter(|_| found.len() <= limit) {
            for child in self.dependants(&owner.name) {
                let rows = self.children(owner, &ids, child, limit)?;
                if owner.name != self.table.name && !is_always_enforced(child) {
                    found.extend(rows.iter().map(|_| child.table));
                }
                owners.extend((!rows.is_empty()).then_some((child.table, rows)));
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
