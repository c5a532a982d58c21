//! Whether the rows that a cascade reaches are the caller's to change.

use std::sync::Arc;

use ambit_engine::RowOperation;

use super::batch::BatchWriter;
use crate::{catalog::Table, config::RowAction, execute::failure::Result, schema::TableInfo, sql::RowId};

impl BatchWriter<'_> {
    /// Whether each row belongs to the caller's tenant alone: some entity gives it to this tenant, no entity gives it
    /// to another, and no entity shares it.
    pub(super) fn are_own(&self, table: &TableInfo, ids: &[RowId]) -> Result<bool> {
        let owners = &self.change.owners;
        if owners.may_be_withheld(&table.name) {
            return Ok(false);
        }
        if !owners.has_tenants {
            return Ok(true);
        }
        let visible = |rows: Arc<Table>| self.visible_keys(&rows, &table.identity(), ids);
        let mut are_claimed = false;
        for rows in owners.of_table(&table.name).iter().map(|entity| &entity.rows) {
            let is_in_the_way = match rows.is_scoped() {
                true if rows.has_several_tenants() => true,
                true => visible(rows.of_whole_tenant()).map(|own| !ids.iter().all(|id| own.contains(id)))?,
                false => !visible(Table { access: None, ..Table::clone(rows) }.into())?.is_empty(),
            };
            if is_in_the_way {
                return Ok(false);
            }
            are_claimed |= rows.is_scoped();
        }
        Ok(are_claimed)
    }

    /// Whether, for each row, some entity of the table lets the caller do to it what a cascade would.
    pub(super) fn may_cascade_to(&self, table: &TableInfo, ids: &[RowId], deletes: bool) -> Result<bool> {
        let actions = match deletes {
            _ if self.is_viewer => &[RowAction::Read],
            true => RowAction::needed_for(RowOperation::Delete),
            false => RowAction::needed_for(RowOperation::Update),
        };
        let entities = self.change.owners.of_table(&table.name);
        let mut denied = ids.to_vec();
        for rows in entities.iter().map(|entity| &entity.rows) {
            if rows.with_owners().all(|table| table.access.is_none()) {
                return Ok(true);
            }
            let allowed =
                self.visible_keys(&rows.unfiltered().allowing(actions), &table.identity(), &denied)?;
            denied.retain(|id| !allowed.contains(id));
        }
        Ok(entities.is_empty() || denied.is_empty())
    }
}
