//! Whatever a row comes to refer to must be its tenant's, or shared.

use std::sync::Arc;

use super::{
    Result, UNKNOWN_ROW, constraint,
    session::{Session, Stored},
};
use crate::{
    catalog::{Table, Tenancy},
    plan::Predicate,
    schema::ForeignKey,
    value::Raw,
};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Strictness {
    /// For what a caller chooses: the parent is a row of some entity.
    Visible,
    /// For what is restored, or filled in by the database: the parent may be hidden, but not another tenant's.
    NoOtherTenants,
}

impl Session<'_> {
    /// A reference that stays as it was is not judged.
    pub(super) fn check_parents(
        &self,
        old: Option<&Stored>,
        new: &Stored,
        strictness: Strictness,
    ) -> Result<()> {
        let owners = &self.change.owners;
        if let Tenancy::Via { link, .. } = &self.change.row.root.tenancy {
            let columns = link.0.iter().map(|(here, _)| &here.name);
            let lacking: Vec<_> =
                columns.filter(|name| new.get(*name).is_none_or(|value| *value == Raw::Null)).collect();
            if !lacking.is_empty() {
                return Err(constraint::required(self.change, lacking).into());
            }
        }
        let enforced = self.table.foreign_keys.iter().map(|key| {
            (key, Vec::from_iter(owners.of_table(&key.target).iter().map(|holding| &holding.rows)))
        });
        let declared =
            owners.relations_from(&self.table.name).map(|relation| (&relation.key, vec![&relation.target]));
        let unseen = self
            .schema
            .unseen_keys
            .iter()
            .filter(|(from, _)| *from == self.table.name)
            .map(|(_, key)| (key, Vec::new()));
        for (key, entities) in enforced.chain(declared).chain(unseen) {
            let values = key.columns.iter().map(|name| new.get(name).filter(|value| **value != Raw::Null));
            let is_kept =
                old.is_some_and(|old| key.columns.iter().all(|name| old.get(name) == new.get(name)));
            let Some(values) = values.collect::<Option<Vec<_>>>().filter(|_| !is_kept) else { continue };
            // Nothing says who owns a row of a table that is withheld.
            let has_no_owners = !owners.has_tenants && !owners.may_be_withheld(&key.target);
            let is_free = entities.is_empty() && (has_no_owners || strictness == Strictness::NoOtherTenants);
            if !(is_free || self.finds_parent(key, &values, &entities, strictness)?) {
                let fields = self.change.visible(&key.columns);
                return Err(constraint::naming(
                    UNKNOWN_ROW,
                    &fields,
                    "must refer to a row that this caller can read, and there is none",
                )
                .into());
            }
        }
        Ok(())
    }

    fn finds_parent(
        &self,
        key: &ForeignKey,
        values: &[&Raw],
        entities: &[&Arc<Table>],
        strictness: Strictness,
    ) -> Result<bool> {
        let columns = key.target_columns.iter().map(|name| self.schema.table(&key.target)?.column(name));
        let filter =
            columns.zip(values).map(|(column, value)| Some(Predicate::stored_as(column?, value.to_cell())));
        let Some(filter) = filter.collect::<Option<Vec<_>>>() else { return Ok(false) };
        for rows in entities {
            let rows = if strictness == Strictness::Visible { Arc::clone(rows) } else { rows.unfiltered() };
            if self.sees(rows, filter.clone())? {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
