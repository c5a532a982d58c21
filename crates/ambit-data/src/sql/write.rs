//! Builds the statements that write rows, and those that look at the rows around them.
//!
//! These statements are not confined. Each names its rows by the identities that a confined select has returned, or
//! follows a foreign key from such rows. What they read is only checked, and never shown to the caller.

use super::{
    dialect::{ColumnSql, Dialect},
    fragment::{Fragment, SqlPart, all, any, identifier, list, never, qualified, sql},
    stored_row::StoredRow,
};
use crate::{
    error::DatabaseError,
    plan::Comparison,
    schema::{Column, ForeignKey, TableInfo},
    value::RawValue,
};

/// A row's values in its table's [`TableInfo::identity`].
pub(crate) type RowId = Vec<RawValue>;

/// A table, with the foreign key by which it refers to another.
#[derive(Clone, Copy)]
pub(crate) struct Referrer<'a> {
    pub(crate) table: &'a TableInfo,
    pub(crate) key: &'a ForeignKey,
}

/// The statements for one table.
#[derive(Clone, Copy)]
pub(crate) struct TableSql<'a> {
    pub(crate) dialect: &'a dyn Dialect,
    pub(crate) table: &'a TableInfo,
}

impl TableSql<'_> {
    /// Selects the identity of each of these rows that passes the test, and then these columns.
    pub(crate) fn select_rows<'c>(
        self,
        ids: &[RowId],
        test: &Fragment,
        columns: impl Iterator<Item = &'c Column>,
    ) -> Fragment {
        let table = &self.table.sql_name;
        sql!(
            "SELECT {identity}, {columns} FROM {table} WHERE {rows}",
            identity = self.exact_values(table, self.table.identity()),
            columns = self.exact_values(table, columns),
            table,
            rows = all([self.is_among(table, ids), test.clone()]),
        )
    }

    /// Selects the identities of the rows that refer to these.
    pub(crate) fn select_children(
        self,
        ids: &[RowId],
        child: Referrer<'_>,
        limit: usize,
    ) -> Result<Fragment, DatabaseError> {
        Ok(sql!(
            "SELECT {identity} FROM {parent} AS parent JOIN {child} AS child ON {refers} WHERE {rows} LIMIT {limit}",
            identity = self.exact_values("child", child.table.identity()),
            parent = self.table.sql_name,
            child = child.table.sql_name,
            refers = self.is_referred_to("parent", child)?,
            rows = self.is_among("parent", ids),
            limit,
        ))
    }

    pub(crate) fn count_rows(self) -> Fragment {
        sql!("SELECT count(*) FROM {table}", table = self.table.sql_name)
    }

    /// For `RETURNING`: how many rows refer to the written one.
    pub(crate) fn returned_child_count(self, child: Referrer<'_>) -> Result<Fragment, DatabaseError> {
        let refers = self.is_referred_to(&self.table.sql_name, child)?;
        Ok(sql!(
            "(SELECT count(*) FROM {child} AS child WHERE {refers})",
            child = child.table.sql_name,
            refers
        ))
    }

    /// For `RETURNING`: a column of the written row.
    pub(crate) fn returned_column(self, column: &Column) -> Fragment {
        self.exact_values(&self.table.sql_name, [column])
    }

    /// The clause that returns the identity of each written row, and then these. `None` if the engine has none.
    pub(crate) fn returning(self, further: Vec<Fragment>) -> Option<Fragment> {
        let identity = self.exact_values(&self.table.sql_name, self.table.identity());
        let returned = list([identity].into_iter().chain(further));
        self.dialect.has_returning().then(|| sql!(" RETURNING {returned}", returned))
    }

    /// Updates the rows with these identities, or else inserts one.
    pub(crate) fn write_rows(
        self,
        ids: Option<&[RowId]>,
        values: &StoredRow<'_>,
        returning: Option<&Fragment>,
    ) -> Result<Fragment, DatabaseError> {
        let table = &self.table.sql_name;
        let or_fail = self.dialect.fail_on_conflict();
        let mut names = Vec::new();
        let mut assigned = Vec::new();
        for (name, value) in values.iter() {
            let column = self
                .table
                .column(name)
                .ok_or_else(|| DatabaseError::Changed(format!("no such column: {name}")))?;
            names.push(identifier(name));
            assigned.push(self.dialect.assigned_value(column, value));
        }
        let statement = match ids {
            Some(ids) => {
                let changes = list(
                    names.iter().zip(assigned).map(|(name, value)| sql!("{name} = {value}", name, value)),
                );
                let rows = self.is_among(table, ids);
                sql!("UPDATE{or_fail} {table} SET {changes} WHERE {rows}", or_fail, table, changes, rows)
            }
            None if names.is_empty() => sql!(
                "INSERT{or_fail} INTO {table} {defaults}",
                or_fail,
                table,
                defaults = self.dialect.default_values()
            ),
            None => {
                let names = list(names);
                let values = list(assigned);
                sql!(
                    "INSERT{or_fail} INTO {table} ({names}) VALUES ({values})",
                    or_fail,
                    table,
                    names,
                    values
                )
            }
        };
        Ok(sql!("{statement}{returning}", statement, returning))
    }

    /// Selects the identity of the row whose key has been given these values. A column without one has its default.
    pub(crate) fn select_identity(self, key: &StoredRow<'_>) -> Fragment {
        let equals = |column: &Column| {
            let stored = qualified("it", &column.name);
            let given = key.get(&column.name).map(|value| self.dialect.assigned_value(column, value));
            sql!(
                "{stored} = {value}",
                stored,
                value = given.unwrap_or_else(|| sql!("DEFAULT({stored})", stored))
            )
        };
        sql!(
            "SELECT {identity} FROM {table} AS it WHERE {rows}",
            identity = self.exact_values("it", self.table.identity()),
            table = self.table.sql_name,
            rows = all(self.table.identity().into_iter().map(equals)),
        )
    }

    /// Selects one row if the test would hold for a row with these values.
    pub(crate) fn test_values(self, values: &[(&Column, &RawValue)], test: &Fragment) -> Fragment {
        let names = values.iter().map(|(column, _)| identifier(&column.name));
        let given = values.iter().map(|(column, value)| self.dialect.assigned_value(column, value));
        // The first half finds no row, and gives each value its column's type.
        sql!(
            "SELECT '' FROM (SELECT {names} FROM {table} WHERE 1 = 0 UNION ALL SELECT {given}) AS {alias} WHERE {test}",
            names = list(names).non_empty().unwrap_or_else(|| sql!("1")),
            table = self.table.sql_name,
            given = list(given).non_empty().unwrap_or_else(|| sql!("1")),
            alias = identifier(&self.table.sql_name.table),
            test,
        )
    }

    pub(crate) fn delete_rows(self, ids: &[RowId]) -> Fragment {
        let table = &self.table.sql_name;
        sql!("DELETE FROM {table} WHERE {rows}", table, rows = self.is_among(table, ids))
    }

    fn exact_values<'c>(
        self,
        alias: impl SqlPart,
        columns: impl IntoIterator<Item = &'c Column>,
    ) -> Fragment {
        let values = columns.into_iter().map(|column| self.dialect.read_exactly(&stored(&alias, column)));
        list(values).non_empty().unwrap_or_else(|| sql!("NULL"))
    }

    fn is_among(self, alias: impl SqlPart, ids: &[RowId]) -> Fragment {
        let columns = Vec::from_iter(self.table.identity().into_iter().map(|column| stored(&alias, column)));
        let given = |column: &ColumnSql<'_>, value: &RawValue| {
            self.dialect.stored_value(column.column, value.clone())
        };
        let equals = |(column, value): (&ColumnSql<'_>, &RawValue)| {
            sql!("{column} = {value}", column, value = given(column, value))
        };
        match &columns[..] {
            [] => never(),
            [column] => {
                sql!(
                    "{column} IN ({ids})",
                    column,
                    ids = list(ids.iter().flatten().map(|id| given(column, id)))
                )
            }
            _ => any(ids.iter().map(|id| all(columns.iter().zip(id).map(equals)))),
        }
    }

    /// Tests that the row named `child` refers to this table's row with the alias.
    fn is_referred_to(self, alias: impl SqlPart, child: Referrer<'_>) -> Result<Fragment, DatabaseError> {
        let pairs = child.key.pairs().map(|(here, there)| {
            let reference = stored("child", child.table.column(here)?);
            Some(self.dialect.may_refer_to(&reference, &stored(&alias, self.table.column(there)?)))
        });
        let types = child.key.only_if.iter().map(|(name, code)| {
            Some(self.dialect.compare(
                &stored("child", child.table.column(name)?),
                Comparison::Equal,
                &code.to_literal(),
            ))
        });
        let gone = || DatabaseError::Changed(format!("a column of {} is gone", child.table.name));
        Ok(all(pairs.chain(types).collect::<Option<Vec<_>>>().ok_or_else(gone)?))
    }
}

fn stored(alias: impl SqlPart, column: &Column) -> ColumnSql<'_> {
    ColumnSql { sql: qualified(alias, &column.name), column }
}
