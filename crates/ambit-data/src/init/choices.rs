//! Resolves the flags of `ambit init` against the schema.

use std::collections::{HashMap, HashSet};

use ambit_core::{spelling::hint, text::quoted};
use indexmap::IndexSet;

use super::columns::is_any_tables_key;
use crate::schema::{Schema, TableInfo};

#[derive(Debug, Clone, Default)]
pub struct Choices {
    /// `TABLE.COLUMN` or `COLUMN`. Without it, every table is shared.
    pub tenant: Option<String>,
    /// Each as `TABLE.COLUMN`.
    pub owners: Vec<String>,
    pub shared: Vec<String>,
    pub writable: Vec<String>,
}

/// A table's name and one of its columns, in the schema's spelling.
pub(super) type ColumnName<'a> = (&'a str, &'a str);

#[derive(Default)]
pub(super) struct ResolvedChoices<'a> {
    /// The columns that `--tenant` names. It is empty if there are no tenants.
    pub(super) tenant: Vec<ColumnName<'a>>,
    pub(super) owners: HashMap<&'a str, &'a str>,
    pub(super) shared: HashSet<&'a str>,
    pub(super) writable: IndexSet<&'a str>,
}

impl<'a> ResolvedChoices<'a> {
    pub(super) fn resolve(choices: &Choices, schema: &'a Schema) -> Result<Self, Vec<String>> {
        if schema.tables.is_empty() {
            return Err(vec!["the database has no tables".into()]);
        }
        let mut chosen = Self::default();
        let mut mistakes = Vec::new();
        let mut note = |flag: &str, typed: &str, outcome: Result<(), String>| {
            mistakes.extend(outcome.err().map(|why| format!("--{flag} {}: {why}", quoted(typed))));
        };
        if let Some(typed) = &choices.tenant {
            note("tenant", typed, tenant_columns(typed, schema).map(|columns| chosen.tenant = columns));
        }
        for typed in &choices.owners {
            note(
                "owner",
                typed,
                column_named(typed, schema).and_then(|column_named| chosen.own(column_named)),
            );
        }
        for typed in &choices.shared {
            note("shared", typed, table(typed, schema).and_then(|table| chosen.share(&table.name)));
        }
        for typed in &choices.writable {
            note(
                "writable",
                typed,
                table(typed, schema).map(|table| _ = chosen.writable.insert(&table.name)),
            );
        }
        if mistakes.is_empty() { Ok(chosen) } else { Err(mistakes) }
    }

    fn own(&mut self, (table, column): ColumnName<'a>) -> Result<(), String> {
        match self.owners.insert(table, column) {
            Some(other) if other != column => {
                Err(format!("the table has the owner {} already", quoted(other)))
            }
            _ => Ok(()),
        }
    }

    fn share(&mut self, table: &'a str) -> Result<(), String> {
        if self.owners.contains_key(table) || matches!(self.tenant[..], [(only, _)] if only == table) {
            return Err("another flag gives this table's rows to tenants".into());
        }
        self.shared.insert(table);
        Ok(())
    }
}

fn tenant_columns<'a>(typed: &str, schema: &'a Schema) -> Result<Vec<ColumnName<'a>>, String> {
    let matching = schema.tables.iter().filter_map(|table| Some((&*table.name, &*table.column(typed)?.name)));
    let matching: Vec<_> = matching.collect();
    if matching.len() > 1 && is_any_tables_key(typed) {
        return Err("that is each table's own key; name the tenant table too, as `TABLE.COLUMN`".into());
    }
    if !matching.is_empty() {
        return Ok(matching);
    }
    if typed.contains('.') {
        return column_named(typed, schema).map(|column_named| vec![column_named]);
    }
    if let Some(table) = schema.table(typed) {
        let key = table.unique_keys.first().and_then(|key| key.first()).map_or("COLUMN", String::as_str);
        return Err(format!(
            "that is a table; name its key, as in {}",
            quoted(&format!("{}.{key}", table.name))
        ));
    }
    let columns: IndexSet<_> = schema.tables.iter().flat_map(TableInfo::column_names).collect();
    Err(format!("no table has this column.{}", hint(typed, columns)))
}

fn table<'a>(typed: &str, schema: &'a Schema) -> Result<&'a TableInfo, String> {
    schema.table(typed).ok_or_else(|| schema.why_no_table(typed))
}

/// Resolves `TABLE.COLUMN`. Names may contain dots themselves, so each dot is tried.
fn column_named<'a>(typed: &str, schema: &'a Schema) -> Result<ColumnName<'a>, String> {
    let reading = |(dot, _)| {
        let table = table(&typed[..dot], schema)?;
        let column = &typed[dot + 1..];
        Ok((&*table.name, &*table.column(column).ok_or_else(|| table.why_no_column(column))?.name))
    };
    let readings = typed.match_indices('.').map(reading);
    readings.reduce(Result::or).unwrap_or_else(|| Err("write `TABLE.COLUMN`".into()))
}
