//! What only the rows can tell `init`.

use std::collections::HashSet;

use crate::{
    Database, Schema,
    schema::{Column, Native, TableInfo},
    sql::identifier,
    value::{Cell, Kind},
};

const SCANNED_ROWS: usize = 100_000;
const SAMPLED_VALUES: usize = 200;

/// Each set holds the names of tables with those of their columns.
#[derive(Debug, Default)]
pub struct Samples {
    /// Text columns that hold JSON or YAML.
    documents: HashSet<(String, String)>,
    /// Nullable columns of foreign keys, in tables that have rows, and none with a null there.
    always_filled: HashSet<(String, String)>,
}

impl Samples {
    /// Views are left out, because their first rows may take any time. A table that cannot be read tells nothing.
    pub async fn take(database: &dyn Database, schema: &Schema) -> Self {
        let mut samples = Self::default();
        for table in schema.tables.iter().filter(|table| !table.is_view) {
            for column in table.columns.iter().filter(|column| may_hold_a_document(column)) {
                // The filter passes over the empty values that a new column has in old rows.
                let starts = format!(
                    "SELECT start FROM (SELECT substr(CAST({} AS text), 1, 64) AS start FROM {} LIMIT {SCANNED_ROWS}) AS first \
                     WHERE start <> '' LIMIT {SAMPLED_VALUES}",
                    identifier(&column.name),
                    table.quoted
                );
                if first_column(database, starts).await.iter().any(is_document) {
                    samples.documents.insert(named(table, &column.name));
                }
            }

            let references =
                table.foreign_keys.iter().flat_map(|key| &key.columns).filter_map(|name| table.column(name));
            for column in references.filter(|column| column.nullable) {
                let filled = format!(
                    "SELECT '' FROM {0} WHERE NOT EXISTS (SELECT 1 FROM {0} WHERE {1} IS NULL) LIMIT 1",
                    table.quoted,
                    identifier(&column.name)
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

async fn first_column(database: &dyn Database, sql: String) -> Vec<Cell> {
    database.sample(sql, SAMPLED_VALUES).await.map(|found| found.rows.concat()).unwrap_or_default()
}

fn named(table: &TableInfo, column: &str) -> (String, String) {
    (table.name.clone(), column.into())
}

fn may_hold_a_document(column: &Column) -> bool {
    match column.native {
        None => matches!(column.kind, Kind::Text | Kind::Any | Kind::Bytes),
        Some(ref native) => matches!(native, Native::Text { .. }),
    }
}

/// A JSON object or a list of them, also inside a string; YAML as Rails writes it; or what PHP has serialized.
fn is_document(cell: &Cell) -> bool {
    let Cell::Text(text) = cell else { return false };
    let compact = text.replace(|character: char| character.is_whitespace() || character.is_ascii_digit(), "");
    ["{\"", "{}", "[{", "\"{\\\"", "a::{", "O::\""].iter().any(|start| compact.starts_with(start))
        || text.starts_with("---\n")
        || text.starts_with("--- ")
}
