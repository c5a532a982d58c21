//! A column, and what its database knows about its type.

use std::sync::Arc;

use super::operator_sql::OperatorSql;
use crate::value::{Kind, Labels, Money, TimeUnit};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Column {
    pub(crate) name: String,
    /// The name that callers see, if it differs from the column's.
    pub(crate) alias: Option<String>,
    pub(crate) kind: Kind,
    /// The digits after a decimal's point.
    pub(crate) scale: Option<u8>,
    pub(crate) nullable: bool,
    pub(crate) storage: Storage,
    pub(crate) source: ColumnSource,
    /// Whether it is declared as 32 characters, which is how Django stores a UUID without dashes.
    pub(crate) may_hold_undashed_uuid: bool,
    /// `None` where the database enforces no types.
    pub(crate) native: Option<NativeType>,
    /// On an engine where two text columns can be compared only if they have the same one.
    pub(crate) collation: Option<Arc<str>>,
    pub(crate) labels: Option<Arc<Labels>>,
    pub(crate) money: Option<Arc<Money>>,
}

/// What a database with strict types knows about a column, beyond its kind.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum NativeType {
    /// The kind says all there is to know.
    Plain,
    Text {
        max_chars: Option<usize>,
        is_citext: bool,
    },
    SingleFloat,
    /// An integer of 64 bits without a sign. Beyond `i64`, its values are text.
    Unsigned,
    /// MySQL's `BIT` and `YEAR` are read as integers, but do not compare as those do.
    Bits,
    Year,
    Uuid,
    /// An enum, or a domain over one. Such a domain has no operators, and must be read as text.
    Enum {
        labels: Arc<[String]>,
        is_domain: bool,
    },
    Timestamp {
        has_zone: bool,
        places: u8,
    },
    Array(Kind),
    /// A type that is read as text, and whose values only the database can validate, such as an interval.
    Opaque,
    /// The operator has declared its kind, so its values are cast to that.
    Cast,
}

/// What the database converts a value to before it stores or compares it. SQLite calls this affinity.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Storage {
    Number,
    Text,
    /// A UUID in 16 bytes.
    Bytes,
    Unchanged,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum ColumnSource {
    Stored,
    /// Stored, with a collation that only the application has.
    StoredWithPrivateCollation,
    /// Stored as a count since 1970, and read as a timestamp.
    UnixTime(TimeUnit),
    /// The operator's expression over the same row.
    Computed {
        sql: OperatorSql,
        /// The columns that the expression relies on to hold numbers or booleans.
        typed_inputs: Vec<(String, Kind)>,
    },
}

impl Column {
    /// A nullable column whose type the database does not enforce.
    pub(crate) fn untyped(name: &str, kind: Kind) -> Self {
        Self {
            name: name.into(),
            alias: None,
            kind,
            scale: None,
            nullable: true,
            storage: Storage::Unchanged,
            source: ColumnSource::Stored,
            may_hold_undashed_uuid: false,
            native: None,
            collation: None,
            labels: None,
            money: None,
        }
    }

    /// The name of the column as a field. This never reaches SQL.
    pub(crate) fn field_name(&self) -> &str {
        self.alias.as_deref().unwrap_or(&self.name)
    }

    /// The type that callers see. Labels are text, whatever their codes are.
    pub(crate) fn shown_kind(&self) -> Kind {
        if self.labels.is_some() { Kind::Text } else { self.kind }
    }

    /// Its labels, or the values of its enum. They come from the configuration and the schema, never from rows.
    pub(crate) fn named_values(&self) -> Vec<&str> {
        match (&self.labels, &self.native) {
            (Some(labels), _) => labels.names().collect(),
            (None, Some(NativeType::Enum { labels, .. })) => labels.iter().map(String::as_str).collect(),
            (None, _) => Vec::new(),
        }
    }

    pub(crate) fn typed_inputs(&self) -> &[(String, Kind)] {
        if let ColumnSource::Computed { typed_inputs, .. } = &self.source { typed_inputs } else { &[] }
    }

    pub(crate) fn is_computed(&self) -> bool {
        matches!(self.source, ColumnSource::Computed { .. })
    }

    /// Whether values are read and written in the same way as for `other`. A greater length or more enum labels change
    /// nothing.
    pub(crate) fn has_type_of(&self, other: &Self) -> bool {
        let is_alike = match (&self.native, &other.native) {
            (Some(NativeType::Text { .. }), Some(NativeType::Text { .. })) => true,
            // MySQL's enums have a collation, and are compared by their labels' positions.
            (Some(NativeType::Enum { is_domain, .. }), Some(NativeType::Enum { is_domain: was, .. }))
                if self.collation.is_none() =>
            {
                is_domain == was
            }
            (Some(NativeType::Enum { labels, .. }), Some(NativeType::Enum { labels: were, .. })) => {
                labels.starts_with(were) || were.starts_with(labels)
            }
            (own, others) => own == others,
        };
        is_alike && (self.kind, self.scale, self.storage) == (other.kind, other.scale, other.storage)
    }

    /// The UUID without its dashes, if the text is one and this column may store it so.
    pub(crate) fn undashed(&self, text: &str) -> Option<String> {
        let is_dashed_uuid =
            text.len() == uuid::fmt::Hyphenated::LENGTH && uuid::Uuid::try_parse(text).is_ok();
        (self.may_hold_undashed_uuid && is_dashed_uuid).then(|| text.replace('-', ""))
    }

    /// Whether stored values would compare wrongly as they are, such as one instant written in two zones.
    pub(crate) fn needs_conversion(&self) -> bool {
        match self.kind {
            // Text must sort in the same order whatever the server's locale is.
            _ if let Some(native) = &self.native => {
                matches!((native, self.kind), (NativeType::Text { .. } | NativeType::Cast, Kind::Text))
            }
            Kind::Timestamp | Kind::Date | Kind::Boolean => true,
            Kind::Decimal if self.is_computed() || self.scale.is_some_and(|scale| scale > 0) => true,
            Kind::Decimal | Kind::Integer | Kind::Float => self.storage != Storage::Number,
            _ => false,
        }
    }
}
