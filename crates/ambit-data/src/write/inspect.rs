//! Everything that can be known about a write before it is made.

use ambit_core::{Digest, Error, ErrorCode, Reason, text::quoted};
use indexmap::IndexMap;
use serde_json::json;

use super::{
    Result, UNKNOWN_ROW,
    cascade::Fate,
    constraint,
    parents::Strictness,
    session::{RowId, Session, Stored},
};
use crate::{
    plan::{Expr, Operand, Operation, Select},
    transport::{Foreseen, Rows},
    value::Raw,
};

const TOO_LARGE_TO_UNDO: Reason = Reason::new(ErrorCode::LimitExceeded, "too_large_to_undo");
const MAX_OLD_BYTES: usize = 4 * 1024 * 1024;

pub(super) struct Inspection {
    /// `None` if the row is new.
    pub(super) target: Option<(RowId, Stored)>,
    pub(super) values: Stored,
    pub(super) foreseen: Foreseen,
}

impl Session<'_> {
    pub(super) fn inspect(&self) -> Result<Inspection> {
        let operation = self.change.operation;
        let target = (operation != Operation::Create).then(|| self.target()).transpose()?;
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
        let strictness =
            if self.change.expected.is_some() { Strictness::NoOtherTenants } else { Strictness::Visible };
        self.check_parents(old, &new, strictness)?;

        let Some((id, old)) = &target else {
            // A new key can take over the same rows that a deleted one would leave behind.
            self.check_dependants_are_known(&self.table.name, &Fate::Deleted)?;
            let foreseen = Foreseen { before: None, cascade: Vec::new(), state: Digest::of(&[]) };
            return Ok(Inspection { target, values, foreseen });
        };
        if values.keys().filter_map(|name| old.get(name)).map(Raw::size).sum::<usize>() > MAX_OLD_BYTES {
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
            if operation == Operation::Delete { Fate::Deleted } else { Fate::Changed(changed.collect()) },
        )?;
        let has_grown =
            self.change.expected.as_ref().is_some_and(|expected| expected.made != Some(cascade.digest));
        if operation == Operation::Delete && has_grown && !cascade.reach.is_empty() {
            return Err(changed_since("Other rows have come to refer to the row").into());
        }
        let state = Digest::of_json(json!([digests(old), cascade.digest]));
        let foreseen =
            Foreseen { before: self.fetch(&self.change.row)?.rows.pop(), cascade: cascade.reach, state };
        Ok(Inspection { target, values, foreseen })
    }

    /// It is looked for among the tenant's rows, so another tenant's does not exist.
    fn target(&self) -> Result<(RowId, Stored)> {
        let identity = self
            .table
            .identity()
            .into_iter()
            .map(|column| Expr::Stored(Operand::root(&column.clone().into())));
        let Rows { mut rows, more, .. } =
            self.fetch(&Select { columns: identity.collect(), ..self.change.row.clone() })?;
        let entity = quoted(self.change.entity.as_str());
        if more {
            return Err(Error::invalid_arguments(format!(
                "Several rows of {entity} have this key, so it names none."
            ))
            .into());
        }
        let id: RowId = rows.pop().into_iter().flatten().map(Raw::from).collect();
        match if id.is_empty() { None } else { self.stored(self.table, &id)? } {
            Some(old) => Ok((id, old)),
            None if self.change.expected.is_some() => Err(changed_since("The row has gone").into()),
            None => Err(Error::new(
                UNKNOWN_ROW,
                format!("{entity} has no row with this key. Look it up with data_query."),
            )
            .into()),
        }
    }

    fn check_unchanged(&self, old: Option<&Stored>) -> Result<()> {
        let (Some(expected), Some(old)) = (&self.change.expected, old) else { return Ok(()) };
        let is_intact = expected
            .left
            .iter()
            .all(|(name, left)| old.get(name).is_none_or(|value| value.digest() == *left));
        if is_intact { Ok(()) } else { Err(changed_since("The row has changed").into()) }
    }

    /// So that nobody is asked to approve what cannot be written. SQLite lets some keys be null, and then nothing
    /// could name the row.
    fn check_required(&self, values: &Stored) -> Result<()> {
        let required =
            self.table.columns.iter().filter(|column| {
                !column.nullable || self.change.key.iter().any(|key| key.name == column.name)
            });
        let lacking = required.map(|column| &column.name).filter(|name| match values.get(*name) {
            Some(value) => *value == Raw::Null,
            None => self.change.operation == Operation::Create && !self.table.defaulted.contains(name),
        });
        let lacking: Vec<_> = lacking.collect();
        if lacking.is_empty() { Ok(()) } else { Err(constraint::required(self.change, lacking).into()) }
    }
}

pub(super) fn digests(row: &Stored) -> IndexMap<String, Digest> {
    row.iter().map(|(name, value)| (name.clone(), value.digest())).collect()
}

fn changed_since(what: &str) -> Error {
    Error::new(Reason::STALE_PREVIEW, format!("{what} since the write, so the write was not undone."))
}
