//! Holding a few stored values against their types. SQLite does not, and calls that depend on one are refused.

use ambit_core::{KeyPath, Problem, text::quoted};

use super::Catalog;
use crate::{
    Database,
    schema::{Column, Source},
    sql::identifier,
    transport::WritableTable,
    value::{Cell, Kind, misfit::misfits},
};

const SAMPLED_ROWS: usize = 50;
/// As seconds, a greater count would lie after the year 5000.
const FEWEST_MILLISECONDS: u64 = 100_000_000_000;

impl Catalog {
    /// What only a look at the database's rows or roles can show.
    pub async fn check_against(&self, database: &dyn Database) -> Vec<Problem> {
        let scoped =
            self.entities.values().filter(|entity| entity.table.is_scoped()).map(|entity| &*entity.table);
        let mut problems = database.doubts(&Vec::from_iter(scoped.map(|table| table.quoted.clone()))).await;
        let writable =
            self.entities.iter().filter(|(_, entity)| entity.is_writable()).map(|(name, entity)| {
                let columns =
                    entity.fields.iter().filter(|field| field.writable).map(|field| &field.column.name);
                WritableTable { entity: name, quoted: &entity.table.quoted, columns: columns.collect() }
            });
        problems.extend(database.warn_of_obstacles(&Vec::from_iter(writable)).await);
        problems.extend(self.check_samples(database).await);
        problems
    }

    /// Views are left out, because their first rows may take any time.
    async fn check_samples(&self, database: &dyn Database) -> Vec<Problem> {
        let mut problems = Vec::new();
        for entity in self.entities.values().filter(|entity| !entity.table.is_view) {
            let columns = entity
                .fields
                .iter()
                .map(|field| &field.column)
                .filter(|column| column.source == Source::Stored && column.native.is_none());
            for column in
                columns.filter(|column| matches!(column.kind, Kind::Timestamp | Kind::Date | Kind::Boolean))
            {
                let Some((key, value)) = misfit(database, &entity.table.name, column).await else { continue };
                let mut message = format!(
                    "{} holds values that are no {}, so conditions, sorts and totals on it are refused",
                    quoted(&column.name),
                    column.kind
                );
                if !entity.is_contracts {
                    message +=
                        &format!("; if all are so, add `{key} = {{ {:?} = \"{value}\" }}`", column.name);
                }
                problems.push(KeyPath::of("entities").join(entity.name.as_str()).warning(message));
            }
        }
        problems
    }
}

/// If some of a column's first values are not of its kind, the setting under which they would be understood.
pub(crate) async fn misfit(
    database: &dyn Database,
    table: &str,
    column: &Column,
) -> Option<(&'static str, &'static str)> {
    let (table, name) = (identifier(table), identifier(&column.name));
    let sample = database.sample(format!("SELECT {table}.{name} FROM {table}"), SAMPLED_ROWS).await.ok()?;
    sample.rows.iter().flatten().find_map(|cell| remedy(column.kind, cell))
}

/// The setting under which this cell would be understood. `None` if it is already.
fn remedy(kind: Kind, cell: &Cell) -> Option<(&'static str, &'static str)> {
    match (kind, cell) {
        _ if !misfits(kind, cell) => None,
        (Kind::Boolean, Cell::Integer(_)) => Some(("types", "integer")),
        (_, Cell::Integer(count)) => {
            Some(("unix_time", if count.unsigned_abs() < FEWEST_MILLISECONDS { "s" } else { "ms" }))
        }
        (_, Cell::Text(_)) => Some(("types", "text")),
        (_, Cell::Null | Cell::Real(_) | Cell::Bytes(_)) => Some(("types", "any")),
    }
}
