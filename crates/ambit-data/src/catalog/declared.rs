//! What the catalog assumes about a table, which a migration can make untrue.

use std::sync::Arc;

use ambit_core::text::quoted;

use crate::{
    error::DatabaseError,
    schema::{Column, Schema, TableInfo, TableName},
};

/// A table with some of its columns, as the database declared them when the catalog was built.
#[derive(Debug, Clone)]
pub(crate) struct DeclaredTable {
    pub(crate) name: String,
    pub(crate) sql_name: TableName,
    /// See [`TableInfo::signature`].
    pub(crate) signature: Option<i64>,
    pub(crate) is_per_tenant: bool,
    columns: Arc<[Column]>,
    /// Whether the operator's SQL names these columns. If one is gone, its name could come to mean something else.
    is_in_a_condition: bool,
}

impl DeclaredTable {
    pub(crate) fn of(info: &TableInfo, is_used: impl Fn(&str) -> bool) -> Self {
        Self {
            name: info.name.clone(),
            sql_name: info.sql_name.clone(),
            signature: info.signature,
            is_per_tenant: info.is_per_tenant,
            columns: info.columns.iter().filter(|column| is_used(&column.name)).cloned().collect(),
            is_in_a_condition: false,
        }
    }

    pub(crate) fn columns(&self) -> &[Column] {
        &self.columns
    }

    pub(super) fn in_a_condition(self) -> Self {
        Self { is_in_a_condition: true, ..self }
    }

    /// Fails if one of the columns now has another type, because its values would be misread.
    pub(crate) fn check_types(&self, live: &Schema) -> Result<(), DatabaseError> {
        match live.table(&self.name) {
            _ if self.is_in_a_condition => self.check_columns(live),
            Some(now) => self.check_types_in(now),
            // SQLite would read a shared table of the same name.
            None if self.is_per_tenant => self.check_columns(live),
            None => Ok(()),
        }
    }

    /// Like [`Self::check_types`], and it also fails if the table or one of the columns is gone.
    pub(crate) fn check_columns(&self, live: &Schema) -> Result<(), DatabaseError> {
        let now =
            live.table(&self.name).ok_or_else(|| DatabaseError::Changed(live.why_no_table(&self.name)))?;
        match self.columns.iter().find(|was| now.column(&was.name).is_none()) {
            Some(column) => Err(self.changed(column, "is gone")),
            None => self.check_types_in(now),
        }
    }

    fn check_types_in(&self, now: &TableInfo) -> Result<(), DatabaseError> {
        let has_changed = |was: &&Column| {
            now.columns.iter().chain(&now.unsupported).any(|is| is.name == was.name && !is.has_type_of(was))
        };
        self.columns
            .iter()
            .find(has_changed)
            .map_or(Ok(()), |column| Err(self.changed(column, "has another type")))
    }

    fn changed(&self, column: &Column, how: &str) -> DatabaseError {
        DatabaseError::Changed(format!("the column {} of {} {how}", quoted(&column.name), quoted(&self.name)))
    }
}
