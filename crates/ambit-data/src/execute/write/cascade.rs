//! Follows foreign keys from a row to every other row that the database would delete or change with it.

use std::collections::{HashMap, HashSet};

use ambit_core::{Digest, Error, ErrorCode, Reason, text::quoted};
use ambit_engine::{CascadedRows, RowOperation};
use indexmap::{IndexMap, IndexSet};
use serde_json::json;

use super::writer::{MAX_CASCADE_ROWS, RowWriter, identity_filter};
use crate::{
    catalog::{DeclaredRelation, Table, Tenancy},
    error::DatabaseError,
    execute::{
        constraint,
        failure::{Failure, Result},
    },
    schema::{ForeignKey, ReferentialAction, TableInfo},
    sql::{Referrer, RowId},
};

const CASCADE_REFUSED: Reason = Reason::new(ErrorCode::Conflict, "cascade_refused");
const CASCADE_TOO_LARGE: Reason = Reason::new(ErrorCode::LimitExceeded, "cascade_too_large");

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum RowEffect {
    Deleted,
    /// These columns of the row change.
    Changed(Vec<String>),
}

pub(super) struct Cascade {
    pub(super) affected: Vec<CascadedRows>,
    /// A digest of which rows are affected.
    pub(super) digest: Digest,
}

/// Each row that is reached, with the name of its table. The first is the row that is written.
type Reached<'a> = IndexSet<(&'a str, RowId, RowEffect)>;

