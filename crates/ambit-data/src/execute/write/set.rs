//! Checks and writes a whole change set, batch by batch.

use std::collections::HashSet;

use ambit_core::{Caller, Digest, Error, ErrorCode, Reason};
use ambit_engine::{Output, RowOperation};
use indexmap::IndexMap;
use serde_json::{Value, json};

use super::{
    batch::BatchWriter,
    find::{CHANGES_CONFLICT, Stage},
    inspect::Inspection,
    output::{WrittenBatch, set_output},
    row::{CreatedRows, Row, Unwritten, ids_of},
    transaction::Transaction,
};
use crate::{
    execute::{
        constraint::skipped,
        failure::{Failure, Result},
    },
    plan::{AssignedValue, ChangeSet},
    schema::Schema,
    value::RawValue,
};

const TOO_LARGE_TO_UNDO: Reason = Reason::new(ErrorCode::LimitExceeded, "too_large_to_undo");
const MAX_OLD_BYTES: usize = 4 * 1024 * 1024;

/// Checks and makes the changes of a set, within one transaction.
pub(crate) struct Writer<'a> {
    pub(super) set: &'a ChangeSet,
    pub(super) batches: Vec<BatchWriter<'a>>,
}

impl<'a> Writer<'a> {
    pub(crate) fn new(
        transaction: &'a dyn Transaction,
        caller: &'a Caller,
        schema: &'a Schema,
        set: &'a ChangeSet,
    ) -> Result<Self> {
        let batches = set.batches().map(|changes| BatchWriter::new(transaction, caller, schema, changes));
        Ok(Self { set, batches: batches.collect::<Result<_>>()? })
    }

    /// Whether the caller, who has not proposed the set, may see all of its rows.
    pub(crate) fn is_visible(&self) -> Result<bool> {
        let mut unwritten = Unwritten::default();
        self.batches.iter().try_fold(true, |seen, batch| Ok(seen && batch.is_visible(&mut unwritten)?))
    }

