//! The state of one row's write, and the reads that its checks share.

use std::sync::Arc;

use ambit_core::{Caller, long_numbers, refusal::tenant_required};
use ambit_engine::RowOperation;

use crate::{
    catalog::Table,
    error::DatabaseError,
    execute::{failure::Result, rows::Rows},
    plan::{AssignedValue, Change, FilledColumn, FilledValue, Predicate, Select},
    schema::{Column, ColumnSource, Schema, TableInfo, TableName},
    sql::{Dialect, Fragment, OwnerLookup, Referrer, RowId, SqlContext, StoredRow, TableSql},
    value::{Cell, Kind, Literal, RawValue},
};

/// An open transaction, which sees one state of the database. Its methods block.
pub(crate) trait Transaction {
    fn dialect(&self) -> &dyn Dialect;

    /// Runs a select as a read tool does, with long values cut.
    fn fetch(&self, select: &Fragment, limit: usize) -> Result<Rows>;

    /// Runs any statement, and returns all of its rows with nothing cut.
    fn query(&self, statement: &Fragment) -> Result<Vec<Vec<RawValue>>>;

    /// The form in which a column of the written table stores the value. `old` is what the column holds now.
    fn encode(&self, literal: &Literal, column: &Column, old: Option<&RawValue>) -> Result<Cell>;

    /// The form in which the column stores a tenant's or a user's id.
    fn encode_id(&self, id: &str, column: &Column) -> Result<Cell>;

    /// How many digits of a second's fraction a timestamp column has, apart from a Unix time.
    fn time_places(&self, column: &Column, old: Option<&RawValue>) -> Result<u8>;

    /// Fails if the database would refuse to set these columns of the table, whatever their values.
    fn check_permitted(
        &self,
        _table: &TableName,
        _operation: RowOperation,
        _columns: &[&String],
    ) -> Result<()> {
        Ok(())
    }

    /// Runs the constraints and triggers that would otherwise wait for the commit.
    fn run_deferred(&self) -> Result<()> {
        Ok(())
    }
}

/// Checks and makes one change, within one transaction.
pub(crate) struct RowWriter<'a> {
    pub(super) transaction: &'a dyn Transaction,
    pub(super) caller: &'a Caller,
    /// Whether the caller only looks at someone else's change, and so needs only to read its rows.
    pub(super) is_viewer: bool,
    /// The schema as this transaction sees it. A migration may have added a cascade since the catalog was built.
    pub(super) schema: &'a Schema,
    pub(super) change: &'a Change,
    pub(super) table: &'a TableInfo,
}

impl<'a> RowWriter<'a> {
    pub(crate) fn new(
        transaction: &'a dyn Transaction,
        caller: &'a Caller,
        schema: &'a Schema,
        change: &'a Change,
    ) -> Result<Self> {
        let name = &change.row.root.name;
        let table = schema.table(name).filter(|table| !table.identity().is_empty());
        let table = table.ok_or_else(|| DatabaseError::Changed(format!("no such table: {name}")))?;
        change.row.root.check_types(schema)?;
        Ok(Self { transaction, caller, is_viewer: false, schema, change, table })
    }

    pub(super) fn sql<'t>(&'t self, table: &'t TableInfo) -> TableSql<'t> {
        TableSql { dialect: self.transaction.dialect(), table }
    }

