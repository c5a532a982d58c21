//! Follows foreign keys from written rows to every other row that the database would delete or change with them.

use std::collections::HashSet;

use ambit_core::{Digest, Error, ErrorCode, Reason, text::quoted};
use ambit_engine::{CascadedRows, RowOperation};
use indexmap::{IndexMap, IndexSet};
use serde_json::json;

use super::{
    batch::{BatchWriter, MAX_CASCADE_ROWS},
    row::Unwritten,
};
use crate::{
    catalog::{DeclaredRelation, Tenancy},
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

pub(super) struct Cascade<'a> {
    pub(super) affected: Vec<CascadedRows>,
    /// A digest of which rows are affected.
    pub(super) digest: Digest,
    /// Those in which a foreign key acts, also if only on rows that are deleted anyway.
    pub(super) tables: HashSet<&'a str>,
    /// Each with the name of its table.
    pub(super) deleted: Vec<(&'a str, RowId)>,
}

impl<'a> Unwritten<'a> {
    pub(super) fn add_cascade(&mut self, cascade: &Cascade<'a>) {
        self.deleted.extend(cascade.deleted.iter().cloned());
        self.cascaded += cascade.affected.iter().map(|affected| affected.rows).sum::<usize>();
    }
}

/// Each row that is reached, with the name of its table. The first are the rows that are written.
type Reached<'a> = IndexSet<(&'a str, RowId, RowEffect)>;

/// The rows that a cascade has found so far.
#[derive(Default)]
struct Traversal<'a> {
    reached: Reached<'a>,
    /// The most rows that `reached` and `restricting` may hold together.
    room: usize,
    /// Rows whose foreign key forbids the write, unless the cascade deletes them too.
    restricting: Vec<(Referrer<'a>, RowId)>,
    /// Rows that would lose their tenant, unless the cascade deletes them too.
    orphaned: HashSet<(&'a str, RowId)>,
    /// See [`Cascade::tables`].
    tables: HashSet<&'a str>,
}

impl Traversal<'_> {
    fn is_too_large(&self) -> bool {
        self.reached.len() + self.restricting.len() > self.room
    }
}

