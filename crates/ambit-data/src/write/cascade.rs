//! Following foreign keys from a row to every other that the database would delete or change with it.

use std::collections::{HashMap, HashSet};

use ambit_core::{Digest, Error, ErrorCode, Reason, text::quoted};
use indexmap::{IndexMap, IndexSet};
use serde_json::json;

use super::{
    Result, constraint,
    session::{RowId, Session, identified},
};
use crate::{
    DatabaseError,
    catalog::Tenancy,
    plan::Operation,
    schema::{ForeignKey, Reaction, TableInfo},
    transport::Reach,
};

const CASCADE_REFUSED: Reason = Reason::new(ErrorCode::Conflict, "cascade_refused");
const CASCADE_TOO_LARGE: Reason = Reason::new(ErrorCode::LimitExceeded, "cascade_too_large");
pub(super) const MAX_ROWS: usize = 10_000;

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Fate {
    Deleted,
    /// In these columns.
    Changed(Vec<String>),
}

pub(super) struct Cascade {
    pub(super) reach: Vec<Reach>,
    /// Of which rows those are.
    pub(super) digest: Digest,
}

/// Each row that is reached, by the name of its table. The first is the one that is written.
type Reached<'a> = IndexSet<(&'a str, RowId, Fate)>;

type Referrer<'a> = (&'a TableInfo, &'a ForeignKey);

impl<'a> Session<'a> {
    pub(super) fn cascade(&self, id: &RowId, fate: Fate) -> Result<Cascade> {
        let mut reached = Reached::from([(self.table.name.as_str(), id.clone(), fate)]);
        let (mut restricting, mut referrers, mut next) = (Vec::new(), HashMap::new(), 0);
        let mut orphaned = HashSet::new();
        while let Some((name, id, fate)) =
            reached.get_index(next).cloned().filter(|_| reached.len() + restricting.len() <= MAX_ROWS + 1)
        {
            self.check_dependants_are_known(name, &fate)?;
            let (parent, referrers) = referrers
                .entry(name)
                .or_insert_with(|| (self.schema.table(name).unwrap_or(self.table), self.referrers(name)));
            let is_set_off = |key: &ForeignKey| {
                reaction(key, &fate).is_some_and(|(reaction, _)| reaction != Reaction::Restrict)
            };
            let unseen = self.schema.unseen_keys.iter().map(|(_, key)| key).filter(|key| key.target == name);
            let veiled =
                referrers.iter().filter(|(child, key)| child.is_veiled && !self.carries_owner(child, key));
            if unseen.chain(veiled.map(|(_, key)| *key)).any(is_set_off) {
                return Err(refused("reach a table whose rows Ambit cannot all see").into());
            }
            for &(child, key) in &*referrers {
                let Some((reaction, columns)) = reaction(key, &fate) else { continue };
                for row in self.children((parent, &id), (child, key), MAX_ROWS + 1)? {
                    let fate = match (reaction, &fate) {
                        (Reaction::Restrict, _) => {
                            restricting.push((child.name.as_str(), row, key));
                            continue;
                        }
                        (Reaction::Cascade, Fate::Deleted) => Fate::Deleted,
                        (Reaction::SetNull, Fate::Deleted) => {
                            if self.give_tenant(child, &columns) {
                                orphaned.insert((child.name.as_str(), row.clone()));
                            }
                            Fate::Changed(columns.clone())
                        }
                        (Reaction::Cascade, Fate::Changed(_)) if !self.mean_more(child, key, &columns) => {
                            Fate::Changed(columns.clone())
                        }
                        _ => {
                            return Err(refused(
                                "point other rows elsewhere, which cannot be previewed or undone",
                            )
                            .into());
                        }
                    };
                    if !self.is_own(child, &row)? {
                        return Err(refused("reach rows that are not this caller's own").into());
                    }
                    reached.insert((&child.name, row, fate));
                }
            }
            next += 1;
        }
        let is_deleted = |table, row: &RowId| reached.contains(&(table, row.clone(), Fate::Deleted));
        if let Some((table, _, key)) = restricting.iter().find(|(table, row, _)| !is_deleted(table, row)) {
            return Err(constraint::still_referred_to(self.change, table, key).into());
        }
        if next == reached.len() && orphaned.iter().any(|(table, row)| !is_deleted(table, row)) {
            return Err(Error::new(
                CASCADE_REFUSED,
                "This would leave rows that belong to no tenant, so nothing was changed. Delete or move the rows that refer to this one first.",
            )
            .into());
        }
        if next < reached.len() {
            return Err(Error::new(
                CASCADE_TOO_LARGE,
                format!("This would reach more than {MAX_ROWS} other rows. Delete those first."),
            )
            .into());
        }
        Ok(self.summary(&reached))
    }

    /// After a migration, the rows that get their tenant through this table may be impossible to find. Then a write
    /// that removes or introduces a key could hand them to another tenant.
    pub(super) fn check_dependants_are_known(&self, table: &str, fate: &Fate) -> Result<()> {
        let is_affected = |key: &String| match fate {
            Fate::Deleted => true,
            Fate::Changed(columns) => columns.contains(key),
        };
        if self.change.owners.unchecked_owner_keys(table).iter().any(is_affected) {
            let cause = format!("the rows that get their tenant through {} cannot be found", quoted(table));
            return Err(DatabaseError::Changed(cause).into());
        }
        Ok(())
    }