    pub(super) fn context(&self) -> SqlContext<'a> {
        SqlContext { dialect: self.transaction.dialect(), caller: self.caller }
    }

    /// The select is confined to the caller, like any read.
    pub(super) fn fetch(&self, select: &Select) -> Result<Rows> {
        self.transaction.fetch(&self.context().select(select, OwnerLookup::EachRow)?, select.limit)
    }

    /// Whether the caller can see a row of the entity that passes the filter.
    pub(super) fn sees(&self, rows: Arc<Table>, filter: Vec<Predicate>) -> Result<bool> {
        Ok(!self.fetch(&Select::first(rows, filter))?.rows.is_empty())
    }

    /// Every column of a row of the written table, whoever owns the row.
    pub(super) fn stored(&self, id: &RowId) -> Result<Option<StoredRow>> {
        let columns = || self.table.columns.iter().chain(&self.table.unsupported);
        let row = self.transaction.query(&self.sql(self.table).select_row(id, columns()))?.pop();
        Ok(row.map(|values| columns().map(|column| column.name.clone()).zip(values).collect()))
    }

    /// The rows that refer to this one, whoever owns them. It stops at one more than [`MAX_CASCADE_ROWS`].
    pub(super) fn children(&self, parent: &TableInfo, id: &RowId, child: Referrer<'_>) -> Result<Vec<RowId>> {
        self.transaction.query(&self.sql(parent).select_children(id, child, MAX_CASCADE_ROWS + 1)?)
    }

    /// The value of each column that the statement sets. This is where a new row gets its tenant.
    pub(super) fn encode(&self, old: Option<&StoredRow>) -> Result<StoredRow> {
        let mut values = StoredRow::new();
        for (column, value) in &self.change.values {
            let old = old.and_then(|old| old.get(&column.name));
            let raw = match (value, old) {
                (AssignedValue::Exact(raw), _) => raw.clone(),
                // A read shows a document's long numbers as strings. Those that come back so become numbers again.
                (AssignedValue::Typed(Literal::Text(json)), Some(RawValue::Text(read)))
                    if column.kind == Kind::Json =>
                {
                    let json =
                        String::from_utf8_lossy(&long_numbers::unquote_as_in(json.as_bytes(), read)).into();
                    self.transaction.encode(&Literal::Text(json), column, old)?.into()
                }
                (AssignedValue::Typed(literal), _) => self.transaction.encode(literal, column, old)?.into(),
            };
            values.insert(column.name.clone(), raw);
        }
        for FilledColumn { column, value, .. } in &self.change.filled {
            let old = old.and_then(|old| old.get(&column.name));
            values.extend(
                self.encode_filled(column, value, old)?.map(|cell| (column.name.clone(), cell.into())),
            );
        }
        if let (RowOperation::Create, Some(column)) =
            (self.change.operation, self.change.row.root.tenant_column())
        {
            let tenant = self.caller.tenant().ok_or_else(tenant_required)?;
            values.insert(column.name.clone(), self.transaction.encode_id(tenant.as_str(), column)?.into());
        }
        Ok(values)
    }

    /// `None` leaves a new row's version to the column's default.
    fn encode_filled(
        &self,
        column: &Column,
        value: &FilledValue,
        old: Option<&RawValue>,
    ) -> Result<Option<Cell>> {
        let literal = match (value, old.map(|old| old.read_as(column))) {
            (FilledValue::User(user), _) => {
                return self.transaction.encode_id(user.as_str(), column).map(Some);
            }
            (FilledValue::Constant(literal), _) => literal.clone(),
            (FilledValue::Time(now), _) => Literal::Instant(now.cut_to(match column.source {
                ColumnSource::UnixTime(unit) => 3 - unit.milliseconds().ilog10() as u8,
                _ => self.transaction.time_places(column, old)?,
            })),
            (FilledValue::NextVersion, None) if self.table.defaulted.contains(&column.name) => {
                return Ok(None);
            }
            (FilledValue::NextVersion, None) => Literal::Integer(0),
            (FilledValue::NextVersion, Some(Cell::Integer(version))) => {
                Literal::Integer(version.saturating_add(1))
            }
            (FilledValue::NextVersion, Some(_)) => Literal::Integer(1),
        };
        self.transaction.encode(&literal, column, old).map(Some)
    }
}

/// The most other rows that one write may reach.
pub(super) const MAX_CASCADE_ROWS: usize = 10_000;

/// The conditions that find a row by its identity, for a confined select.
pub(super) fn identity_filter(table: &TableInfo, id: &RowId) -> Vec<Predicate> {
    let parts = table.identity().into_iter().zip(id);
    parts.map(|(column, value)| Predicate::stored_as(column, value.to_cell())).collect()
}