impl<'a> BatchWriter<'a> {
    /// Finds every row that the database would delete or change along with these. It fails if any of them is not
    /// the caller's own, or if the effect on it could not be previewed and undone.
    pub(super) fn cascade(
        &self,
        written: impl Iterator<Item = (RowId, RowEffect)>,
        unwritten: &Unwritten<'a>,
    ) -> Result<Cascade<'a>> {
        let reached = Reached::from_iter(written.map(|(id, effect)| (self.table.name.as_str(), id, effect)));
        let written = reached.len();
        let room = written + MAX_CASCADE_ROWS.saturating_sub(unwritten.cascaded);
        let mut found = Traversal { reached, room, ..Traversal::default() };
        let mut followed = 0;
        while followed < found.reached.len() && !found.is_too_large() {
            let mut level = IndexMap::<_, Vec<_>>::new();
            for (table, id, effect) in &found.reached[followed..] {
                level.entry((*table, effect.clone())).or_default().push(id.clone());
            }
            followed = found.reached.len();
            for ((table, effect), ids) in level {
                self.follow_keys(table, &ids, &effect, unwritten, &mut found)?;
            }
        }
        let survives =
            |table, row: &RowId| !found.reached.contains(&(table, row.clone(), RowEffect::Deleted));
        if let Some((child, _)) =
            found.restricting.iter().find(|(child, row)| survives(&child.table.name, row))
        {
            return Err(constraint::still_referred_to(self.change, &child.table.name, child.key).into());
        }
        if found.is_too_large() {
            let message =
                format!("This would reach more than {MAX_CASCADE_ROWS} other rows. Delete those first.");
            return Err(Error::new(CASCADE_TOO_LARGE, message).into());
        }
        if found.orphaned.iter().any(|(table, row)| survives(table, row)) {
            let message = "This would leave rows that belong to no tenant, so nothing was changed. Delete or move \
                the rows that refer to this one first.";
            return Err(Error::new(CASCADE_REFUSED, message).into());
        }
        Ok(self.summary(found, written))
    }

    /// The columns of the written table that [`Self::follow_keys`] looks for. Changing any other reaches no further.
    pub(super) fn referable_columns(&self) -> Vec<&'a String> {
        let name = &self.table.name;
        let unfollowable = self.schema.unfollowable_keys.iter().map(|(_, key)| key);
        let keys = self.referrers(name).into_iter().map(|child| child.key);
        let keys = keys.chain(unfollowable.filter(|key| key.target == *name));
        keys.flat_map(|key| &key.target_columns)
            .chain(self.table.unique_keys.iter().flatten())
            .chain(self.change.owners.unchecked_owner_keys(name))
            .collect()
    }

    /// Adds the rows that refer directly to these. It is skipped for updates of no [`Self::referable_columns`].
    fn follow_keys(
        &self,
        table: &'a str,
        ids: &[RowId],
        effect: &RowEffect,
        unwritten: &Unwritten<'a>,
        found: &mut Traversal<'a>,
    ) -> Result<()> {
        self.check_dependants_are_known(table, effect)?;
        let parent = self.schema.table(table).unwrap_or(self.table);
        let referrers = self.referrers(table);
        let unfollowable =
            self.schema.unfollowable_keys.iter().map(|(_, key)| key).filter(|key| key.target == table);
        let partly_hidden = referrers
            .iter()
            .filter(|child| child.table.has_hidden_rows && !self.implies_same_tenant(child.table, child.key));
        let acts =
            |key| action_of(key, effect).is_some_and(|(action, _)| action != ReferentialAction::Restrict);
        let changes_a_key = match effect {
            RowEffect::Deleted => true,
            RowEffect::Changed(columns) => {
                parent.unique_keys.iter().flatten().any(|key| columns.contains(key))
            }
        };
        if (self.schema.has_unknown_tables && changes_a_key)
            || unfollowable.chain(partly_hidden.map(|child| child.key)).any(acts)
        {
            return Err(cascade_refused("reach a table whose rows Ambit cannot all see"));
        }
        let limit = found.room + unwritten.deleted.len() + unwritten.updated.len();
        for child in referrers {
            let Some((action, columns)) = action_of(child.key, effect).filter(|_| !found.is_too_large())
            else {
                continue;
            };
            let name = child.table.name.as_str();
            let mut rows = self.children(parent, ids, child, limit)?;
            found.tables.extend((action != ReferentialAction::Restrict && !rows.is_empty()).then_some(name));
            rows.retain(|row| !unwritten.ends_reference(name, row, &child.key.columns));
            let effect = match (action, effect) {
                _ if rows.is_empty() => continue,
                (ReferentialAction::Restrict, _) => {
                    found.restricting.extend(rows.into_iter().map(|row| (child, row)));
                    continue;
                }
                (ReferentialAction::Cascade, RowEffect::Deleted) => RowEffect::Deleted,
                (ReferentialAction::SetNull, RowEffect::Deleted) => {
                    if self.holds_ownership(child.table, &columns) {
                        found.orphaned.extend(rows.iter().map(|row| (name, row.clone())));
                    }
                    RowEffect::Changed(columns)
                }
                (ReferentialAction::Cascade, RowEffect::Changed(_))
                    if !self.have_other_meaning(child.table, child.key, &columns) =>
                {
                    RowEffect::Changed(columns)
                }
                _ => {
                    return Err(cascade_refused(
                        "point other rows elsewhere, which cannot be previewed or undone",
                    ));
                }
            };
            if !self.are_own(child.table, &rows)? {
                return Err(cascade_refused("reach rows that are not this caller's own"));
            }
            if !self.may_cascade_to(child.table, &rows, effect == RowEffect::Deleted)? {
                return Err(cascade_refused("reach rows that this caller may not change"));
            }
            found.reached.extend(rows.into_iter().map(|row| (name, row, effect.clone())));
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
            Tenancy::Condition(_) | Tenancy::WholeTable | Tenancy::Shared => false,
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

    fn summary(&self, Traversal { reached, tables, .. }: Traversal<'a>, written: usize) -> Cascade<'a> {
        let mut groups = IndexMap::<_, IndexSet<_>>::new();
        for (table, row, effect) in &reached[written..] {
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
        let deleted = reached[written..].iter().filter(|(.., effect)| *effect == RowEffect::Deleted);
        Cascade {
            affected: affected.collect(),
            digest: Digest::of_json(json!(rows)),
            tables,
            deleted: deleted.map(|(table, row, _)| (*table, row.clone())).collect(),
        }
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
