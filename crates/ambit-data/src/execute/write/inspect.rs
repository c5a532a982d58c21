//! Makes every check of a write that can be made before it.

use ambit_core::{Digest, Error, ErrorCode, Reason, text::quoted};
use ambit_engine::{CascadedRows, RowOperation};
use indexmap::IndexMap;
use serde_json::json;

use super::{cascade::RowEffect, parents::ParentCheck, writer::RowWriter};
use crate::{
    config::RowAction,
    execute::{constraint, constraint::UNKNOWN_ROW, failure::Result, rows::Rows},
    plan::{Expr, Operand, Select, access_denied},
    sql::{RowId, StoredRow},
    value::{Cell, RawValue},
};

const TOO_LARGE_TO_UNDO: Reason = Reason::new(ErrorCode::LimitExceeded, "too_large_to_undo");
const MAX_OLD_BYTES: usize = 4 * 1024 * 1024;

#[derive(Debug)]
pub struct WritePreview {
    /// The fields that the caller may see, as they are now. `None` if the row is new.
    pub(crate) before: Option<Vec<Cell>>,
    pub(crate) cascade: Vec<CascadedRows>,
    /// A digest of the whole row, and of which other rows the write would reach. An approval is bound to it.
    pub(crate) state: Digest,
}

pub(super) struct Inspection {
    /// The row as it is now. `None` if it is new.
    pub(super) target: Option<(RowId, StoredRow)>,
    pub(super) values: StoredRow,
    pub(super) preview: WritePreview,
}

impl RowWriter<'_> {
    pub(super) fn inspect(&self) -> Result<Inspection> {
        let operation = self.change.operation;
        let target = (operation != RowOperation::Create).then(|| self.target()).transpose()?;
        let old = target.as_ref().map(|(_, old)| old);
        self.check_unchanged(old)?;
        let values = self.encode(old)?;
        self.check_required(&values)?;
        let new = old
            .into_iter()
            .chain([&values])
            .flatten()
            .map(|(name, value)| (name.clone(), value.clone()))
            .collect();
        let check = if self.change.expected.is_some() {
            ParentCheck::NotAnotherTenants
        } else {
            ParentCheck::Visible
        };
        self.check_parents(old, &new, check)?;
        if self.change.asked() != RowOperation::Delete {
            self.check_new_values(&new)?;
        }

        let Some((id, old)) = &target else {
            // A new key can take over the same rows that a deleted one would leave behind.
            self.check_dependants_are_known(&self.table.name, &RowEffect::Deleted)?;
            let preview = WritePreview { before: None, cascade: Vec::new(), state: Digest::of(&[]) };
            return Ok(Inspection { target, values, preview });
        };
        if values.keys().filter_map(|name| old.get(name)).map(RawValue::size).sum::<usize>() > MAX_OLD_BYTES {
            return Err(Error::new(
                TOO_LARGE_TO_UNDO,
                "The old values exceed 4 MiB, which is more than an undo keeps.",
            )
            .into());
        }
        let changed =
            values.iter().filter(|(name, value)| old.get(*name) != Some(value)).map(|(name, _)| name.clone());
        let cascade = self.cascade(
            id,
            if operation == RowOperation::Delete {
                RowEffect::Deleted
            } else {
                RowEffect::Changed(changed.collect())
            },
        )?;
        let has_grown =
            self.change.expected.as_ref().is_some_and(|expected| expected.made != Some(cascade.digest));
        if operation == RowOperation::Delete && has_grown && !cascade.affected.is_empty() {
            return Err(changed_since("Other rows have come to refer to the row").into());
        }
        let state = Digest::of_json(json!([digests(old), cascade.digest]));
        let preview = WritePreview {
            before: self
                .fetch(&Select { root: self.change.searched_rows(), ..self.change.row.clone() })?
                .rows
                .pop(),
            cascade: cascade.affected,
            state,
        };
        Ok(Inspection { target, values, preview })
    }

    /// Finds the row by its key, through a confined select. So another tenant's row is reported as missing.
    pub(super) fn target(&self) -> Result<(RowId, StoredRow)> {
        let identity = self
            .table
            .identity()
            .into_iter()
            .map(|column| Expr::Stored(Operand::root(&column.clone().into())));
        let (root, filter) = (self.change.searched_rows(), &self.change.row.filter);
        let readable = root.allowing(&[RowAction::Read]);
        let root = if self.is_viewer { readable.clone() } else { root };
        let Rows { mut rows, more, .. } =
            self.fetch(&Select { columns: identity.collect(), ..Select::first(root, filter.clone()) })?;
        let entity = quoted(self.change.entity.as_str());
        if more {
            return Err(Error::invalid_arguments(format!(
                "Several rows of {entity} have this key, so it names none."
            ))
            .into());
        }
        let id: RowId = rows.pop().into_iter().flatten().map(RawValue::from).collect();
        match if id.is_empty() { None } else { self.stored(&id)? } {
            Some(old) => Ok((id, old)),
            None if readable.access.is_some() && self.sees(readable, filter.clone())? => {
                Err(access_denied(self.change.asked(), "this row").into())
            }
            None if self.change.expected.is_some() => Err(changed_since("The row has gone").into()),
            None => Err(Error::new(
                UNKNOWN_ROW,
                format!("{entity} has no row with this key. Look it up with data_query."),
            )
            .into()),
        }
    }

    fn check_unchanged(&self, old: Option<&StoredRow>) -> Result<()> {
        let (Some(expected), Some(old)) = (&self.change.expected, old) else { return Ok(()) };
        let is_intact = expected
            .left
            .iter()
            .all(|(name, left)| old.get(name).is_none_or(|value| value.digest() == *left));
        if is_intact { Ok(()) } else { Err(changed_since("The row has changed").into()) }
    }

    /// Refuses a missing value before anyone is asked to approve the write. Key columns count as required, because
    /// SQLite lets some be null, and then no key could name the row.
    fn check_required(&self, values: &StoredRow) -> Result<()> {
        let required =
            self.table.columns.iter().filter(|column| {
                !column.nullable || self.change.key.iter().any(|key| key.name == column.name)
            });
        let lacking = required.map(|column| &column.name).filter(|name| match values.get(*name) {
            Some(value) => *value == RawValue::Null,
            None => self.change.operation == RowOperation::Create && !self.table.defaulted.contains(name),
        });
        let lacking: Vec<_> = lacking.collect();
        if lacking.is_empty() { Ok(()) } else { Err(constraint::required(self.change, lacking).into()) }
    }
}

pub(super) fn digests(row: &StoredRow) -> IndexMap<String, Digest> {
    row.iter().map(|(name, value)| (name.clone(), value.digest())).collect()
}

fn changed_since(what: &str) -> Error {
    Error::new(Reason::STALE_PREVIEW, format!("{what} since the write, so the write was not undone."))
}
