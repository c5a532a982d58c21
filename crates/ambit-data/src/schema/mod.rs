//! What a database says about its own tables, in the same form for every engine.

mod column;
mod column_value;
mod language;
mod naming;
mod operator_sql;
mod sql_text;
mod table;

use ambit_core::{spelling::hint, text::quoted};

use self::table::find_by_name;
pub(crate) use self::{
    column::{Column, ColumnSource, NativeType, Storage},
    language::{
        CopiedCorrelation, FunctionKind, Language, MEMBER, NameRules, Operator, TableFunction, TypeName,
        listed,
    },
    naming::{is_among, is_any_tables_key, looks_like_reference, named_table, singulars, words},
    operator_sql::OperatorSql,
    sql_text::{columns_mentioned, mentions, reads_as_text},
    table::{AutomaticKey, ForeignKey, ReferentialAction, TableInfo, TableName},
};

#[derive(Debug, Clone, Default)]
pub struct Schema {
    /// An opaque value that changes with anything in the database that a catalog or an operation depends on.
    pub(crate) version: String,
    pub(crate) tables: Vec<TableInfo>,
    /// Tables, views and columns that cannot be used, each with the reason.
    pub(crate) unusable: Vec<(String, String)>,
    /// The foreign keys that Ambit cannot follow, each with its table. The database still acts on them.
    pub(crate) unfollowable_keys: Vec<(String, ForeignKey)>,
    pub(crate) triggers: Vec<Trigger>,
    /// Whether the role may not even know of some tables, whose foreign keys could cascade all the same.
    pub(crate) has_unknown_tables: bool,
}

/// The SQL that defines parts of a table. Only `init` reads it, because PostgreSQL locks a table to print it.
#[derive(Debug, Default)]
pub struct Definitions {
    /// Texts that contain the table's `CHECK` constraints. On SQLite it is the `CREATE TABLE`, with its comments.
    pub(crate) checks: Vec<String>,
    /// The conditions of its row-level security policies, and the functions that they call. `None` if that is off.
    pub(crate) policies: Option<Vec<String>>,
    /// The roles that the policies are for.
    pub(crate) policy_roles: Vec<String>,
}

/// A trigger's table and source text, both in lower case.
#[derive(Debug, Clone)]
pub(crate) struct Trigger {
    pub(crate) table: String,
    pub(crate) source: String,
}

impl Schema {
    pub(crate) fn table(&self, name: &str) -> Option<&TableInfo> {
        find_by_name(name, &self.tables, |table| &table.name)
    }

    pub(crate) fn has_tables_per_tenant(&self) -> bool {
        self.tables.iter().any(|table| table.is_per_tenant)
    }

    pub(crate) fn referring_to(&self, target: &str) -> impl Iterator<Item = (&TableInfo, &ForeignKey)> {
        let keys =
            self.tables.iter().flat_map(|table| table.foreign_keys.iter().map(move |key| (table, key)));
        keys.filter(move |(_, key)| key.target == target)
    }

    pub(crate) fn why_no_table(&self, name: &str) -> String {
        match find_by_name(name, &self.unusable, |(table, _)| table) {
            Some((_, why)) => format!("table {} cannot be used: {why}", quoted(name)),
            None => {
                let hint = hint(name, self.tables.iter().map(|table| table.name.as_str()));
                format!("the database has no table {}.{hint}", quoted(name))
            }
        }
    }
}
