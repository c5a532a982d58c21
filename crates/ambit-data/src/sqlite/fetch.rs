//! Running a select, by the cheaper of its statements.

use std::sync::Arc;

use ambit_core::{Error, TenantId};
use rusqlite::{
    Connection, ErrorCode, ToSql, params_from_iter,
    types::{ToSqlOutput, ValueRef},
};

use super::{File, Outcome, dialect::SqliteDialect, misfits, pool::STEPS_BETWEEN_CHECKS};
use crate::{
    catalog::{Table, Tenancy},
    plan::{Expr, Operand, Select},
    sql::{Lookup, Sql},
    transport::{Rows, Until},
    value::{Cell, FETCHED_CELL_BYTES, Raw},
};

/// The first allowance of work, in checks, and the factor by which it grows.
const ALLOWANCE: u64 = 4;

/// A page of rows that find their tenant through an owner can be read in two ways. Starting from the
/// owners costs as much as the tenant has rows; walking the table in order costs as much as it skips.
/// SQLite cannot know which is less for this tenant, so both are tried, with a growing allowance.
pub(super) struct Fetch {
    file: Arc<File>,
    tables: Vec<Arc<Table>>,
    /// For a value that would make the answer wrong.
    search: Option<(Select, Sql)>,
    from_owners: Sql,
    in_order: Option<Sql>,
    limit: usize,
    until: Until,
}

impl Fetch {
    pub(super) fn new(
        file: &Arc<File>,
        select: &Select,
        tenant: Option<&TenantId>,
        until: &Until,
    ) -> Result<Self, Error> {
        let with_sql =
            |search: Select| Sql::of(&search, &SqliteDialect, tenant, Lookup::Join).map(|sql| (search, sql));
        Ok(Self {
            file: file.clone(),
            tables: select.joins.iter().map(|join| &join.table).chain([&select.root]).cloned().collect(),
            search: misfits::search(select).map(with_sql).transpose()?,
            from_owners: Sql::of(select, &SqliteDialect, tenant, Lookup::Join)?,
            in_order: can_walk_in_order(select)
                .then(|| Sql::of(select, &SqliteDialect, tenant, Lookup::EachRow))
                .transpose()?,
            limit: select.limit,
            until: until.clone(),
        })
    }

    /// For a lookup, which is cheap from its owners.
    pub(super) fn run_briefly(&self, connection: &mut Connection) -> Outcome<Rows> {
        self.checked(connection, |snapshot| rows(snapshot, &self.from_owners, self.limit))
    }

    pub(super) fn run(&self, connection: &mut Connection) -> Outcome<Rows> {
        self.checked(connection, |snapshot| self.cheaper(snapshot))
    }

    /// The checks and the read see one state of the file.
    fn checked(
        &self,
        connection: &mut Connection,
        read: impl FnOnce(&mut Connection) -> rusqlite::Result<Rows>,
    ) -> Outcome<Rows> {
        connection.prepare_cached("BEGIN")?.execute([])?;
        let outcome = match self.check(connection) {
            Ok(Ok(())) => read(connection).map(Ok).map_err(Into::into),
            Ok(Err(refusal)) => Ok(Err(refusal)),
            Err(fault) => Err(fault),
        };
        connection.progress_handler(0, None::<fn() -> bool>)?;
        if !connection.is_autocommit() {
            connection.prepare_cached("COMMIT")?.execute([])?;
        }
        outcome
    }

    fn check(&self, snapshot: &Connection) -> Outcome<()> {
        let schema = self.file.schema(snapshot)?;
        self.tables.iter().try_for_each(|table| table.check_types(&schema))?;
        let Some((search, sql)) = &self.search else { return Ok(Ok(())) };
        Ok(rows(snapshot, sql, 1)?.rows.first().map_or(Ok(()), |row| Err(misfits::refusal(search, row))))
    }

