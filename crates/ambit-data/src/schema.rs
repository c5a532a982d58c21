//! What a database says about itself.

use std::{collections::HashMap, sync::Arc};

use ambit_core::{spelling::hint, text::quoted};
use schemars::JsonSchema;

use crate::{
    names::looks_like_bookkeeping,
    sql::mentions::{assigns, mentions},
    value::Kind,
};

#[derive(Debug, Clone, Default)]
pub struct Schema {
    /// An opaque value that changes with anything in the database that a catalog or an operation depends on.
    pub(crate) version: String,
    pub(crate) tables: Vec<TableInfo>,
    /// Tables, views and columns that cannot be used, each with the reason.
    pub(crate) unusable: Vec<(String, String)>,
    /// The foreign keys that cannot be followed, each with its table. The database acts on them all the same.
    pub(crate) unseen_keys: Vec<(String, ForeignKey)>,
    pub(crate) triggers: Vec<Trigger>,
}

/// All of it is in lower case.
#[derive(Debug, Clone)]
pub(crate) struct Trigger {
    pub(crate) table: String,
    pub(crate) source: String,
}

#[derive(Debug, Clone, Default)]
pub struct TableInfo {
    pub(crate) name: String,
    /// As a statement names it.
    pub(crate) quoted: String,
    pub(crate) description: Option<String>,
    pub(crate) column_descriptions: HashMap<String, String>,
    /// Row-level security may hide some of its rows.
    pub(crate) is_veiled: bool,
    /// The columns of each named constraint and index.
    pub(crate) constraints: HashMap<String, Vec<String>>,
    pub(crate) has_triggers: bool,
    /// Columns that no entity can have. A change to one is a change to its row all the same.
    pub(crate) unsupported: Vec<Column>,
    pub(crate) is_view: bool,
    pub(crate) columns: Vec<Column>,
    /// As declared, even where it is not unique as its columns compare.
    pub(crate) primary_key: Vec<String>,
    /// The primary key first, if there is one.
    pub(crate) unique_keys: Vec<Vec<String>>,
    pub(crate) foreign_keys: Vec<ForeignKey>,
    /// The columns that an index starts with.
    pub(crate) indexed: Vec<String>,
    /// The columns that the database works out from others.
    pub(crate) generated: Vec<String>,
    /// The columns that the database fills in when a new row leaves them out.
    pub(crate) defaulted: Vec<String>,
    /// It changes with any column's name or type, where the database can give one cheaply.
    pub(crate) signature: Option<i64>,
    /// The database's own number for a row, where no declared column holds it.
    pub(crate) row_id: Option<Column>,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct ForeignKey {
    pub(crate) columns: Vec<String>,
    pub(crate) target: String,
    pub(crate) target_columns: Vec<String>,
    pub(crate) on_delete: Reaction,
    pub(crate) on_update: Reaction,
}

/// What becomes of the rows that refer to one which goes or changes. Later ones go further.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Reaction {
    Restrict,
    SetNull,
    Cascade,
    SetDefault,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Column {
    pub(crate) name: String,
    /// What callers know it by, if not its name.
    pub(crate) alias: Option<String>,
    pub(crate) kind: Kind,
    /// The digits after a decimal's point.
    pub(crate) scale: Option<u8>,
    pub(crate) nullable: bool,
    pub(crate) storage: Storage,
    pub(crate) source: Source,
    /// It is declared as 32 characters, as Django declares a UUID that it stores without dashes.
    pub(crate) is_hex_uuid_wide: bool,
    /// `None` where the database enforces no types.
    pub(crate) native: Option<Native>,
}

/// What a database with strict types knows about a column, beyond its kind.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Native {
    /// Its kind says it all.
    Plain,
    Text {
        max_chars: Option<usize>,
    },
    SingleFloat,
    Uuid,
    /// A domain over an enum has no operators of its own.
    Enum {
        labels: Arc<[String]>,
        is_domain: bool,
    },
    Timestamp {
        has_zone: bool,
        places: u8,
    },
    Array(Kind),
    /// Only the database can tell whether text is one of its values, as for an interval.
    Opaque,
    /// The operator gave it its kind, so it is cast to that.
    Cast,
}

/// What the database turns a value into, to store or compare it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Storage {
    Number,
    Text,
    Unchanged,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Source {
    Stored,
    /// Stored, with a collation that only the application has.
    StoredWithPrivateCollation,
    /// Stored as a count since 1970, and read as a timestamp.
    UnixTime(TimeUnit),
    /// The operator's expression over the same row.
    Computed {
        sql: String,
        /// The columns that it relies on to hold numbers or booleans.
        typed_inputs: Vec<(String, Kind)>,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Deserialize, JsonSchema)]
pub(crate) enum TimeUnit {
    #[serde(rename = "s")]
    Seconds,
    #[serde(rename = "ms")]
    Milliseconds,
}

impl TimeUnit {
    pub(crate) fn milliseconds(self) -> i64 {
        if self == Self::Seconds { 1000 } else { 1 }
    }
}

impl Schema {
    pub(crate) fn table(&self, name: &str) -> Option<&TableInfo> {
        named(name, &self.tables, |table| &table.name)
    }

    pub(crate) fn referring_to(&self, target: &str) -> impl Iterator<Item = (&TableInfo, &ForeignKey)> {
        let keys =
            self.tables.iter().flat_map(|table| table.foreign_keys.iter().map(move |key| (table, key)));
        keys.filter(move |(_, key)| key.target == target)
    }

