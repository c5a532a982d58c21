//! Runs statements, and converts values to and from SQLite's.

use rusqlite::{
    Connection, ToSql, params_from_iter,
    types::{ToSqlOutput, ValueRef},
};

use super::memory;
use crate::{
    execute::Rows,
    sql::Statement,
    value::{Cell, FETCHED_CELL_BYTES, RawValue},
};

/// At most `limit` rows, with long values cut to what a result needs.
pub(super) fn fetch(connection: &Connection, statement: &Statement, limit: usize) -> rusqlite::Result<Rows> {
    read_rows(&mut *connection.prepare_cached(statement.text())?, statement, limit)
}

/// Like [`fetch`], for a statement that is not worth keeping. With a limit of 0, it is only compiled.
pub(super) fn fetch_once(
    connection: &Connection,
    statement: &Statement,
    limit: usize,
) -> rusqlite::Result<Rows> {
    let mut compiled = connection.prepare(statement.text())?;
    if limit == 0 { Ok(Rows::default()) } else { read_rows(&mut compiled, statement, limit) }
}

fn read_rows(
    compiled: &mut rusqlite::Statement<'_>,
    statement: &Statement,
    limit: usize,
) -> rusqlite::Result<Rows> {
    let width = compiled.column_count();
    let mut found = compiled.query(params_from_iter(statement.parameters()))?;
    let mut rows = Rows::default();
    while let Some(row) = found.next()?
        && rows.has_room(limit)
    {
        let cell = |column| memory::unlimited(|| row.get_ref(column).map(result_cell));
        rows.push((0..width).map(cell).collect::<Result<_, _>>()?);
    }
    Ok(rows)
}

/// Every row, with nothing cut.
pub(super) fn query(connection: &Connection, statement: &Statement) -> rusqlite::Result<Vec<Vec<RawValue>>> {
    let mut compiled = connection.prepare_cached(statement.text())?;
    let width = compiled.column_count();
    let values = |row: &rusqlite::Row<'_>| (0..width).map(|column| row.get_ref(column).map(raw)).collect();
    compiled.query_map(params_from_iter(statement.parameters()), values)?.collect()
}

pub(super) fn result_cell(value: ValueRef<'_>) -> Cell {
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

fn raw(value: ValueRef<'_>) -> RawValue {
    match value {
        ValueRef::Null => RawValue::Null,
        ValueRef::Integer(integer) => RawValue::Integer(integer),
        ValueRef::Real(real) => RawValue::Real(real.to_bits()),
        ValueRef::Text(text) => RawValue::Text(text.into()),
        ValueRef::Blob(bytes) => RawValue::Bytes(bytes.into()),
    }
}

impl ToSql for RawValue {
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