    fn cheaper(&self, connection: &mut Connection) -> rusqlite::Result<Rows> {
        let Some(in_order) = &self.in_order else { return rows(connection, &self.from_owners, self.limit) };
        let mut allowance = ALLOWANCE;
        loop {
            for sql in [&self.from_owners, in_order] {
                let (until, mut checks) = (self.until.clone(), 0..allowance);
                connection.progress_handler(
                    STEPS_BETWEEN_CHECKS,
                    Some(move || checks.next().is_none() || until.is_over()),
                )?;
                match rows(connection, sql, self.limit) {
                    Err(error)
                        if error.sqlite_error_code() == Some(ErrorCode::OperationInterrupted)
                            && !self.until.is_over() => {}
                    outcome => return outcome,
                }
            }
            allowance = allowance.saturating_mul(ALLOWANCE);
        }
    }
}

pub(super) fn rows(connection: &Connection, sql: &Sql, limit: usize) -> rusqlite::Result<Rows> {
    let mut statement = connection.prepare_cached(&sql.text)?;
    let width = statement.column_count();
    let mut found = statement.query(params_from_iter(&sql.parameters))?;
    let mut rows = Rows::default();
    while let Some(row) = found.next()?
        && rows.has_room(limit)
    {
        rows.push((0..width).map(|column| row.get_ref(column).map(cell)).collect::<Result<_, _>>()?);
    }
    Ok(rows)
}

/// Every row, with nothing cut.
pub(super) fn exact(connection: &Connection, sql: &Sql) -> rusqlite::Result<Vec<Vec<Raw>>> {
    let mut statement = connection.prepare_cached(&sql.text)?;
    let width = statement.column_count();
    statement
        .query_map(params_from_iter(&sql.parameters), |row| {
            (0..width).map(|column| row.get_ref(column).map(raw)).collect()
        })?
        .collect()
}

fn can_walk_in_order(select: &Select) -> bool {
    let first = select.order_by.first().filter(|_| select.group_by.is_empty()).map(|sort| &sort.by);
    matches!(select.root.tenancy, Tenancy::Via { .. })
        && matches!(first, Some(Expr::Stored(Operand { source: 0, column })) if select.root.indexed.contains(&column.name))
}

pub(super) fn cell(value: ValueRef<'_>) -> Cell {
    let cut = |bytes: &'_ [u8]| bytes[..bytes.len().min(FETCHED_CELL_BYTES)].to_vec();
    match value {
        ValueRef::Null => Cell::Null,
        ValueRef::Integer(integer) => Cell::Integer(integer),
        ValueRef::Real(real) => Cell::Real(real),
        ValueRef::Text(text) => Cell::Text(String::from_utf8_lossy(&cut(text)).into_owned()),
        ValueRef::Blob(bytes) => Cell::Bytes(cut(bytes)),
    }
}

impl ToSql for Cell {
    fn to_sql(&self) -> rusqlite::Result<ToSqlOutput<'_>> {
        Ok(ToSqlOutput::Borrowed(match self {
            Self::Null => ValueRef::Null,
            Self::Integer(integer) => ValueRef::Integer(*integer),
            Self::Real(real) => ValueRef::Real(*real),
            Self::Text(text) => ValueRef::Text(text.as_bytes()),
            Self::Bytes(bytes) => ValueRef::Blob(bytes),
        }))
    }
}

fn raw(value: ValueRef<'_>) -> Raw {
    match value {
        ValueRef::Null => Raw::Null,
        ValueRef::Integer(integer) => Raw::Integer(integer),
        ValueRef::Real(real) => Raw::Real(real.to_bits()),
        ValueRef::Text(text) => Raw::Text(text.into()),
        ValueRef::Blob(bytes) => Raw::Bytes(bytes.into()),
    }
}

impl ToSql for Raw {
    fn to_sql(&self) -> rusqlite::Result<ToSqlOutput<'_>> {
        Ok(ToSqlOutput::Borrowed(match self {
            Self::Null => ValueRef::Null,
            Self::Integer(integer) => ValueRef::Integer(*integer),
            Self::Real(bits) => ValueRef::Real(f64::from_bits(*bits)),
            Self::Text(text) => ValueRef::Text(text),
            Self::Bytes(bytes) => ValueRef::Blob(bytes),
        }))
    }
}
