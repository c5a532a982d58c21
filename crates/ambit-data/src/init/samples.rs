//! Samples rows for the facts that `init` cannot get from the schema.

use std::collections::HashSet;

use crate::{
    execute::Database,
    schema::{Column, NativeType, Schema, TableInfo},
    sql::{Fragment, identifier, sql},
    value::{Cell, Kind},
};

const SCANNED_ROWS: usize = 100_000;
const SAMPLED_VALUES: usize = 200;

/// Each set holds pairs of a table's name and a column's.
#[derive(Debug, Default)]
pub struct Samples {
    /// Text columns that hold JSON or YAML.
    documents: HashSet<(String, String)>,
    /// Nullable foreign key columns that hold no null, in tables that have rows.
    always_filled: HashSet<(String, String)>,
}

impl Samples {
    /// Views are left out, because their first rows may take any time. A table that cannot be read is skipped.
    pub async fn take(database: &dyn Database, schema: &Schema) -> Self {
        let mut samples = Self::default();
        for table in schema.tables.iter().filter(|table| !table.is_view) {
            for column in table.columns.iter().filter(|column| may_hold_a_document(column)) {
                // The filter skips the empty values that a new column has in old rows.
                let starts = sql!(
                    "SELECT start FROM (SELECT substr(CAST({column} AS text), 1, 64) AS start FROM {table} \
                     LIMIT {SCANNED_ROWS}) AS first WHERE start <> '' LIMIT {SAMPLED_VALUES}",
                    column = identifier(&column.name),
                    table = table.sql_name,
                    SCANNED_ROWS,
                    SAMPLED_VALUES,
                );
                if first_column(database, starts).await.iter().any(is_document) {
                    samples.documents.insert(named(table, &column.name));
                }
            }

            let references =
                table.foreign_keys.iter().flat_map(|key| &key.columns).filter_map(|name| table.column(name));
            for column in references.filter(|column| column.nullable) {
                let filled = sql!(
                    "SELECT '' FROM {table} WHERE NOT EXISTS (SELECT 1 FROM {table} WHERE {column} IS NULL) LIMIT 1",
                    table = table.sql_name,
                    column = identifier(&column.name),
                );
                if !first_column(database, filled).await.is_empty() {
                    samples.always_filled.insert(named(table, &column.name));
                }
            }
        }
        samples
    }

    pub(super) fn holds_documents(&self, table: &TableInfo, column: &str) -> bool {
        self.documents.contains(&named(table, column))
    }

    pub(super) fn is_always_filled(&self, table: &TableInfo, column: &str) -> bool {
        self.always_filled.contains(&named(table, column))
    }
}

async fn first_column(database: &dyn Database, sql: Fragment) -> Vec<Cell> {
    database.sample(sql, SAMPLED_VALUES).await.map(|found| found.rows.concat()).unwrap_or_default()
}

fn named(table: &TableInfo, column: &str) -> (String, String) {
    (table.name.clone(), column.into())
}

fn may_hold_a_document(column: &Column) -> bool {
    match column.native {
        None => matches!(column.kind, Kind::Text | Kind::Any | Kind::Bytes),
        Some(ref native) => matches!(native, NativeType::Text { .. }),
    }
}

/// Recognizes a JSON object or a list of them, even inside a string, YAML as Rails writes it, and PHP's serialization.
fn is_document(cell: &Cell) -> bool {
    let Cell::Text(text) = cell else { return false };
    let compact = text.replace(|character: char| character.is_whitespace() || character.is_ascii_digit(), "");
    ["{\"", "{}", "[{", "\"{\\\"", "a::{", "O::\""].iter().any(|start| compact.starts_with(start))
        || text.starts_with("---\n")
        || text.starts_with("--- ")
}