/// The rows that a cascade has found so far.
#[derive(Default)]
struct Traversal<'a> {
    reached: Reached<'a>,
    /// Rows whose foreign key forbids the write, unless the cascade deletes them too.
    restricting: Vec<(Referrer<'a>, RowId)>,
    /// Rows that would lose their tenant, unless the cascade deletes them too.
    orphaned: HashSet<(&'a str, RowId)>,
    /// A cache of the tables that refer to each table.
    referrers: HashMap<&'a str, Vec<Referrer<'a>>>,
}

impl<'a> RowWriter<'a> {
    /// Finds every row that the database would delete or change along with this one. It fails if any of them is not
    /// the caller's own, or if the effect on it could not be previewed and undone.
    pub(super) fn cascade(&self, id: &RowId, effect: RowEffect) -> Result<Cascade> {
        let mut found = Traversal::default();
        found.reached.insert((self.table.name.as_str(), id.clone(), effect));
        let mut next = 0;
        while let Some((table, id, effect)) = found.reached.get_index(next).cloned()
            && found.reached.len() + found.restricting.len() <= MAX_CASCADE_ROWS + 1
        {
            self.follow_keys(table, &id, &effect, &mut found)?;
            next += 1;
        }
        let survives =
            |table, row: &RowId| !found.reached.contains(&(table, row.clone(), RowEffect::Deleted));
        if let Some((child, _)) =
            found.restricting.iter().find(|(child, row)| survives(&child.table.name, row))
        {
            return Err(constraint::still_referred_to(self.change, &child.table.name, child.key).into());
        }
        if next < found.reached.len() {
            let message =
                format!("This would reach more than {MAX_CASCADE_ROWS} other rows. Delete those first.");
            return Err(Error::new(CASCADE_TOO_LARGE, message).into());
        }
        if found.orphaned.iter().any(|(table, row)| survives(table, row)) {
            let message = "This would leave rows that belong to no tenant, so nothing was changed. Delete or move \
                the rows that refer to this one first.";
            return Err(Error::new(CASCADE_REFUSED, message).into());
        }
        Ok(self.summary(&found.reached))
    }

    /// Adds the rows that refer directly to this one.
    fn follow_keys(
        &self,
        table: &'a str,
        id: &RowId,
        effect: &RowEffect,
        found: &mut Traversal<'a>,
    ) -> Result<()> {
        self.check_dependants_are_known(table, effect)?;
        let parent = self.schema.table(table).unwrap_or(self.table);
        let referrers = &*found.referrers.entry(table).or_insert_with(|| self.referrers(table));
        let unfollowable =
            self.schema.unfollowable_keys.iter().map(|(_, key)| key).filter(|key| key.target == table);
        let partly_hidden = referrers
            .iter()
            .filter(|child| child.table.has_hidden_rows && !self.implies_same_tenant(child.table, child.key));
        let acts =
            |key| action_of(key, effect).is_some_and(|(action, _)| action != ReferentialAction::Restrict);
        if unfollowable.chain(partly_hidden.map(|child| child.key)).any(acts) {
            return Err(cascade_refused("reach a table whose rows Ambit cannot all see"));
        }
        for &child in referrers {
            let Some((action, columns)) = action_of(child.key, effect) else { continue };
            for row in self.children(parent, id, child)? {
                let effect = match (action, effect) {
                    (ReferentialAction::Restrict, _) => {
                        found.restricting.push((child, row));
                        continue;
                    }
                    (ReferentialAction::Cascade, RowEffect::Deleted) => RowEffect::Deleted,
                    (ReferentialAction::SetNull, RowEffect::Deleted) => {
                        if self.holds_ownership(child.table, &columns) {
                            found.orphaned.insert((&child.table.name, row.clone()));
                        }
                        RowEffect::Changed(columns.clone())
                    }
                    (ReferentialAction::Cascade, RowEffect::Changed(_))
                        if !self.have_other_meaning(child.table, child.key, &columns) =>
                    {
                        RowEffect::Changed(columns.clone())
                    }
                    _ => {
                        return Err(cascade_refused(
                            "point other rows elsewhere, which cannot be previewed or undone",
                        ));
                    }
                };
                if !self.is_own(child.table, &row)? {
                    return Err(cascade_refused("reach rows that are not this caller's own"));
                }
                if !self.may_cascade_to(child.table, &row, &effect)? {
                    return Err(cascade_refused("reach rows that this caller may not change"));
                }
                found.reached.insert((&child.table.name, row, effect));
            }
        }
        Ok(())
    }

    /// After a migration, the rows that get their tenant through this table may be impossible to find. Then a write
    /// that removes or introduces a key could hand them to another tenant.
    pub(super) fn check_dependants_are_known(&self, table: &str, effect: &RowEffect) -> Result<()> {
        let is_affected = |key: &String| match effect {
            RowEffect::Deleted => true,
            RowEffect::Changed(columns) => columns.contains(key),
        };
        if self.change.owners.unchecked_owner_keys(table).iter().any(is_affected) {
            let cause = format!("the rows that get their tenant through {} cannot be found", quoted(table));
            return Err(DatabaseError::Changed(cause).into());
        }
        Ok(())
    }

    /// The tables that refer to this one. A `via` without a foreign key counts as one that restricts, because a row
    /// that lost its owner would go to the next tenant who got that key.
    fn referrers(&self, table: &str) -> Vec<Referrer<'a>> {
        let declared = self.schema.referring_to(table).map(|(table, key)| Referrer { table, key });
        let is_undeclared = |child: &Referrer<'_>| {
            !child.table.foreign_keys.iter().any(|key| key.has_same_columns(child.key))
        };
        declared.chain(self.dependants(table).into_iter().filter(is_undeclared)).collect()
    }

    /// The tables whose rows get their tenant through a row of this one.
    pub(super) fn dependants(&self, table: &str) -> Vec<Referrer<'a>> {
        let referrer = |relation: &'a DeclaredRelation| {
            let table = self.schema.table(&relation.from).filter(|child| !child.is_view)?;
            Some(Referrer { table, key: &relation.key })
        };
        self.change.owners.dependants_of(table).filter_map(referrer).collect()
    }

    /// Whether every row that refers through this key has its parent's tenant. Row-level security then hides none of
    /// them from that tenant.
    fn implies_same_tenant(&self, child: &TableInfo, key: &ForeignKey) -> bool {
        let owners = &self.change.owners;
        let holds_tenant = |table: &str, column: &str| {
            owners
                .of_table(table)
                .iter()
                .any(|entity| entity.rows.tenant_column().is_some_and(|own| own.name == column))
        };
        owners
            .relations_from(&child.name)
            .any(|relation| relation.gives_tenant && relation.key.has_same_columns(key))
            || key
                .pairs()
                .any(|(here, there)| holds_tenant(&child.name, here) && holds_tenant(&key.target, there))
    }

    /// Whether a row of the table gets its tenant through one of these columns.
    fn holds_ownership(&self, table: &TableInfo, columns: &[String]) -> bool {
        self.change.owners.of_table(&table.name).iter().any(|entity| match &entity.rows.tenancy {
            Tenancy::Column(column) => columns.contains(&column.name),
            Tenancy::Via { link, .. } => link.own_columns().any(|column| columns.contains(&column.name)),
            Tenancy::Condition(_) | Tenancy::Shared => false,
        })
    }

    /// Whether any of these columns also holds the tenant, or is part of another reference.
    fn have_other_meaning(&self, table: &TableInfo, key: &ForeignKey, columns: &[String]) -> bool {
        let owners = &self.change.owners;
        let tenants = owners
            .of_table(&table.name)
            .iter()
            .filter_map(|entity| entity.rows.tenant_column())
            .map(|column| &column.name);
        let keys =
            table.foreign_keys.iter().chain(owners.relations_from(&table.name).map(|relation| &relation.key));
        keys.filter(|other| !other.has_same_columns(key))
            .flat_map(|other| &other.columns)
            .chain(tenants)
            .chain(owners.unchecked_references(&table.name))
            .any(|name| columns.contains(name))
    }

    /// Whether the row belongs to the caller's tenant alone: some entity gives it to this tenant, no entity gives it to
    /// another, and no entity shares it.
    fn is_own(&self, table: &TableInfo, id: &RowId) -> Result<bool> {
        let owners = &self.change.owners;
        let filter = identity_filter(table, id);
        if owners.may_be_withheld(&table.name) {
            return Ok(false);
        }
        if !owners.has_tenants {
            return Ok(true);
        }
        let mut is_claimed = false;
        for rows in owners.of_table(&table.name).iter().map(|entity| &entity.rows) {
            let is_in_the_way = match rows.is_scoped() {
                true => rows.has_several_tenants() || !self.sees(rows.of_whole_tenant(), filter.clone())?,
                false => self.sees(Table { access: None, ..Table::clone(rows) }.into(), filter.clone())?,
            };
            if is_in_the_way {
                return Ok(false);
            }
            is_claimed |= rows.is_scoped();
        }
        Ok(is_claimed && !filter.is_empty())
    }

    fn summary(&self, reached: &Reached<'_>) -> Cascade {
        let mut groups = IndexMap::<_, IndexSet<_>>::new();
        for (table, row, effect) in reached.iter().skip(1) {
            let is_deleted = *effect == RowEffect::Deleted;
            if is_deleted || !reached.contains(&(*table, row.clone(), RowEffect::Deleted)) {
                groups.entry((*table, is_deleted)).or_default().insert(row);
            }
        }
        let affected = groups.iter().map(|((table, is_deleted), rows)| CascadedRows {
            entity: self.change.owners.of_table(table).iter().find_map(|entity| entity.name.clone()),
            operation: if *is_deleted { RowOperation::Delete } else { RowOperation::Update },
            rows: rows.len(),
        });
        let mut rows: Vec<_> = groups
            .iter()
            .flat_map(|(group, rows)| rows.iter().map(move |row| json!([group, row]).to_string()))
            .collect();
        rows.sort();
        Cascade { affected: affected.collect(), digest: Digest::of_json(json!(rows)) }
    }
}

/// The action that a foreign key takes when its parent has this effect, and the key's own columns that it acts on.
fn action_of(key: &ForeignKey, effect: &RowEffect) -> Option<(ReferentialAction, Vec<String>)> {
    let RowEffect::Changed(changed) = effect else { return Some((key.on_delete, key.columns.clone())) };
    let columns: Vec<_> = key
        .pairs()
        .filter(|(_, there)| changed.iter().any(|name| name == there))
        .map(|(here, _)| here.into())
        .collect();
    (!columns.is_empty()).then_some((key.on_update, columns))
}

pub(super) fn cascade_refused(why: &str) -> Failure {
    let message = format!("This write would {why}, so nothing was changed. Ask the operator.");
    Error::new(CASCADE_REFUSED, message).into()
}
