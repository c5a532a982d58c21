//! The result and the errors of a caller's SQL, in the same form for every engine.

use ambit_core::{Error, json_size, text::printable};
use jiff::tz::TimeZone;
use serde::Serialize;
use serde_json::{Value, json};

use super::{page::Page, rows::MAX_ROWS_BYTES};
use crate::{
    plan::{Position, ResultColumn, SQL_FAILED, SqlPlan},
    schema::Column,
    value::{Cell, Format, Kind},
};

#[derive(Debug, Clone, Copy)]
pub struct SqlLimits {
    /// With 0, the database only checks the query.
    pub(crate) rows: usize,
    pub(crate) memory_bytes: usize,
}

#[derive(Debug)]
pub struct SqlRows {
    pub(crate) rows: Vec<Vec<Cell>>,
    pub(crate) more: bool,
    /// Each column's type. It is empty on an engine whose expressions have none.
    pub(crate) kinds: Vec<Kind>,
}

pub(crate) enum SqlError {
    TooLarge,
    Rejected {
        /// The database's own words.
        reason: String,
        details: String,
        at: Option<Position>,
        /// Whether it arose from a row, and not from the query's text alone.
        may_show_a_value: bool,
    },
}

#[derive(Serialize)]
struct ColumnHeading<'a> {
    name: &'a str,
    #[serde(rename = "type")]
    kind: Kind,
    #[serde(skip_serializing_if = "Option::is_none")]
    unit: Option<String>,
}

impl SqlError {
    pub(super) fn for_caller(self, plan: &SqlPlan, limits: SqlLimits) -> Error {
        let Self::Rejected { mut reason, mut details, at, may_show_a_value } = self else {
            let message = format!(
                "The query builds too long a value, or needs more than its {} MiB of memory. Filter or aggregate \
                 earlier, join on keys, and give a recursive query an end.",
                limits.memory_bytes >> 20
            );
            return Error::new(SQL_FAILED, message);
        };
        // The value could be that of a column which only the operator's expression reads.
        if may_show_a_value && plan.reads_derived_fields {
            reason.truncate(reason.find([':', '"', '\'']).unwrap_or(reason.len()));
            details.clear();
        }
        let place = at.map(|at| format!(", near {at}")).unwrap_or_default();
        let message = format!("The database rejects the query{place}: {}. {details}", reason.trim_end());
        let error = Error::new(SQL_FAILED, printable(message.trim_end()));
        match at {
            Some(Position { line, column }) => error.with_details(json!({ "line": line, "column": column })),
            None => error,
        }
    }
}

impl SqlRows {
    /// The result of `data_sql`, with times shown in this zone.
    pub(crate) fn to_result(&self, plan: &SqlPlan, zone: &TimeZone) -> Value {
        let mut headings = Vec::new();
        let mut outputs = Vec::new();
        for (position, output) in plan.outputs.iter().enumerate() {
            let field =
                output.origin.as_deref().filter(|column| column.labels.is_none() && column.kind != Kind::Any);
            let (kind, format) = match (self.kinds.get(position), field) {
                // Where the database has a time zone, a timestamp without one is in the caller's.
                (Some(kind), _) => (*kind, Column::untyped("", *kind).format(zone, zone)),
                (None, Some(column)) => (column.kind, column.format(&plan.stored_in, zone)),
                (None, None) => (self.kind_of_values(position), Format::AsStored),
            };
            headings.push(ColumnHeading {
                name: &output.name,
                kind,
                unit: output.money.as_ref().map(ToString::to_string),
            });
            outputs.push(ResultColumn { name: output.name.clone(), format });
        }
        let page =
            Page::fill_lists(&self.rows, &outputs, MAX_ROWS_BYTES.saturating_sub(json_size(&headings)));
        json!({ "columns": headings, "rows": page.rows, "truncated": page.truncated || self.more })
    }

    fn kind_of_values(&self, position: usize) -> Kind {
        let kinds = self.rows.iter().filter_map(|row| match row.get(position)? {
            Cell::Null => None,
            Cell::Integer(_) => Some(Kind::Integer),
            Cell::Real(_) => Some(Kind::Float),
            Cell::Text(_) => Some(Kind::Text),
            Cell::Bytes(_) => Some(Kind::Bytes),
        });
        let common = |one: Kind, other: Kind| match one == other {
            true => one,
            false if one.is_number() && other.is_number() => Kind::Float,
            false => Kind::Any,
        };
        kinds.reduce(common).unwrap_or(Kind::Any)
    }
}
