//! The state of one batch's write, and the reads that its checks share. Each read covers many rows at once.

use std::{
    collections::{HashMap, HashSet},
    rc::Rc,
    sync::Arc,
};

use ambit_core::{Caller, Error, ErrorCode, Reason};

use super::transaction::{RawRows, Transaction};
use crate::{
    catalog::Table,
    error::DatabaseError,
    execute::failure::{Failure, Result},
    plan::{Change, Expr, KEYS_PER_STATEMENT, Operand, Predicate, Select},
    schema::{Column, Schema, TableInfo},
    sql::{Fragment, OwnerLookup, Referrer, RowId, SqlContext, StoredRow, TableSql, all},
    value::RawValue,
};

/// The most other rows that one write may reach.
pub(super) const MAX_CASCADE_ROWS: usize = 10_000;
const ROWS_TOO_LARGE: Reason = Reason::new(ErrorCode::LimitExceeded, "rows_too_large");
const MAX_STORED_BYTES: usize = 64 * 1024 * 1024;
/// Whole rows are read in small parts, so that large ones are refused before they fill the memory.
const WHOLE_ROWS_PER_STATEMENT: usize = 200;

/// Checks and makes changes that do the same to one entity.
#[derive(Clone, Copy)]
pub(super) struct BatchWriter<'a> {
    pub(super) transaction: &'a dyn Transaction,
    pub(super) caller: &'a Caller,
    /// Whether the caller only looks at someone else's changes, and so needs only to read their rows.
    pub(super) is_viewer: bool,
    /// Whether row access is left to each step of the write. The steps of an undo may first have to bring it back.
    pub(super) defers_access: bool,
    /// The schema as this transaction sees it. A migration may have added a cascade since the catalog was built.
    pub(super) schema: &'a Schema,
    pub(super) changes: &'a [Change],
    /// The first change. The others differ from it only in their rows and values.
    pub(super) change: &'a Change,
    pub(super) table: &'a TableInfo,
}

impl<'a> BatchWriter<'a> {
    pub(super) fn new(
        transaction: &'a dyn Transaction,
        caller: &'a Caller,
        schema: &'a Schema,
        changes: &'a [Change],
    ) -> Result<Self> {
        let change = changes.first().ok_or_else(|| Error::internal("a batch has no change"))?;
        let name = &change.row.root.name;
        let table = schema.table(name).filter(|table| !table.identity().is_empty());
        let table = table.ok_or_else(|| DatabaseError::Changed(format!("no such table: {name}")))?;
        change.row.root.check_types(schema)?;
        Ok(Self {
            transaction,
            caller,
            is_viewer: false,
            defers_access: false,
            schema,
            changes,
            change,
            table,
        })
    }

    /// The rows among which its own are found. Row access may hide a deleted row, so it judges the restored one.
    pub(super) fn searched_rows(&self) -> Arc<Table> {
        let root = &self.change.row.root;
        if self.defers_access || self.change.is_restore() { root.of_whole_tenant() } else { root.clone() }
    }

    /// Whether a condition limits what the caller may do with the entity's rows.
    pub(super) fn has_access_conditions(&self) -> bool {
        self.change.row.root.access_conditions(self.caller.roles()).next().is_some()
    }

    pub(super) fn sql<'t>(&'t self, table: &'t TableInfo) -> TableSql<'t> {
        TableSql { dialect: self.transaction.dialect(), table }
    }

