//! Resolves the flags of `ambit init` against the schema.

use std::{
    collections::{HashMap, HashSet},
    path::PathBuf,
};

use ambit_core::{spelling::hint, text::quoted};
use indexmap::IndexSet;

use super::error::InitError;
use crate::config::PerTenantSpec;
use crate::schema::{Column, Schema, TableInfo, is_any_tables_key};

#[derive(Debug, Clone, Default)]
pub struct Choices {
    /// `TABLE.COLUMN` or `COLUMN`. Without it, every table is shared.
    pub tenant: Option<String>,
    /// Each as `TABLE.COLUMN`.
    pub owners: Vec<String>,
    pub shared: Vec<String>,
    pub writable: Vec<String>,
    /// A Rails or Prisma project, whose enums become labels.
    pub project: Option<PathBuf>,
    /// The same that the database was opened with.
    pub per_tenant: Option<PerTenantSpec>,
}

pub(super) enum TenantFlag<'a> {
    Key(&'a TableInfo, &'a Column),
    /// The name of a column that tenants' tables carry.
    Column(&'a str),
}

/// A table's name and one of its columns, in the schema's spelling.
type ColumnName<'a> = (&'a str, &'a str);

#[derive(Default)]
pub(super) struct ResolvedChoices<'a> {
    pub(super) tenant: Option<TenantFlag<'a>>,
    pub(super) owners: HashMap<&'a str, &'a str>,
    pub(super) shared: HashSet<&'a str>,
    pub(super) writable: IndexSet<&'a str>,
    pub(super) per_tenant: Option<PerTenantSpec>,
}

impl<'a> ResolvedChoices<'a> {
    pub(super) fn resolve(choices: &Choices, schema: &'a Schema) -> Result<Self, InitError> {
        if schema.tables.is_empty() {
            return Err(InitError::choice("the database has no tables".into()));
        }
        let mut chosen = Self { per_tenant: choices.per_tenant.clone(), ..Self::default() };
        let mut mistakes = Vec::new();
        let mut note = |flag: &str, typed: &str, outcome: Result<(), String>| {
            mistakes.extend(outcome.err().map(|why| format!("--{flag} {}: {why}", quoted(typed))));
        };
        if let Some(typed) = &choices.tenant {
            note("tenant", typed, tenant_flag(typed, schema).map(|flag| chosen.tenant = Some(flag)));
        }
        for typed in &choices.owners {
            note(
                "owner",
                typed,
                column_named(typed, schema).and_then(|column_named| chosen.own(column_named)),
            );
        }
        for typed in &choices.shared {
            note("shared", typed, table(typed, schema).and_then(|table| chosen.share(table)));
        }
        for typed in &choices.writable {
            note(
                "writable",
                typed,
                table(typed, schema).map(|table| _ = chosen.writable.insert(&table.name)),
            );
        }
        InitError::if_any(mistakes).map(|()| chosen)
    }

    fn own(&mut self, (table, column): ColumnName<'a>) -> Result<(), String> {
        match self.owners.insert(table, column) {
            Some(other) if other != column => {
                Err(format!("the table has the owner {} already", quoted(other)))
            }
            _ => Ok(()),
        }
    }

    fn share(&mut self, info: &'a TableInfo) -> Result<(), String> {
        if info.is_per_tenant {
            return Err(
                "each tenant has this table of its own; a shared one has its schema in its name".into()
            );
        }
        let table = info.name.as_str();
        if self.owners.contains_key(table)
            || matches!(self.tenant, Some(TenantFlag::Key(own, _)) if own.name == table)
        {
            return Err("another flag gives this table's rows to tenants".into());
        }
        self.shared.insert(table);
        Ok(())
    }
}

fn tenant_flag<'a>(typed: &str, schema: &'a Schema) -> Result<TenantFlag<'a>, String> {
    let carriers = Vec::from_iter(schema.tables.iter().filter_map(|table| table.column(typed)));
    if carriers.len() > 1 && is_any_tables_key(typed) {
        return Err("that is each table's own key; name the tenant table too, as `TABLE.COLUMN`".into());
    }
    if let Some(column) = carriers.first() {
        return Ok(TenantFlag::Column(&column.name));
    }
    if typed.contains('.') {
        let (name, column) = column_named(typed, schema)?;
        let table = table(name, schema)?;
        let is_key = table.is_unique(&[column]) || is_any_tables_key(column);
        let key = table.column(column).filter(|_| is_key);
        return Ok(key.map_or(TenantFlag::Column(column), |key| TenantFlag::Key(table, key)));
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
