//! The reads that a write's checks are made of.

use std::sync::Arc;

use ambit_core::{TenantId, long_numbers, refusal::tenant_required};
use indexmap::IndexMap;

use super::{Result, Transaction, Work};
use crate::{
    DatabaseError, Schema,
    catalog::Table,
    plan::{Assigned, Change, Operation, Predicate, Select},
    schema::{Column, ForeignKey, TableInfo},
    sql::{FALSE, Lookup, Sql, all, identifier, list},
    transport::Rows,
    value::{Kind, Literal, Raw},
};

/// Every column of a row, as it is stored.
pub(super) type Stored = IndexMap<String, Raw>;

/// The values of its table's [`TableInfo::identity`].
pub(super) type RowId = Vec<Raw>;

/// One change, within one transaction.
pub(super) struct Session<'a> {
    pub(super) transaction: &'a dyn Transaction,
    tenant: Option<&'a TenantId>,
    pub(super) schema: &'a Schema,
    pub(super) change: &'a Change,
    pub(super) table: &'a TableInfo,
}

impl<'a> Session<'a> {
    pub(super) fn new(Work { transaction, tenant, schema, change }: Work<'a>) -> Result<Self> {
        let name = &change.row.root.name;
        let table = schema.table(name).filter(|table| !table.identity().is_empty());
        let table = table.ok_or_else(|| DatabaseError::Changed(format!("no such table: {name}")))?;
        change.row.root.check_types(schema)?;
        Ok(Self { transaction, tenant, schema, change, table })
    }

    pub(super) fn sql(&self) -> Sql {
        Sql::new(self.transaction.dialect())
    }

    /// Confined to the tenant, like any read.
    pub(super) fn fetch(&self, select: &Select) -> Result<Rows> {
        self.transaction
            .fetch(&Sql::of(select, self.transaction.dialect(), self.tenant, Lookup::EachRow)?, select.limit)
    }

    /// Whether the tenant's rows of an entity include one with these values.
    pub(super) fn sees(&self, rows: Arc<Table>, filter: Vec<Predicate>) -> Result<bool> {
        Ok(!self.fetch(&Select::first(rows, filter))?.rows.is_empty())
    }

    /// Whoever owns it.
    pub(super) fn stored(&self, table: &TableInfo, id: &RowId) -> Result<Option<Stored>> {
        let (mut sql, columns) = (self.sql(), || table.columns.iter().chain(&table.unsupported));
        let text = format!(
            "SELECT {} FROM {} AS it WHERE {}",
            self.columns_of("it", columns()),
            table.quoted,
            is_row(&mut sql, "it", table, id)
        );
        let row = self.transaction.exact(&sql.with(text))?.pop();
        Ok(row.map(|values| columns().map(|column| column.name.clone()).zip(values).collect()))
    }

    /// At most `limit` rows that refer to this one, whoever owns them.
    pub(super) fn children(
        &self,
        (parent, id): (&TableInfo, &RowId),
        (child, key): (&TableInfo, &ForeignKey),
        limit: usize,
    ) -> Result<Vec<RowId>> {
        let mut sql = self.sql();
        let text = format!(
            "SELECT {} FROM {} AS parent JOIN {} AS child ON {} WHERE {} LIMIT {limit}",
            self.columns_of("child", child.identity()),
            parent.quoted,
            child.quoted,
            self.refers(("parent", parent), (child, key))?,
            is_row(&mut sql, "parent", parent, id),
        );
        self.transaction.exact(&sql.with(text))
    }

    /// The test that a row named `child` refers to the parent's row of this name.
    pub(super) fn refers(
        &self,
        (name, parent): (&str, &TableInfo),
        (child, key): (&TableInfo, &ForeignKey),
    ) -> Result<String> {
        let pairs = key.pairs().map(|(here, there)| {
            let (reference, key) =
                (format!("child.{}", identifier(here)), format!("{name}.{}", identifier(there)));
            Some(
                self.transaction
                    .may_refer_to((&reference, child.column(here)?), (&key, parent.column(there)?)),
            )
        });
        let gone = || DatabaseError::Changed(format!("a column of {} is gone", child.name));
        Ok(all(pairs.collect::<Option<_>>().ok_or_else(gone)?))
    }

    pub(super) fn columns_of<'c>(
        &self,
        alias: &str,
        columns: impl IntoIterator<Item = &'c Column>,
    ) -> String {
        let read = |column: &Column| {
            self.transaction.exactly((&format!("{alias}.{}", identifier(&column.name)), column))
        };
        list(columns.into_iter().map(read)).unwrap_or("NULL".into())
    }

    /// Every column that the statement sets. This is where a new row gets its tenant.
    pub(super) fn encode(&self, old: Option<&Stored>) -> Result<Stored> {
        let mut values = Stored::new();
        for (column, value) in &self.change.values {
            let old = old.and_then(|old| old.get(&column.name));
            let raw = match (value, old) {
                (Assigned::Exact(raw), _) => raw.clone(),
                // A caller who edits a document read its long numbers as strings, and sends them back so.
                (Assigned::Typed(Literal::Text(json)), Some(Raw::Text(read)))
                    if column.kind == Kind::Json =>
                {
                    let json =
                        String::from_utf8_lossy(&long_numbers::unquote_as_in(json.as_bytes(), read)).into();
                    self.transaction.encode(&Literal::Text(json), column, old)?.into()
                }
                (Assigned::Typed(literal), _) => self.transaction.encode(literal, column, old)?.into(),
            };
            values.insert(column.name.clone(), raw);
        }
        if let (Operation::Create, Some(column)) =
            (self.change.operation, self.change.row.root.tenant_column())
        {
            let tenant = self.transaction.encode_tenant(self.tenant.ok_or_else(tenant_required)?, column)?;
            values.insert(column.name.clone(), tenant.into());
        }
        Ok(values)
    }
}

pub(super) fn identified(table: &TableInfo, id: &RowId) -> Vec<Predicate> {
    table
        .identity()
        .into_iter()
        .zip(id)
        .map(|(column, value)| Predicate::stored_as(column, value.to_cell()))
        .collect()
}

pub(super) fn is_row(sql: &mut Sql, alias: &str, table: &TableInfo, id: &RowId) -> String {
    let mut values = id.iter().cloned();
    let mut part = |column: &Column| {
        format!("{alias}.{} = {}", identifier(&column.name), sql.bind(values.next().unwrap_or(Raw::Null)))
    };
    let parts: Vec<_> = table.identity().into_iter().map(&mut part).collect();
    if parts.is_empty() { FALSE.into() } else { all(parts) }
}
