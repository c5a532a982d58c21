//! Whether someone who has not proposed a write may see its rows, and so may approve it.

use ambit_engine::RowOperation;
use indexmap::IndexSet;

use super::{
    access::Forecast,
    batch::BatchWriter,
    row::{Row, Unwritten},
};
use crate::{
    catalog::Tenancy,
    config::RowAction,
    execute::failure::{Failure, Result},
    plan::Predicate,
};

impl<'a> BatchWriter<'a> {
    /// That includes all that a delete would reach. It adds the batch's changes to `unwritten`.
    pub(super) fn is_visible(&self, unwritten: &mut Unwritten<'a>) -> Result<bool> {
        let viewer = Self { is_viewer: true, ..*self };
        let seen = viewer.find_rows().and_then(|rows| {
            rows.iter().for_each(|row| _ = unwritten.add(&self.table.name, row));
            match self.change.operation {
                RowOperation::Update if !self.change.is_restore() => Ok(true),
                RowOperation::Create | RowOperation::Update => self.would_see(&rows, unwritten),
                RowOperation::Delete => viewer
                    .cascade_of(&rows, unwritten)
                    .map(|cascade| unwritten.add_cascade(&cascade))
                    .map(|()| true),
            }
        });
        if let Err(Failure::Refused(_)) = seen { Ok(false) } else { seen }
    }

    /// An owner that the same set creates has been looked at before.
    fn would_see(&self, rows: &[Row<'_>], unwritten: &Unwritten<'_>) -> Result<bool> {
        if let Tenancy::Via { owner, link } = &self.change.row.root.tenancy {
            let key = Vec::from_iter(link.pairs.iter().map(|(_, there)| &**there));
            let names = Vec::from_iter(key.iter().map(|column| column.name.clone()));
            let created = unwritten.created_keys(&owner.name, &names);
            let known = rows.iter().filter(|row| !link.pairs.iter().any(|(here, _)| row.awaits(&here.name)));
            let owners =
                known.map(|row| link.pairs.iter().map(|(here, _)| row.value(&here.name).cloned()).collect());
            let Some(owners) = owners.collect::<Option<IndexSet<Vec<_>>>>() else { return Ok(false) };
            for values in owners.into_iter().filter(|values| !created.contains(values)) {
                if !self.sees(owner.unfiltered(), vec![Predicate::stored_among(&key, &[values])])? {
                    return Ok(false);
                }
            }
        }
        Ok(self.forecast(RowAction::Read, rows)?.iter().all(|forecast| *forecast == Forecast::Allowed))
    }
}
