//! Checks that every row which the written row comes to refer to belongs to the same tenant, or is shared.

use std::sync::Arc;

use super::writer::RowWriter;
use crate::{
    catalog::{Table, Tenancy},
    execute::{constraint, constraint::UNKNOWN_ROW, failure::Result},
    plan::Predicate,
    schema::ForeignKey,
    sql::StoredRow,
    value::RawValue,
};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum ParentCheck {
    /// For a value that the caller chooses: the parent must be a row that the caller can read.
    Visible,
    /// For a value that an undo restores or the database fills in: a filter or row access may hide the parent, but it must not be
    /// another tenant's.
    NotAnotherTenants,
}

impl RowWriter<'_> {
    /// Only references that are new or changed are checked.
    pub(super) fn check_parents(
        &self,
        old: Option<&StoredRow>,
        new: &StoredRow,
        check: ParentCheck,
    ) -> Result<()> {
        let owners = &self.change.owners;
        if let Tenancy::Via { link, .. } = &self.change.row.root.tenancy {
            let columns = link.own_columns().map(|column| &column.name);
            let lacking: Vec<_> =
                columns.filter(|name| new.get(*name).is_none_or(|value| *value == RawValue::Null)).collect();
            if !lacking.is_empty() {
                return Err(constraint::required(self.change, lacking).into());
            }
        }
        let enforced =
            self.table.foreign_keys.iter().map(|key| {
                (key, Vec::from_iter(owners.of_table(&key.target).iter().map(|entity| &entity.rows)))
            });
        let declared =
            owners.relations_from(&self.table.name).map(|relation| (&relation.key, vec![&relation.target]));
        let unseen = self
            .schema
            .unfollowable_keys
            .iter()
            .filter(|(from, _)| *from == self.table.name)
            .map(|(_, key)| (key, Vec::new()));
        for (key, entities) in enforced.chain(declared).chain(unseen) {
            let values =
                key.columns.iter().map(|name| new.get(name).filter(|value| **value != RawValue::Null));
            let mut columns = key.columns.iter().chain(key.only_if.iter().map(|(name, _)| name));
            let is_kept = old.is_some_and(|old| columns.all(|name| old.get(name) == new.get(name)));
            let Some(values) = values.collect::<Option<Vec<_>>>().filter(|_| !is_kept) else { continue };
            // The caller has not chosen their own id, and need not be able to read the table of users.
            let is_filled =
                |name: &String| self.change.filled.iter().any(|filled| filled.column.name == *name);
            let check =
                if key.columns.iter().all(is_filled) { ParentCheck::NotAnotherTenants } else { check };
            if !self.has_type_of(key, new) {
                let mut siblings =
                    owners.relations_from(&self.table.name).filter(|other| other.key.columns == key.columns);
                if check == ParentCheck::Visible && !siblings.any(|other| self.has_type_of(&other.key, new)) {
                    let fields = self.change.visible(key.only_if.iter().map(|(name, _)| name));
                    let why = "must name a kind of row that one of the entity's relations leads to";
                    return Err(constraint::field_error(UNKNOWN_ROW, &fields, why).into());
                }
                continue;
            }
            // Nothing says who owns the rows of a table without an entity, so a caller may refer to them only if there
            // are no tenants.
            let has_no_owners = !owners.has_tenants && !owners.may_be_withheld(&key.target);
            let needs_no_check =
                entities.is_empty() && (has_no_owners || check == ParentCheck::NotAnotherTenants);
            if !(needs_no_check || self.finds_parent(key, &values, &entities, check)?) {
                let fields = self.change.visible(&key.columns);
                return Err(constraint::field_error(
                    UNKNOWN_ROW,
                    &fields,
                    "must refer to a row that this caller can read, and there is none",
                )
                .into());
            }
        }
        Ok(())
    }

    /// Whether the row's type columns say that it refers to this key's target.
    fn has_type_of(&self, key: &ForeignKey, row: &StoredRow) -> bool {
        key.only_if.iter().all(|(name, code)| {
            let stored = self.table.column(name).zip(row.get(name)).map(|(column, raw)| raw.read_as(column));
            stored == Some(code.to_literal().to_cell())
        })
    }

    fn finds_parent(
        &self,
        key: &ForeignKey,
        values: &[&RawValue],
        entities: &[&Arc<Table>],
        check: ParentCheck,
    ) -> Result<bool> {
        let columns = key.target_columns.iter().map(|name| self.schema.table(&key.target)?.column(name));
        let filter =
            columns.zip(values).map(|(column, value)| Some(Predicate::stored_as(column?, value.to_cell())));
        let Some(filter) = filter.collect::<Option<Vec<_>>>() else { return Ok(false) };
        for rows in entities {
            let rows = if check == ParentCheck::Visible { Arc::clone(rows) } else { rows.of_whole_tenant() };
            if self.sees(rows, filter.clone())? {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
