//! The values that Ambit adds to a write: times, the caller, a version, and the mark of a soft delete.

use std::sync::Arc;

use ambit_core::{Error, ErrorCode, Reason, UserId, text::quoted};
use ambit_engine::RowOperation;
use jiff::{Timestamp, tz::TimeZone};

use crate::{
    catalog::WriteRules,
    config::Fill,
    schema::{Column, NativeType},
    value::{Instant, Kind, Literal, canonical_uuid},
};

const USER_NOT_STORABLE: Reason = Reason::new(ErrorCode::Forbidden, "user_not_storable");

#[derive(Debug, Clone)]
pub(crate) struct FilledColumn {
    pub(crate) column: Arc<Column>,
    /// `None` for the mark of a soft delete.
    pub(super) fill: Option<Fill>,
    pub(crate) value: FilledValue,
}

#[derive(Debug, Clone)]
pub(crate) enum FilledValue {
    /// It is cut to what the column holds.
    Time(Instant),
    User(UserId),
    /// One more than before.
    NextVersion,
    Constant(Literal),
    /// For a new row that gets no value from the entity's filter or the column's default.
    IfMissing(Literal),
}

/// Who makes a write, and when.
#[derive(Clone, Copy)]
pub(crate) struct Author<'a> {
    pub(crate) user: &'a UserId,
    pub(crate) now: Timestamp,
}

impl FilledColumn {
    /// Whether every write sets it anew, so that an undo neither compares nor restores it.
    pub(crate) fn follows_every_write(&self) -> bool {
        self.fill.is_some_and(follows_every_write)
    }
}

fn follows_every_write(fill: Fill) -> bool {
    matches!(fill, Fill::UpdateTime | Fill::Updater | Fill::Version)
}

/// `stored_in` is the zone of timestamps that are stored without one.
pub(super) fn filled_columns(
    rules: &WriteRules,
    operation: RowOperation,
    author: Author<'_>,
    stored_in: &TimeZone,
) -> Result<Vec<FilledColumn>, Error> {
    let mark = rules.soft_delete.as_ref().filter(|_| operation == RowOperation::Delete);
    let applies = |fill: Fill| match operation {
        RowOperation::Create => fill != Fill::Deleter,
        RowOperation::Update => follows_every_write(fill),
        RowOperation::Delete => mark.is_some() && (follows_every_write(fill) || fill == Fill::Deleter),
    };
    let filled =
        rules.filled.iter().filter(|(_, fill)| applies(*fill)).map(|(column, fill)| (column, Some(*fill)));
    let planned = filled.chain(mark.map(|column| (column, None))).map(|(column, fill)| {
        let value = match (fill, column.kind) {
            (Some(Fill::Creator | Fill::Updater | Fill::Deleter), _) => {
                FilledValue::User(storable(author.user, column)?)
            }
            (Some(Fill::Version), _) => FilledValue::NextVersion,
            (None, Kind::Boolean) => FilledValue::Constant(Literal::Boolean(true)),
            (None, Kind::Integer) => FilledValue::Constant(Literal::Integer(1)),
            _ if matches!(column.native, Some(NativeType::Timestamp { has_zone: false, .. })) => {
                FilledValue::Time(Instant::of(author.now).as_read_back_in(stored_in))
            }
            _ => FilledValue::Time(Instant::of(author.now)),
        };
        Ok(FilledColumn { column: column.clone(), fill, value })
    });
    let unmarked =
        rules.soft_delete.as_ref().filter(|_| operation == RowOperation::Create).and_then(unmarked);
    planned.chain(unmarked.map(Ok)).collect()
}

/// A flag that cannot be null often has no default either, because the app's code supplies that.
fn unmarked(mark: &Arc<Column>) -> Option<FilledColumn> {
    let value = match mark.kind {
        _ if mark.nullable => return None,
        Kind::Boolean => Literal::Boolean(false),
        Kind::Integer => Literal::Integer(0),
        _ => return None,
    };
    Some(FilledColumn { column: mark.clone(), fill: None, value: FilledValue::IfMissing(value) })
}

/// An id counts only in its exact spelling, so that user `07` is never recorded as user 7.
fn storable(user: &UserId, column: &Column) -> Result<UserId, Error> {
    let id = user.as_str();
    let fits = match &column.native {
        _ if column.kind == Kind::Integer => {
            id.parse::<i64>().is_ok_and(|number| number.to_string() == id)
                || column.large_integer(id).is_some()
        }
        Some(NativeType::Uuid) => canonical_uuid(id).is_some(),
        Some(NativeType::Text { max_chars: Some(most), .. }) => id.chars().count() <= *most,
        _ => true,
    };
    fits.then(|| user.clone()).ok_or_else(|| {
        let message =
            format!("This entity records who writes it, and {} is no id of the app's users.", quoted(id));
        Error::new(USER_NOT_STORABLE, message)
    })
}