    /// Whether a trigger sets this column, to record when or how often its row has changed.
    pub(crate) fn is_bookkeeping(&self, table: &str, column: &str) -> bool {
        let table = table.to_lowercase();
        let bare = table.rsplit('.').next().unwrap_or_default();
        let sets_it = |trigger: &Trigger| {
            (trigger.table == table || mentions(&trigger.source, bare)) && assigns(&trigger.source, column)
        };
        looks_like_bookkeeping(column) && self.triggers.iter().any(sets_it)
    }

    pub(crate) fn why_no_table(&self, name: &str) -> String {
        match named(name, &self.unusable, |(table, _)| table) {
            Some((_, why)) => format!("table {} cannot be used: {why}", quoted(name)),
            None => {
                let hint = hint(name, self.tables.iter().map(|table| table.name.as_str()));
                format!("the database has no table {}.{hint}", quoted(name))
            }
        }
    }
}

impl TableInfo {
    pub(crate) fn column(&self, name: &str) -> Option<&Column> {
        named(name, &self.columns, |column| &column.name)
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

    /// One that is declared twice counts once, with the actions that go further.
    pub(crate) fn add_foreign_key(&mut self, key: ForeignKey) {
        match self.foreign_keys.iter_mut().find(|known| known.joins_as(&key)) {
            Some(known) => {
                (known.on_delete, known.on_update) =
                    (known.on_delete.max(key.on_delete), known.on_update.max(key.on_update))
            }
            None => self.foreign_keys.push(key),
        }
    }

    /// The columns that tell its rows apart. None for a view.
    pub(crate) fn identity(&self) -> Vec<&Column> {
        let key =
            || self.unique_keys.first().into_iter().flatten().filter_map(|name| self.column(name)).collect();
        self.row_id.as_ref().map_or_else(key, |row_id| vec![row_id])
    }

    /// Whether at most one row has any given values in these columns.
    pub(crate) fn is_unique(&self, columns: &[&str]) -> bool {
        self.unique_keys.iter().any(|key| key.iter().all(|column| columns.contains(&column.as_str())))
    }
}

impl ForeignKey {
    pub(crate) fn joins_as(&self, other: &Self) -> bool {
        self.target == other.target
            && self.columns.len() == other.columns.len()
            && self.pairs().all(|pair| other.pairs().any(|same| same == pair))
    }

    /// Each column, and the target's column that it equals.
    pub(crate) fn pairs(&self) -> impl Iterator<Item = (&str, &str)> {
        self.columns.iter().zip(&self.target_columns).map(|(here, there)| (here.as_str(), there.as_str()))
    }
}

impl Column {
    /// With no constraint, and no type that the database enforces.
    pub(crate) fn loose(name: &str, kind: Kind) -> Self {
        let (alias, scale, native) = Default::default();
        let (storage, source) = (Storage::Unchanged, Source::Stored);
        Self {
            name: name.into(),
            alias,
            kind,
            scale,
            nullable: true,
            storage,
            source,
            is_hex_uuid_wide: false,
            native,
        }
    }

    /// Its name as a field. This never reaches SQL.
    pub(crate) fn label(&self) -> &str {
        self.alias.as_deref().unwrap_or(&self.name)
    }

    pub(crate) fn typed_inputs(&self) -> &[(String, Kind)] {
        if let Source::Computed { typed_inputs, .. } = &self.source { typed_inputs } else { &[] }
    }

    pub(crate) fn is_computed(&self) -> bool {
        matches!(self.source, Source::Computed { .. })
    }

    /// Whether values are read and written as they are for the other. More room or more labels change neither.
    pub(crate) fn has_type_of(&self, other: &Self) -> bool {
        let is_alike = match (&self.native, &other.native) {
            (Some(Native::Text { .. }), Some(Native::Text { .. })) => true,
            (Some(Native::Enum { is_domain, .. }), Some(Native::Enum { is_domain: was, .. })) => {
                is_domain == was
            }
            (own, others) => own == others,
        };
        is_alike && (self.kind, self.scale, self.storage) == (other.kind, other.scale, other.storage)
    }

    /// A UUID as this column would hold it without its dashes.
    pub(crate) fn undashed(&self, text: &str) -> Option<String> {
        let is_dashed_uuid =
            text.len() == uuid::fmt::Hyphenated::LENGTH && uuid::Uuid::try_parse(text).is_ok();
        (self.is_hex_uuid_wide && is_dashed_uuid).then(|| text.replace('-', ""))
    }

    /// Whether stored values would compare wrongly as they are, like one instant written in two zones.
    pub(crate) fn needs_conversion(&self) -> bool {
        match self.kind {
            // Text is put in one order, whatever the server's locale.
            _ if let Some(native) = &self.native => {
                matches!((native, self.kind), (Native::Text { .. } | Native::Cast, Kind::Text))
            }
            Kind::Timestamp | Kind::Date | Kind::Boolean => true,
            Kind::Decimal if self.is_computed() || self.scale.is_some_and(|scale| scale > 0) => true,
            Kind::Decimal | Kind::Integer | Kind::Float => self.storage != Storage::Number,
            _ => false,
        }
    }
}

/// As SQL finds a name: exactly, or else in any ASCII case.
fn named<'a, T>(name: &str, items: &'a [T], name_of: impl Fn(&T) -> &String) -> Option<&'a T> {
    let exact = items.iter().find(|item| name_of(item) == name);
    exact.or_else(|| items.iter().find(|item| name_of(item).eq_ignore_ascii_case(name)))
}