    pub(super) fn context(&self) -> SqlContext<'a> {
        SqlContext { dialect: self.transaction.dialect(), caller: self.caller }
    }

    /// The select is confined to the caller, like any read.
    pub(super) fn confined(&self, select: &Select) -> Result<Fragment> {
        Ok(self.context().select(select, OwnerLookup::EachRow)?)
    }

    /// Runs statements that each belong to a change, which a failure then names.
    pub(super) fn query_each(&self, statements: Vec<(&Change, Fragment)>) -> Result<Vec<RawRows>> {
        let (changes, statements): (Vec<_>, Vec<_>) = statements.into_iter().unzip();
        let mut results = Vec::with_capacity(statements.len());
        match self.transaction.query_each(&statements, &mut results) {
            Ok(()) => Ok(results),
            Err(failure) => Err(self.blame(changes.get(results.len()).unwrap_or(&self.change), failure)),
        }
    }

    /// Puts a failure in the terms of the change that caused it.
    pub(super) fn blame(&self, change: &Change, mut failure: Failure) -> Failure {
        // PostgreSQL names a constraint, and the caller needs its columns.
        if let Failure::Violated(violation) = &mut failure
            && let Some(columns) = self.table.constraints.get(&violation.subject)
        {
            violation.subject = columns.join(", ");
        }
        match failure.naming_fields_of(change) {
            Failure::Refused(error) => change.locate(error).into(),
            other => other,
        }
    }

    /// Whether the caller can see a row of the entity that passes the filter.
    pub(super) fn sees(&self, rows: Arc<Table>, filter: Vec<Predicate>) -> Result<bool> {
        Ok(!self.transaction.query(&self.confined(&Select::first(rows, filter))?)?.is_empty())
    }

    /// Those of the `keys` that a row which the caller can see stores in exactly this form.
    pub(super) fn visible_keys(
        &self,
        rows: &Arc<Table>,
        columns: &[&Column],
        keys: &[Vec<RawValue>],
    ) -> Result<HashSet<Vec<RawValue>>> {
        let mut found = HashSet::new();
        for keys in keys.chunks(KEYS_PER_STATEMENT).filter(|_| !columns.is_empty()) {
            let select = Select {
                columns: as_stored(columns).collect(),
                limit: keys.len(),
                ..Select::first(rows.clone(), vec![Predicate::stored_among(columns, keys)])
            };
            found.extend(self.transaction.query(&self.confined(&select)?)?);
        }
        Ok(found)
    }

    /// Every column of these rows of the written table, whoever owns them.
    pub(super) fn stored(&self, ids: &[RowId]) -> Result<HashMap<RowId, Rc<StoredRow<'a>>>> {
        self.stored_if(ids, &all([]))
    }

    /// Like [`Self::stored`], for those of the rows that pass the test.
    pub(super) fn stored_if(
        &self,
        ids: &[RowId],
        test: &Fragment,
    ) -> Result<HashMap<RowId, Rc<StoredRow<'a>>>> {
        let columns = || self.table.columns.iter().chain(&self.table.unsupported);
        let width = self.table.identity().len();
        let mut found = HashMap::with_capacity(ids.len());
        let mut bytes = 0;
        for ids in ids.chunks(WHOLE_ROWS_PER_STATEMENT) {
            for mut id in self.transaction.query(&self.sql(self.table).select_rows(ids, test, columns()))? {
                bytes += id.iter().map(RawValue::size).sum::<usize>();
                let row = columns().map(|column| &column.name).zip(id.drain(width..)).collect();
                found.insert(id, Rc::new(row));
            }
            self.check_stored_bytes(bytes)?;
        }
        Ok(found)
    }

    /// A single write takes its row at any size.
    pub(super) fn check_stored_bytes(&self, bytes: usize) -> Result<()> {
        if bytes > MAX_STORED_BYTES && self.change.position.is_some() {
            return Err(Error::new(
                ROWS_TOO_LARGE,
                "These rows hold more than 64 MiB. Change fewer at once.",
            )
            .into());
        }
        Ok(())
    }

    /// The rows that refer to these, whoever owns them. It stops once it has more than `limit`.
    pub(super) fn children(
        &self,
        parent: &TableInfo,
        ids: &[RowId],
        child: Referrer<'_>,
        limit: usize,
    ) -> Result<Vec<RowId>> {
        let mut found = Vec::new();
        for ids in ids.chunks(KEYS_PER_STATEMENT) {
            let Some(room) = limit.checked_sub(found.len()) else { break };
            found.extend(self.transaction.query(&self.sql(parent).select_children(
                ids,
                child,
                room + 1,
            )?)?);
        }
        Ok(found)
    }
}

pub(super) fn as_stored(columns: &[&Column]) -> impl Iterator<Item = Expr> {
    columns.iter().map(|column| Expr::Stored(Operand::stored(column)))
}
