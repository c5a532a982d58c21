//! A table or view, with its keys.

use std::collections::HashMap;

use ambit_core::{spelling::hint, text::quoted};

use super::column::Column;
use crate::value::Code;

/// A table's name as a statement must write it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct TableName {
    /// `None` for the connection's own database, or the caller's tenant's own schema.
    pub(crate) schema: Option<String>,
    pub(crate) table: String,
}

impl TableName {
    pub(crate) fn new(schema: Option<&str>, table: &str) -> Self {
        Self { schema: schema.map(Into::into), table: table.into() }
    }

    pub(crate) fn parts(&self) -> impl Iterator<Item = &String> {
        self.schema.iter().chain([&self.table])
    }

    /// The name in double quotes, for use as a value. Stored approvals are bound to this exact text.
    pub(crate) fn quoted(&self) -> String {
        Vec::from_iter(self.parts().map(|part| ["\"", &part.replace('"', "\"\""), "\""].concat())).join(".")
    }
}

#[derive(Debug, Clone, Default)]
pub struct TableInfo {
    pub(crate) name: String,
    pub(crate) sql_name: TableName,
    /// Whether each tenant has this table in a schema, database or file of its own.
    pub(crate) is_per_tenant: bool,
    pub(crate) description: Option<String>,
    pub(crate) column_descriptions: HashMap<String, String>,
    /// Whether row-level security may hide some of its rows from this role.
    pub(crate) has_hidden_rows: bool,
    /// The columns of each named constraint and index.
    pub(crate) constraints: HashMap<String, Vec<String>>,
    pub(crate) has_triggers: bool,
    /// Whether one of its triggers or rules may write other rows, as far as the engine can tell.
    pub(crate) has_side_effects: bool,
    /// Whether one of its triggers can wait for the end of the transaction.
    pub(crate) has_deferred_triggers: bool,
    /// Whether a write to it stays, even if its transaction is rolled back.
    pub(crate) lacks_transactions: bool,
    /// A column of the key that a new row gets without being given it, on an engine that cannot return such a value.
    pub(crate) automatic_key: Option<(String, AutomaticKey)>,
    /// Columns of types that no entity can offer. A write still watches them, to notice that its row has changed.
    pub(crate) unsupported: Vec<Column>,
    pub(crate) is_view: bool,
    pub(crate) columns: Vec<Column>,
    /// The primary key as declared, even if its collation makes it unfit for `unique_keys`.
    pub(crate) primary_key: Vec<String>,
    /// Every set of columns that identifies a row, with the primary key first.
    pub(crate) unique_keys: Vec<Vec<String>>,
    pub(crate) foreign_keys: Vec<ForeignKey>,
    /// The columns that an index starts with.
    pub(crate) indexed: Vec<String>,
    /// The columns that are anywhere in an index.
    pub(crate) in_an_index: Vec<String>,
    /// The columns that the database computes from others.
    pub(crate) generated: Vec<String>,
    /// The columns that the database fills in when a new row leaves them out.
    pub(crate) defaulted: Vec<String>,
    /// A hash of the columns' names and types, on an engine that can compute one cheaply with each read.
    pub(crate) signature: Option<i64>,
    /// The database's own identifier for a row, if no declared column identifies it.
    pub(crate) row_id: Option<Column>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum AutomaticKey {
    Counter,
    Uuid,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct ForeignKey {
    pub(crate) columns: Vec<String>,
    pub(crate) target: String,
    pub(crate) target_columns: Vec<String>,
    pub(crate) on_delete: ReferentialAction,
    pub(crate) on_update: ReferentialAction,
    /// For a polymorphic relation of the configuration: the value that each type column must have.
    pub(crate) only_if: Vec<(String, Code)>,
}

/// What happens to referring rows when their parent is deleted or changes its key. Later variants are more drastic.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum ReferentialAction {
    Restrict,
    SetNull,
    Cascade,
    SetDefault,
}

impl TableInfo {
    pub(crate) fn column(&self, name: &str) -> Option<&Column> {
        find_by_name(name, &self.columns, |column| &column.name)
    }

    pub(crate) fn why_no_column(&self, name: &str) -> String {
        format!(
            "table {} has no column {}.{}",
            quoted(&self.name),
            quoted(name),
            hint(name, self.column_names())
        )
    }

    pub(crate) fn column_names(&self) -> impl Iterator<Item = &str> {
        self.columns.iter().map(|column| column.name.as_str())
    }

    pub(crate) fn has_exactly(&self, column: &str) -> bool {
        self.column_names().any(|name| name == column)
    }

    /// A key that is declared twice counts once, with the more drastic of its actions.
    pub(crate) fn add_foreign_key(&mut self, key: ForeignKey) {
        match self.foreign_keys.iter_mut().find(|known| known.has_same_columns(&key)) {
            Some(known) => {
                (known.on_delete, known.on_update) =
                    (known.on_delete.max(key.on_delete), known.on_update.max(key.on_update))
            }
            None => self.foreign_keys.push(key),
        }
    }

    /// The columns that identify a row. It is empty for a view.
    pub(crate) fn identity(&self) -> Vec<&Column> {
        self.identity_columns().collect()
    }

    pub(crate) fn identity_columns(&self) -> impl Iterator<Item = &Column> {
        let key = self.unique_keys.first().filter(|_| self.row_id.is_none());
        self.row_id.iter().chain(key.into_iter().flatten().filter_map(|name| self.column(name)))
    }

    /// Whether at most one row has any given values in these columns.
    pub(crate) fn is_unique(&self, columns: &[&str]) -> bool {
        self.unique_keys.iter().any(|key| key.iter().all(|column| columns.contains(&column.as_str())))
    }
}

impl ForeignKey {
    pub(crate) fn has_same_columns(&self, other: &Self) -> bool {
        self.target == other.target
            && self.columns.len() == other.columns.len()
            && self.pairs().all(|pair| other.pairs().any(|same| same == pair))
    }

    /// Each column, and the target's column that it equals.
    pub(crate) fn pairs(&self) -> impl Iterator<Item = (&str, &str)> {
        self.columns.iter().zip(&self.target_columns).map(|(here, there)| (here.as_str(), there.as_str()))
    }
}

/// Finds a name as SQL does: exactly, or else in any ASCII case.
pub(super) fn find_by_name<'a, T>(
    name: &str,
    items: &'a [T],
    name_of: impl Fn(&T) -> &String,
) -> Option<&'a T> {
    let exact = items.iter().find(|item| name_of(item) == name);
    exact.or_else(|| items.iter().find(|item| name_of(item).eq_ignore_ascii_case(name)))
}