    /// A row that lost its owner would go to the next tenant who got that key, so `via` restricts where no
    /// foreign key says otherwise.
    fn referrers(&self, table: &str) -> Vec<Referrer<'a>> {
        let mut referrers: Vec<_> = self.schema.referring_to(table).collect();
        for (child, key) in self.dependants(table) {
            if !child.foreign_keys.iter().any(|enforced| enforced.joins_as(key)) {
                referrers.push((child, key));
            }
        }
        referrers
    }

    /// The tables whose rows belong to whoever owns a row of this one.
    pub(super) fn dependants(&self, table: &str) -> Vec<Referrer<'a>> {
        let relations = self.change.owners.dependants_of(table);
        relations
            .filter_map(|relation| {
                Some((self.schema.table(&relation.from).filter(|child| !child.is_view)?, &relation.key))
            })
            .collect()
    }

    /// Whether every row that refers by this key has its parent's tenant, so that none is hidden from that tenant.
    fn carries_owner(&self, child: &TableInfo, key: &ForeignKey) -> bool {
        let owners = &self.change.owners;
        let holds_tenant = |table: &str, column: &str| {
            owners
                .of_table(table)
                .iter()
                .any(|holding| holding.rows.tenant_column().is_some_and(|own| own.name == column))
        };
        owners.relations_from(&child.name).any(|relation| relation.gives_tenant && relation.key.joins_as(key))
            || key
                .pairs()
                .any(|(here, there)| holds_tenant(&child.name, here) && holds_tenant(&key.target, there))
    }

    /// Whether a row finds its tenant by one of these columns.
    fn give_tenant(&self, table: &TableInfo, columns: &[String]) -> bool {
        self.change.owners.of_table(&table.name).iter().any(|holding| match &holding.rows.tenancy {
            Tenancy::Column(column) => columns.contains(&column.name),
            Tenancy::Via { link, .. } => link.0.iter().any(|(here, _)| columns.contains(&here.name)),
            Tenancy::Shared => false,
        })
    }

    /// Whether these columns also hold the tenant, or refer to something else.
    fn mean_more(&self, table: &TableInfo, key: &ForeignKey, columns: &[String]) -> bool {
        let owners = &self.change.owners;
        let tenants = owners
            .of_table(&table.name)
            .iter()
            .filter_map(|holding| holding.rows.tenant_column())
            .map(|column| &column.name);
        let keys =
            table.foreign_keys.iter().chain(owners.relations_from(&table.name).map(|relation| &relation.key));
        keys.filter(|other| !other.joins_as(key))
            .flat_map(|other| &other.columns)
            .chain(tenants)
            .chain(owners.unchecked_references(&table.name))
            .any(|name| columns.contains(name))
    }

    /// Some entity gives it to this tenant, none to another, and none shares it.
    fn is_own(&self, table: &TableInfo, id: &RowId) -> Result<bool> {
        let (owners, filter) = (&self.change.owners, identified(table, id));
        if owners.may_be_withheld(&table.name) {
            return Ok(false);
        }
        if !owners.has_tenants {
            return Ok(true);
        }
        let mut is_claimed = false;
        for rows in owners.of_table(&table.name).iter().map(|holding| &holding.rows) {
            let is_scoped = rows.is_scoped();
            if self.sees(if is_scoped { rows.unfiltered() } else { rows.clone() }, filter.clone())?
                != is_scoped
            {
                return Ok(false);
            }
            is_claimed |= is_scoped;
        }
        Ok(is_claimed && !filter.is_empty())
    }

    fn summary(&self, reached: &Reached<'_>) -> Cascade {
        let mut groups = IndexMap::<_, IndexSet<_>>::new();
        for (table, row, fate) in reached.iter().skip(1) {
            let is_deleted = *fate == Fate::Deleted;
            if is_deleted || !reached.contains(&(*table, row.clone(), Fate::Deleted)) {
                groups.entry((*table, is_deleted)).or_default().insert(row);
            }
        }
        let reach = groups.iter().map(|((table, is_deleted), rows)| Reach {
            entity: self.change.owners.of_table(table).iter().find_map(|holding| holding.name.clone()),
            operation: if *is_deleted { Operation::Delete } else { Operation::Update },
            rows: rows.len(),
        });
        let mut rows: Vec<_> = groups
            .iter()
            .flat_map(|(group, rows)| rows.iter().map(move |row| json!([group, row]).to_string()))
            .collect();
        rows.sort();
        Cascade { reach: reach.collect(), digest: Digest::of_json(json!(rows)) }
    }
}

/// What a key does about its parent's fate, and to which of its own columns.
fn reaction(key: &ForeignKey, fate: &Fate) -> Option<(Reaction, Vec<String>)> {
    let Fate::Changed(changed) = fate else { return Some((key.on_delete, key.columns.clone())) };
    let columns: Vec<_> = key
        .pairs()
        .filter(|(_, there)| changed.iter().any(|name| name == there))
        .map(|(here, _)| here.into())
        .collect();
    (!columns.is_empty()).then_some((key.on_update, columns))
}

pub(super) fn refused(why: &str) -> Error {
    Error::new(CASCADE_REFUSED, format!("This write would {why}, so nothing was changed. Ask the operator."))
}
