//! Rows that have lost their owner must not become this tenant's by a key that is used again.

use indexmap::IndexSet;

use super::{
    Fault, Result,
    cascade::{MAX_ROWS, refused},
    session::{RowId, Session, Stored},
};
use crate::{
    schema::{ForeignKey, TableInfo},
    value::Raw,
};

impl<'a> Session<'a> {
    pub(super) fn create_adopting_nothing(&self, values: &Stored) -> Result<RowId> {
        let has_dependants = |(child, _): &(&TableInfo, _)| !self.dependants(&child.name).is_empty();
        if !(self.table.has_triggers && self.dependants(&self.table.name).iter().any(has_dependants)) {
            return self.insert(values);
        }
        // A row that a trigger makes can reuse a key too. Only counting tells what it found from what was made.
        self.transaction.exact(&self.sql().with("SAVEPOINT unwritten".into()))?;
        let id = self.insert(values)?;
        let tables =
            IndexSet::from_iter(self.indirect_dependants(&id)?.into_iter().map(|table| &table.quoted));
        if tables.is_empty() {
            return Ok(id);
        }
        self.transaction.exact(&self.sql().with("ROLLBACK TO unwritten".into()))?;
        let before = self.count_rows(&tables)?;
        let id = self.insert(values)?;
        let made = self.count_rows(&tables)?.saturating_sub(before);
        if self.indirect_dependants(&id)?.len() > made { Err(adopting()) } else { Ok(id) }
    }

    /// A row's own dependants follow its key, so any further ones were there before.
    pub(super) fn update_adopting_nothing(&self, id: &RowId, values: &Stored) -> Result<RowId> {
        let dependants = self.dependants(&self.table.name);
        let is_rekeyed =
            dependants.iter().flat_map(|(_, key)| &key.target_columns).any(|name| values.contains_key(name));
        let before = is_rekeyed.then(|| self.count_dependants(id)).transpose()?;
        let (id, _) = self.execute(Some(id), values, Vec::new())?;
        match before {
            Some(before) if self.count_dependants(&id)? > before => Err(adopting()),
            _ => Ok(id),
        }
    }

    /// `RETURNING` sees the rows that already refer to the new key, and not those that a trigger goes on to make.
    fn insert(&self, values: &Stored) -> Result<RowId> {
        let (table, dependants) = (self.table, self.dependants(&self.table.name));
        let keys =
            dependants.iter().flat_map(|(_, key)| &key.target_columns).filter_map(|name| table.column(name));
        let keys = Vec::from_iter(keys);
        let mut returned = Vec::from_iter(keys.iter().map(|key| self.columns_of(&table.quoted, [*key])));
        for &(child, key) in &dependants {
            let refers = self.refers((&table.quoted, table), (child, key))?;
            returned.push(format!("(SELECT count(*) FROM {} AS child WHERE {refers})", child.quoted));
        }
        let (id, returned) = self.execute(None, values, returned)?;
        let (inserted, counts) = returned.split_at(keys.len());
        let stored = if keys.is_empty() { None } else { self.stored(table, &id)? };
        let is_rekeyed = stored
            .is_some_and(|row| keys.iter().zip(inserted).any(|(key, was)| row.get(&key.name) != Some(was)));
        if counts.iter().any(|count| *count != Raw::Integer(0))
            || (is_rekeyed && self.count_dependants(&id)? > 0)
        {
            return Err(adopting());
        }
        Ok(id)
    }

    fn count_dependants(&self, id: &RowId) -> Result<usize> {
        let count = |dependant| Ok(self.children((self.table, id), dependant, MAX_ROWS + 1)?.len());
        self.dependants(&self.table.name).into_iter().map(count).sum()
    }

    /// The table of each row that belongs to this one through another, and could have had no owner before.
    fn indirect_dependants(&self, id: &RowId) -> Result<Vec<&'a TableInfo>> {
        let (mut owners, mut found) = (vec![(self.table, id.clone())], Vec::new());
        while let Some((owner, id)) = owners.pop().filter(|_| found.len() <= MAX_ROWS) {
            for (child, key) in self.dependants(&owner.name) {
                let rows = self.children((owner, &id), (child, key), MAX_ROWS + 1)?;
                if owner.name != self.table.name && !is_enforced(child, key) {
                    found.extend(rows.iter().map(|_| child));
                }
                owners.extend(rows.into_iter().map(|row| (child, row)));
            }
        }
        Ok(found)
    }

    fn count_rows(&self, tables: &IndexSet<&String>) -> Result<usize> {
        let count = |table: &&String| {
            let counted =
                self.transaction.exact(&self.sql().with(format!("SELECT count(*) FROM {table}")))?;
            let [Raw::Integer(rows)] = counted.concat()[..] else { return Ok(0) };
            Ok(usize::try_from(rows).unwrap_or(0))
        };
        tables.iter().map(count).sum()
    }
}

/// SQLite enforces a foreign key only for a connection that asks it to.
fn is_enforced(child: &TableInfo, key: &ForeignKey) -> bool {
    child.columns.iter().any(|column| column.native.is_some())
        && child.foreign_keys.iter().any(|declared| declared.joins_as(key))
}

fn adopting() -> Fault {
    refused("take over rows that refer to its key and have no owner").into()
}
