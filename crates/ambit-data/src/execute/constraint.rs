//! Errors about a row's fields. They never name a field that the caller cannot see, and never repeat a value.

use ambit_core::{
    Error, ErrorCode, Reason,
    text::{quoted, quoted_list},
};
use serde_json::json;

use crate::{plan::Change, schema::ForeignKey};

pub(super) const UNKNOWN_ROW: Reason = Reason::new(ErrorCode::NotFound, "unknown_row");
pub(crate) const CONSTRAINT_FAILED: Reason = Reason::new(ErrorCode::Conflict, "constraint_failed");

pub(super) fn field_error(reason: Reason, fields: &[&str], what: &str) -> Error {
    let subject = if fields.is_empty() { "A field that is not offered".into() } else { quoted_list(fields) };
    Error::new(reason, format!("{subject} {what}. Nothing was changed."))
        .with_details(json!({ "fields": fields }))
}

pub(super) fn required(change: &Change, columns: Vec<&String>) -> Error {
    field_error(CONSTRAINT_FAILED, &change.visible(columns), "must have a value")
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
    field_error(
        CONSTRAINT_FAILED,
        &change.visible(columns),
        &format!("is still referred to by {rows}, which must be changed or deleted first"),
    )
}

pub(super) fn skipped() -> Error {
    Error::new(CONSTRAINT_FAILED, "A trigger, rule or policy passed over the write, so nothing was changed.")
}
