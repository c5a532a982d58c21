//! Checks a batch's rows as they are stored. Casts, defaults and triggers may have changed their values.

use ambit_core::Error;

use super::{
    batch::BatchWriter,
    find::row_moved,
    parents::ParentCheck,
    row::{Row, Unwritten, ids_of},
};
use crate::{
    execute::{
        constraint::{CONSTRAINT_FAILED, skipped},
        failure::{Failure, Result},
    },
    plan::Predicate,
};

impl<'a> BatchWriter<'a> {
    /// After its write and its triggers, row access must allow each row. It may hide one that is deleted softly.
    pub(super) fn verify_access(&self, rows: &[Row<'a>]) -> Result<()> {
        let root = &self.change.row.root;
        if self.change.is_soft_delete() || root.with_owners().all(|table| table.access.is_none()) {
            return Ok(());
        }
        let identity = self.table.identity();
        let allowed = self.visible_keys(&root.unfiltered(), &identity, &ids_of(rows))?;
        let Some(row) = rows.iter().find(|row| !allowed.contains(&row.id)) else { return Ok(()) };
        let filter = vec![Predicate::stored_among(&identity, std::slice::from_ref(&row.id))];
        let is_of_tenant = self.sees(root.of_whole_tenant(), filter)?;
        Err(self.blame(row.change, if is_of_tenant { self.values_denied() } else { not_owned_error() }))
    }

    /// At the end of the set, each row must still be the tenant's own.
    pub(super) fn verify_written(&self, rows: &mut [Row<'a>]) -> Result<()> {
        if self.table.has_deferred_triggers {
            self.verify_access(rows)?;
        }
        let own = self.change.row.root.of_whole_tenant();
        let stored = self.stored_if(&ids_of(rows), &self.context().sees_row(&own)?)?;
        for row in &mut *rows {
            row.new = stored.get(&row.id).cloned();
            if row.new.is_none() {
                return Err(self.blame(row.change, not_owned_error()));
            }
        }
        self.check_parents(rows, ParentCheck::NotAnotherTenants, &Unwritten::default())
    }

    /// A trigger or rule may keep a row, as for a soft delete. Only such rows have [`Row::new`] afterwards.
    pub(super) fn verify_deleted(&self, rows: &mut [Row<'a>]) -> Result<()> {
        let stored = self.stored(&ids_of(rows))?;
        let kept = Vec::from_iter(stored.keys().cloned());
        let visible = self.visible_keys(&self.change.row.root.unfiltered(), &self.table.identity(), &kept)?;
        for row in &mut *rows {
            row.new = stored.get(&row.id).cloned();
            if row.new == row.old {
                return Err(row.change.locate(skipped()).into());
            }
            if row.new.is_some() && !visible.contains(&row.id) {
                return Err(self.blame(row.change, not_owned_error()));
            }
        }
        self.check_none_has_moved(rows)?;
        self.check_parents(rows, ParentCheck::NotAnotherTenants, &Unwritten::default())
    }

    /// Where any update gives a row another identity, one that a trigger has updated would pass for deleted.
    fn check_none_has_moved(&self, rows: &[Row<'a>]) -> Result<()> {
        if self.change.position.is_none() || !self.is_identity_changed_by(|_| false) {
            return Ok(());
        }
        let columns = Vec::from_iter(self.change.key.iter().map(|column| &**column));
        let keys = Vec::from_iter(rows.iter().map(|row| row.key().cloned().collect()));
        let present = self.visible_keys(&self.change.row.root.of_whole_tenant(), &columns, &keys)?;
        let moved = rows.iter().zip(&keys).find(|(_, key)| present.contains(*key));
        moved.map_or(Ok(()), |(row, _)| Err(row.change.locate(row_moved()).into()))
    }
}

fn not_owned_error() -> Failure {
    Error::new(
        CONSTRAINT_FAILED,
        "The database would not keep the row as this caller's own, so nothing was changed.",
    )
    .into()
}
