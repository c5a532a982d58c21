//! Finds the rows that a batch writes, through confined selects. So another tenant's row is reported as missing.

use std::{collections::HashMap, slice, sync::Arc};

use ambit_core::{Error, ErrorCode, Reason, text::quoted};
use ambit_engine::RowOperation;

use super::{
    batch::{BatchWriter, as_stored},
    row::{CreatedRows, Row, ids_of},
};
use crate::{
    catalog::Table,
    config::RowAction,
    execute::{constraint::UNKNOWN_ROW, failure::Result},
    plan::{Change, Expr, KEYS_PER_STATEMENT, Predicate, Select, access_denied},
    sql::{Fragment, RowId, StoredRow},
    value::{Cell, Literal},
};

pub(super) const CHANGES_CONFLICT: Reason = Reason::new(ErrorCode::Conflict, "changes_conflict");

/// How much of the transaction has been written when a batch is checked.
#[derive(Clone, Copy)]
pub(super) enum Stage<'c, 'a> {
    /// Nothing. The rows are as the caller and the approvers have seen them.
    Start,
    /// The changes before the `foreseen` rows, which were found at the start.
    Midway { foreseen: &'c [Row<'a>], created: &'c CreatedRows<'a> },
}

impl<'a> BatchWriter<'a> {
    /// In the order of their changes, and then of their identities.
    pub(super) fn find_rows(&self) -> Result<Vec<Row<'a>>> {
        let created = CreatedRows::new();
        let encode = |change, id, old| {
            self.encode(change, id, old, &created).map_err(|failure| self.blame(change, failure))
        };
        if self.change.operation == RowOperation::Create {
            return self.changes.iter().map(|change| encode(change, RowId::new(), None)).collect();
        }
        let found = self.find_ids()?;
        let stored = self.stored(&found.concat())?;
        let rows = self
            .changes
            .iter()
            .zip(found)
            .flat_map(|(change, ids)| ids.into_iter().map(move |id| (change, id)));
        rows.map(|(change, id)| match stored.get(&id) {
            Some(old) => {
                change.check_key_spelling(|column| old.get(column)).map_err(|error| change.locate(error))?;
                encode(change, id, Some(old.clone()))
            }
            None => Err(change.locate(missing_error(change)).into()),
        })
        .collect()
    }

    /// The same rows as they are now. Row access must still allow them, but a filter chose them only at the start.
    pub(super) fn find_again(&self, foreseen: &[Row<'a>], created: &CreatedRows<'a>) -> Result<Vec<Row<'a>>> {
        let ids = ids_of(if self.change.operation == RowOperation::Create { &[] } else { foreseen });
        let stored = self.stored_if(&ids, &self.context().sees_row(&self.searched_rows().unfiltered())?)?;
        let again = |row: &Row<'a>| {
            // SQLite may have given the identity of a row that a trigger deleted to another.
            let has_key = |now: &StoredRow<'_>| {
                row.change.key.iter().all(|column| now.get(&column.name) == row.old_value(&column.name))
            };
            let now = stored.get(&row.id).filter(|now| has_key(now));
            if row.old.is_some() && now.is_none() {
                return Err(self.out_of_reach(row, has_key)?.into());
            }
            Ok(Row {
                repeats: row.repeats,
                ..self.encode(row.change, row.id.clone(), now.cloned(), created)?
            })
        };
        foreseen.iter().map(|row| again(row).map_err(|failure| self.blame(row.change, failure))).collect()
    }

    fn out_of_reach(&self, row: &Row<'_>, has_key: impl Fn(&StoredRow<'_>) -> bool) -> Result<Error> {
        if self.stored(slice::from_ref(&row.id))?.values().any(|now| has_key(now)) {
            return Ok(access_denied(row.change.asked(), "one of its rows at its turn"));
        }
        Ok(row_moved())
    }

    /// For each change, the identities of its rows.
    fn find_ids(&self) -> Result<Vec<Vec<RowId>>> {
        let root = self.searched_rows();
        let readable = root.allowing(&[RowAction::Read]);
        let found = self.look_up(self.changes, if self.is_viewer { &readable } else { &root })?;
        let expected = |change: &Change| change.keys.as_ref().map_or(1, Vec::len);
        let Some((change, ids)) = self.changes.iter().zip(&found).find(|(it, ids)| ids.len() != expected(it))
        else {
            return Ok(found);
        };
        let error = if ids.len() > expected(change) {
            let entity = quoted(change.entity.as_str());
            Error::invalid_arguments(format!("Several rows of {entity} have this key, so it names none."))
        } else if self.look_up(slice::from_ref(change), &readable)?.concat().len() > ids.len() {
            match expected(change) {
                1 => access_denied(change.asked(), "this row"),
                all => access_denied(change.asked(), &format!("{} of these {all} rows", all - ids.len())),
            }
        } else {
            missing_error(change)
        };
        Err(change.locate(error).into())
    }

    fn look_up(&self, changes: &[Change], root: &Arc<Table>) -> Result<Vec<Vec<RowId>>> {
        if let Some(found) = self.look_up_together(changes, root)? {
            return Ok(found);
        }
        let mut statements = Vec::new();
        let mut counts = Vec::new();
        for change in changes {
            let lookups = self.lookups(change, root)?;
            counts.push(lookups.len());
            statements.extend(lookups.into_iter().map(|lookup| (change, lookup)));
        }
        let mut results = self.query_each(statements)?.into_iter();
        let ids_of_change = |count| {
            let mut ids = Vec::from_iter(results.by_ref().take(count).flatten());
            ids.sort();
            ids
        };
        Ok(counts.into_iter().map(ids_of_change).collect())
    }

    /// Finds the rows of changes that each give a value of one key column. `None` unless each value is stored in just
    /// that form in one row, because otherwise only the database can tell which rows belong to which change.
    fn look_up_together(&self, changes: &[Change], root: &Arc<Table>) -> Result<Option<Vec<Vec<RowId>>>> {
        let keys = changes.iter().map(Change::single_key).collect::<Option<Vec<_>>>().unwrap_or_default();
        let [(operand, _), _, ..] = keys[..] else { return Ok(None) };
        let mut found = Vec::new();
        for keys in keys.chunks(KEYS_PER_STATEMENT) {
            let filter =
                Predicate::OneOf(operand.clone(), keys.iter().map(|(_, key)| (*key).clone()).collect());
            let select = Select {
                columns: as_stored(&self.table.identity()).chain([Expr::Stored(operand.clone())]).collect(),
                limit: keys.len(),
                ..Select::first(root.clone(), vec![filter])
            };
            let rows = self.transaction.query(&self.confined(&select)?)?;
            if rows.len() != keys.len() {
                return Ok(None);
            }
            let mut by_key = HashMap::<_, _>::from_iter(rows.into_iter().map(|mut id| (id.pop(), id)));
            let id_of = |(_, key): &(_, &Literal)| Some(vec![by_key.remove(&Some(key.to_cell().into()))?]);
            found.extend(keys.iter().map(id_of));
        }
        Ok(found.into_iter().collect())
    }

    /// A row that `where` has found must still match when the transaction starts.
    fn lookups(&self, change: &Change, root: &Arc<Table>) -> Result<Vec<Fragment>> {
        let matching = change.matching.as_ref().filter(|_| !self.is_viewer);
        let filter = matching.map_or(&change.by_key, |matching| &matching.filter);
        let select = Select {
            joins: matching.map(|matching| matching.joins.clone()).unwrap_or_default(),
            columns: as_stored(&self.table.identity()).collect(),
            ..Select::first(root.clone(), filter.clone())
        };
        let Some(keys) = &change.keys else { return Ok(vec![self.confined(&select)?]) };
        let key = Vec::from_iter(change.key.iter().map(Arc::as_ref));
        let lookup = |keys: &[_]| {
            let mut select = Select { limit: keys.len(), ..select.clone() };
            select.filter.push(Predicate::stored_among(&key, keys));
            self.confined(&select)
        };
        keys.chunks(KEYS_PER_STATEMENT).map(lookup).collect()
    }

    /// The fields that the caller may see, of those of these rows that are in `root`.
    pub(super) fn read_fields(&self, root: &Arc<Table>, ids: &[RowId]) -> Result<HashMap<RowId, Vec<Cell>>> {
        let identity = self.table.identity();
        let fields = &self.change.row.columns;
        let mut found = HashMap::new();
        for ids in ids.chunks(KEYS_PER_STATEMENT) {
            let select = Select {
                columns: fields.iter().cloned().chain(as_stored(&identity)).collect(),
                limit: ids.len(),
                ..Select::first(root.clone(), vec![Predicate::stored_among(&identity, ids)])
            };
            for mut values in self.transaction.query(&self.confined(&select)?)? {
                found.insert(
                    values.split_off(fields.len()),
                    values.iter().map(|value| value.to_cell()).collect(),
                );
            }
        }
        Ok(found)
    }
}

fn missing_error(change: &Change) -> Error {
    let entity = quoted(change.entity.as_str());
    match change {
        Change { expected: Some(_), .. } => changed_since("The row has gone"),
        Change { keys: Some(_), .. } => {
            let message =
                "A row that `where` found has changed or gone, so nothing was written. Propose it again.";
            Error::new(Reason::STALE_PREVIEW, message)
        }
        _ => {
            Error::new(UNKNOWN_ROW, format!("{entity} has no row with this key. Look it up with data_query."))
        }
    }
}

pub(super) fn row_moved() -> Error {
    let message = "The set's own writes remove or move one of its rows, so nothing was changed. Make it in a call of its own.";
    Error::new(CHANGES_CONFLICT, message)
}

pub(super) fn changed_since(what: &str) -> Error {
    Error::new(Reason::STALE_PREVIEW, format!("{what} since the write, which stops its undo."))
}
