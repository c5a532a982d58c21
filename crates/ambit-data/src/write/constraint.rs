//! Errors that name a field. They name none that the caller cannot see, and never a value.

use ambit_core::{
    Error, ErrorCode, Reason,
    text::{quoted, quoted_list},
};
use serde_json::json;

use crate::{plan::Change, schema::ForeignKey, sql::mentions::mentions};

pub(crate) const CONSTRAINT_FAILED: Reason = Reason::new(ErrorCode::Conflict, "constraint_failed");

pub(super) fn naming(reason: Reason, fields: &[&str], what: &str) -> Error {
    let subject = if fields.is_empty() { "A field that is not offered".into() } else { quoted_list(fields) };
    Error::new(reason, format!("{subject} {what}. Nothing was changed."))
        .with_details(json!({ "fields": fields }))
}

pub(super) fn required(change: &Change, columns: Vec<&String>) -> Error {
    naming(CONSTRAINT_FAILED, &change.visible(columns), "must have a value")
}

pub(super) fn still_referred_to(change: &Change, from: &str, key: &ForeignKey) -> Error {
    let is_direct = key.target == change.row.root.name;
    let entity = change.referrers.iter().find(|(table, _)| table == from && is_direct);
    let rows =
        entity.map_or("other rows".into(), |(_, entity)| format!("rows of {}", quoted(entity.as_str())));
    let columns = if is_direct {
        key.target_columns.iter().collect()
    } else {
        Vec::from_iter(change.key.iter().map(|column| &column.name))
    };
    naming(
        CONSTRAINT_FAILED,
        &change.visible(columns),
        &format!("is still referred to by {rows}, which must be changed or deleted first"),
    )
}

/// A statement that the database has refused for its values.
pub(crate) struct Violation {
    pub(crate) broken: Broken,
    /// Text in which the columns are named, if the database names them.
    pub(crate) subject: String,
    /// For the log alone, because a trigger may put anything there.
    pub(crate) cause: String,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Broken {
    Unique,
    NotNull,
    ForeignKey,
    Type,
    Rule,
    /// The database does not support the statement on this table, whatever its values.
    Unsupported,
}

impl Violation {
    pub(crate) fn of_a_routine(self) -> Error {
        let (reason, what) = match self.broken {
            Broken::Type => (Reason::INVALID_ARGUMENTS, "A value does not fit its type"),
            Broken::Unique => (CONSTRAINT_FAILED, "A value that must be unique is taken"),
            Broken::NotNull | Broken::ForeignKey | Broken::Rule | Broken::Unsupported => {
                (CONSTRAINT_FAILED, "It would break a rule of the database")
            }
        };
        Error::new(reason, format!("{what}. Nothing was changed.")).with_cause(self.cause)
    }

    pub(super) fn explain(self, change: &Change) -> Error {
        let tenant = change.row.root.tenant_column().map(|column| &column.name);
        let mentioned = change.columns().map(|column| &column.name);
        let mentioned =
            change.visible(mentioned.filter(|name| Some(*name) != tenant && mentions(&self.subject, name)));
        let what = match self.broken {
            // If no field is named, it may be a trigger's own statement that failed.
            Broken::Unique if !mentioned.is_empty() => "must be unique, and that value is taken",
            Broken::NotNull if !mentioned.is_empty() => "must have a value",
            Broken::ForeignKey => "would break a foreign key",
            Broken::Type => "cannot hold that value",
            Broken::Unique | Broken::NotNull | Broken::Rule | Broken::Unsupported => {
                "would break a rule of the database"
            }
        };
        let written = change.visible(change.values.iter().map(|(column, _)| &column.name));
        let key = change.visible(change.key.iter().map(|column| &column.name));
        let fields = [mentioned, written, key].into_iter().find(|fields| !fields.is_empty());
        let reason = if self.broken == Broken::Type { Reason::INVALID_ARGUMENTS } else { CONSTRAINT_FAILED };
        naming(reason, &fields.unwrap_or_default(), what).with_cause(self.cause)
    }
}
