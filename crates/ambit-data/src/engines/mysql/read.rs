//! Runs selects and callers' SQL. Either fails if a migration has changed the type of one of its columns, because the
//! server would convert the values without a word.

use ambit_core::Digest;
use jiff::Timestamp;
use mysql_async::Column as WireColumn;

use super::{
    errors::{RESULT_WAS_CUT, in_query},
    session::{PooledConnection, Session, Settings, is_usable_after},
    types::result_column,
    wire::{self, Completion, result_cell},
};
use crate::{
    catalog::{DeclaredTable, Table},
    error::DatabaseError,
    execute::{Deadline, Failure, Result, Rows, SqlError, SqlLimits, SqlRows},
    plan::{MAX_ROWS, Select, SqlPlan},
    schema::{Column, NativeType, Schema, Storage},
    sql::{Fragment, OwnerLookup, identifier, list, sql},
    value::{Cell, Kind, RawValue},
};

/// A catalog has far fewer tables, so only old entries can fill this.
const MAX_CHECKED_TABLES: usize = 4096;

#[derive(Clone, Copy)]
pub(super) struct Read<'a> {
    pub(super) statement: &'a Fragment,
    pub(super) limit: usize,
    pub(super) settings: Settings,
}

pub(super) struct Fetched {
    pub(super) rows: Rows,
    pub(super) completion: Completion,
    pub(super) warnings: Vec<u16>,
}

impl PooledConnection {
    /// `failure` translates the server's error.
    pub(super) async fn fetch(
        &mut self,
        statement: &Fragment,
        limit: usize,
        failure: fn(mysql_async::Error) -> Failure,
    ) -> Result<Fetched> {
        let mut rows = Rows::default();
        let keep = |row: Vec<RawValue>| {
            if rows.has_room(limit) {
                rows.push(row.iter().map(result_cell).collect());
            }
        };
        let completion =
            self.try_run(|driver| wire::execute(driver, statement, keep)).await?.map_err(failure)?;
        let warnings =
            if completion.has_warnings { self.try_run(wire::warnings).await?? } else { Vec::new() };
        if warnings.iter().any(|code| RESULT_WAS_CUT.contains(code)) {
            return Err(Failure::InQuery(SqlError::TooLarge));
        }
        Ok(Fetched { rows, completion, warnings })
    }

    /// Preparing a select of the columns is the cheapest way to see their types, but it does not show an enum's labels.
    /// `None` if one of them is gone.
    async fn digest_of_columns(&mut self, table: &DeclaredTable) -> Result<Option<Digest>> {
        let DeclaredTable { name, sql_name, .. } = table;
        let columns = list(table.columns().iter().map(|column| identifier(&column.name))).non_empty();
        let probe = sql!(
            "SELECT {columns} FROM {sql_name}",
            columns = columns.unwrap_or_else(|| sql!("1")),
            sql_name
        );
        let Ok(Some(described)) = self.try_run(|driver| wire::describe(driver, &probe)).await? else {
            return Ok(None);
        };
        let types = Vec::from_iter(described.iter().map(|it| {
            (
                it.name_str(),
                it.column_type(),
                it.column_length(),
                it.decimals(),
                it.flags(),
                it.character_set(),
            )
        }));
        let labels = match table.columns().iter().any(|it| matches!(it.native, Some(NativeType::Enum { .. })))
        {
            true => self.query(&sql!("SHOW COLUMNS FROM {sql_name}", sql_name)).await?.0,
            false => Vec::new(),
        };
        Ok(Some(Digest::of(&[format!("{:?}", (name, types, labels)).as_bytes()])))
    }
}

impl Session {
    pub(super) async fn read(
        &self,
        statement: &Fragment,
        limit: usize,
        settings: Settings,
        deadline: &Deadline,
    ) -> Result<Rows> {
        Ok(self.read_checking_tables(Read { statement, limit, settings }, &[], deadline).await?.rows)
    }

    pub(super) async fn read_select(&self, select: &Select, deadline: &Deadline) -> Result<Rows> {
        let statement = &self.sql_context()?.select(select, OwnerLookup::Join)?;
        let tables = Vec::from_iter(select.tables().flat_map(Table::dependencies));
        let read = Read { statement, limit: select.limit, settings: self.settings() };
        Ok(self.read_checking_tables(read, &tables, deadline).await?.rows)
    }