    /// `None` unless it undoes a set under row access. The set's later changes may have ended the caller's access to
    /// the rows of earlier ones, as when it edits an invoice's lines and then posts the invoice.
    pub(super) fn deferring_access(&self) -> Option<Self> {
        let deferring = |batch: &BatchWriter<'a>| BatchWriter {
            defers_access: batch.change.expected.is_some() && batch.has_access_conditions(),
            ..*batch
        };
        let batches = Vec::from_iter(self.batches.iter().map(deferring));
        (self.set.as_single().is_none() && batches.iter().any(|batch| batch.defers_access))
            .then_some(Self { set: self.set, batches })
    }

    /// It does not commit. `previewed` is the state that the approvers saw, which must still hold.
    pub(crate) fn write(&self, previewed: Option<&Value>) -> Result<Output> {
        self.deferring_access().as_ref().unwrap_or(self).inspect_and_write(previewed)
    }

    fn inspect_and_write(&self, previewed: Option<&Value>) -> Result<Output> {
        let inspections = match (self.inspect(), previewed) {
            (Ok(inspections), Some(state)) if *state != json!(self.state(&inspections)) => {
                Err(stale_preview())
            }
            // The preview passed these checks, so the data has changed since.
            (Err(Failure::Refused(error)), Some(_)) if error.code() != ErrorCode::UpstreamError => {
                Err(stale_preview())
            }
            (inspections, _) => inspections,
        }?;
        let (Some(change), [batch], [Inspection { rows, .. }]) =
            (self.set.as_single(), &self.batches[..], &inspections[..])
        else {
            return set_output(&self.perform(inspections)?);
        };
        let deleted = ids_of(if change.asked() == RowOperation::Delete { rows } else { &[] });
        let before = batch.read_fields(&batch.searched_rows(), &deleted)?.into_values().next();
        let row = self.perform(inspections)?.into_iter().flat_map(|batch| batch.rows).next();
        batch.single_output(&row.ok_or_else(|| Error::internal("a single write has no row"))?, before)
    }

    /// Checks every batch against the database as it is before any of them.
    pub(super) fn inspect(&self) -> Result<Vec<Inspection<'a>>> {
        let mut unwritten = Unwritten::default();
        let mut stored_bytes = 0;
        let mut old_bytes = 0;
        let inspect = |batch: &BatchWriter<'a>| {
            let inspection = batch
                .inspect(Stage::Start, &mut unwritten)
                .map_err(|failure| batch.blame(batch.change, failure))?;
            for row in &inspection.rows {
                stored_bytes +=
                    row.old.iter().flat_map(|old| old.values()).map(RawValue::size).sum::<usize>();
                old_bytes += row
                    .values
                    .columns()
                    .filter_map(|name| row.old_value(name))
                    .map(RawValue::size)
                    .sum::<usize>();
            }
            if old_bytes > MAX_OLD_BYTES {
                let message = "The old values exceed 4 MiB, which is more than an undo keeps.";
                return Err(Error::new(TOO_LARGE_TO_UNDO, message).into());
            }
            batch.check_stored_bytes(stored_bytes).map(|()| inspection)
        };
        self.batches.iter().map(inspect).collect()
    }

    /// Stored approvals are bound to it, so its input must not change once it is released.
    pub(super) fn state(&self, inspections: &[Inspection<'_>]) -> Digest {
        if let (Some(_), [Inspection { rows, cascade }]) = (self.set.as_single(), inspections) {
            let Some(old) = rows.first().and_then(|row| row.old.as_ref()) else { return Digest::of(&[]) };
            let digests = IndexMap::<_, _>::from_iter(old.iter().map(|(name, value)| (name, value.digest())));
            return Digest::of_json(json!([digests, cascade.digest]));
        }
        let digests = inspections.iter().flat_map(|Inspection { rows, cascade }| {
            let values = rows.iter().filter_map(|row| row.old.as_ref()).flat_map(|old| old.values());
            [RawValue::digest_of_all(values), cascade.digest]
        });
        Digest::of(&[&Vec::from_iter(digests.flat_map(|digest| *digest.as_bytes()))])
    }

    /// Deferred constraints run once, after the last statement, so that they see the whole set.
    fn perform(&self, inspections: Vec<Inspection<'a>>) -> Result<Vec<WrittenBatch<'a>>> {
        let referred_to =
            self.set.changes.iter().flat_map(|change| &change.values).filter_map(|(_, value)| match value {
                AssignedValue::OfNewRow(source) => Some(source.position),
                AssignedValue::Typed(_) | AssignedValue::Exact(_) => None,
            });
        let referred_to = HashSet::from_iter(referred_to);
        let mut created = CreatedRows::new();
        let mut written = Vec::new();
        for (index, (writer, foreseen)) in self.batches.iter().zip(inspections).enumerate() {
            let blame = |failure| writer.blame(writer.change, failure);
            let inspection = if index == 0 {
                foreseen
            } else {
                writer.inspect_again(&foreseen, &created).map_err(blame)?
            };
            let finish = || match self.set.changes.len() {
                _ if index + 1 < self.batches.len() => Ok(()),
                1 => writer.transaction.run_deferred().map_err(blame),
                _ => writer.transaction.run_deferred(),
            };
            let batch = writer.write_steps(inspection, &created, finish)?;
            created.extend(writer.rows_referred_to(&batch.rows, &referred_to)?);
            written.push(batch);
        }
        for WrittenBatch { writer, rows, .. } in &mut written {
            if writer.change.operation != RowOperation::Delete {
                writer.verify_written(rows).map_err(|failure| writer.blame(writer.change, failure))?;
            }
        }
        Ok(written)
    }
}

impl<'a> BatchWriter<'a> {
    /// Earlier batches and their triggers have written since the first check, which could only allow for some of that.
    fn inspect_again(&self, foreseen: &Inspection<'a>, created: &CreatedRows<'a>) -> Result<Inspection<'a>> {
        let now =
            self.inspect(Stage::Midway { foreseen: &foreseen.rows, created }, &mut Unwritten::default())?;
        if now.cascade.digest != foreseen.cascade.digest {
            let message = "After the earlier changes, it would reach other rows than before them, so nothing was \
                changed. Make it in a call of its own.";
            return Err(Error::new(CHANGES_CONFLICT, message).into());
        }
        Ok(now)
    }

    fn rows_referred_to(&self, rows: &[Row<'a>], positions: &HashSet<usize>) -> Result<CreatedRows<'a>> {
        let rows =
            rows.iter().filter_map(|row| Some((*positions.get(&row.change.position?)?, row.id.clone())));
        let (positions, ids): (Vec<_>, Vec<_>) = rows.unzip();
        let stored = self.stored(&ids)?;
        let row = |(position, id)| Some((position, stored.get(id)?.clone()));
        let created = positions.into_iter().zip(&ids).map(row).collect::<Option<_>>();
        Ok(created.ok_or_else(skipped)?)
    }
}

fn stale_preview() -> Failure {
    let message =
        "The data has changed since it was previewed, so nothing was written. Read it, and propose again.";
    Error::new(Reason::STALE_PREVIEW, message).into()
}