    pub(super) async fn run_query(
        &self,
        plan: &SqlPlan,
        limits: SqlLimits,
        deadline: &Deadline,
    ) -> Result<SqlRows> {
        let context = self.sql_context()?;
        let statement = &context.limited_query(plan, limits.rows + usize::from(limits.rows > 0))?;
        let offset = context.caller.time_zone().to_offset(Timestamp::now());
        let settings = Settings { offset, memory_bytes: Some(limits.memory_bytes), ..self.settings() };
        let tables = Vec::from_iter(plan.tables.iter().flat_map(|table| table.dependencies()));
        let read = Read { statement, limit: MAX_ROWS, settings };
        let Fetched { mut rows, completion, .. } = self.read_checking_tables(read, &tables, deadline).await?;

        let columns = completion.columns.iter().zip(&plan.outputs);
        let kinds = Vec::from_iter(columns.map(|(column, output)| kind_of(column, output.origin.as_deref())));
        for (cell, kind) in rows.rows.iter_mut().flat_map(|row| row.iter_mut().zip(&kinds)) {
            if let (Some(Ok(integer)), Kind::Integer) = (cell.as_text().map(str::parse), kind) {
                *cell = Cell::Integer(integer);
            }
        }
        Ok(SqlRows { more: rows.more, rows: rows.rows, kinds })
    }

    /// The columns of a statement's result. `None` if it has a placeholder of its own.
    pub(super) async fn describe(
        &self,
        statement: &Fragment,
        deadline: &Deadline,
    ) -> Result<Option<Vec<Column>>> {
        let describe = |mut connection: PooledConnection| async move {
            // A read-only connection would not even prepare a write.
            let described = async {
                connection.control("START TRANSACTION READ WRITE").await?;
                let columns = connection.try_run(|driver| wire::describe(driver, statement)).await?;
                connection.control("ROLLBACK").await?;
                // Nothing has been run, so the server's words can hold no stored value.
                Ok(columns.map_err(DatabaseError::from)?)
            };
            let described = described.await;
            (connection, described)
        };
        let columns = self.with_connection(self.settings(), deadline, describe).await?;
        Ok(columns.map(|columns| columns.iter().map(result_column).collect()))
    }

    pub(super) async fn read_checking_tables(
        &self,
        read: Read<'_>,
        tables: &[&DeclaredTable],
        deadline: &Deadline,
    ) -> Result<Fetched> {
        let Read { statement, limit, settings } = read;
        let failure = if settings.is_for_callers_sql() { in_query } else { Failure::from };
        // Once a column is gone, MySQL would look for its name in the caller's own tables.
        let check = if settings.is_for_callers_sql() {
            DeclaredTable::check_columns
        } else {
            DeclaredTable::check_types
        };
        let fetch = |mut connection: PooledConnection| async move {
            let fetched = connection.fetch(statement, limit, failure).await;
            let checked = if is_usable_after(&fetched) {
                self.check_tables(&mut connection, tables, check).await
            } else {
                Ok(())
            };
            (connection, checked.and(fetched))
        };
        self.with_connection(settings, deadline, fetch).await
    }

    /// The schema is read only if the server describes a table's columns in a way that is new.
    async fn check_tables(
        &self,
        connection: &mut PooledConnection,
        tables: &[&DeclaredTable],
        check: fn(&DeclaredTable, &Schema) -> Result<(), DatabaseError>,
    ) -> Result<()> {
        let mut live = None;
        for table in tables {
            let digest = connection.digest_of_columns(table).await?;
            let known = digest.and_then(|digest| self.server.checked_tables.lock().get(&digest).cloned());
            let schema = match known.or_else(|| live.clone()) {
                Some(schema) => schema,
                None => live.insert(self.schema_on(connection).await?).clone(),
            };
            let mut checked = self.server.checked_tables.lock();
            if checked.len() == MAX_CHECKED_TABLES {
                checked.clear();
            }
            checked.extend(digest.map(|digest| (digest, schema.clone())));
            check(table, &schema)?;
        }
        Ok(())
    }
}

/// The server's type for a result does not tell a boolean from a number, or MariaDB's JSON from text. A sum of integers
/// is a decimal there.
fn kind_of(described: &WireColumn, field: Option<&Column>) -> Kind {
    let column = result_column(described);
    match field {
        Some(field) if matches!(field.shown_kind(), Kind::Boolean | Kind::Json) => field.kind,
        None if column.kind == Kind::Decimal && described.decimals() == 0 => Kind::Integer,
        _ if column.storage == Storage::Bytes => Kind::Bytes,
        _ => column.kind,
    }
}
