//! Who owns the rows of each table, whether or not its entity is granted. A write needs this, because its foreign
//! keys and cascades reach tables that the caller cannot read.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use ambit_core::Resource;
use indexmap::IndexSet;

use super::table::Table;
use crate::schema::{ForeignKey, ReferentialAction, Schema};

/// Every map and set is keyed by the name of a table.
#[derive(Debug, Default)]
pub(crate) struct Owners {
    pub(crate) entities: HashMap<String, Vec<EntityRows>>,
    pub(crate) relations: Vec<DeclaredRelation>,
    /// Whether the file gives any entity a tenant, even one that is withheld.
    pub(crate) has_tenants: bool,
    /// The tables of entities that a mismatch withholds.
    pub(crate) withheld_tables: HashSet<String>,
    /// Whether some entity's table is gone. It may have been renamed to any table that no entity names.
    pub(crate) has_missing_table: bool,
    /// The columns of relations that are left out. Nothing can check whose row a new value would point at.
    pub(crate) unchecked_references: HashMap<String, Vec<String>>,
    /// The columns through which other rows get their tenant, by a `via` that can no longer be followed.
    pub(crate) unchecked_owner_keys: HashMap<String, Vec<String>>,
}

/// The rows of a table that one entity covers.
#[derive(Debug)]
pub(crate) struct EntityRows {
    /// `None` unless the entity is granted.
    pub(crate) name: Option<Resource>,
    pub(crate) rows: Arc<Table>,
}

/// A relation in the configuration, which need not be a foreign key in the database.
#[derive(Debug)]
pub(crate) struct DeclaredRelation {
    pub(crate) from: String,
    pub(crate) key: ForeignKey,
    pub(crate) target: Arc<Table>,
    /// Whether an entity's `via` names it.
    pub(crate) gives_tenant: bool,
}

impl Owners {
    /// Empty for a table that no entity serves.
    pub(crate) fn of_table(&self, table: &str) -> &[EntityRows] {
        self.entities.get(table).map_or(&[], Vec::as_slice)
    }

    /// Whether the table has, or may have, an entity that a mismatch withholds.
    pub(crate) fn may_be_withheld(&self, table: &str) -> bool {
        self.withheld_tables.contains(table) || (self.has_missing_table && !self.entities.contains_key(table))
    }

    pub(crate) fn unchecked_references(&self, table: &str) -> &[String] {
        self.unchecked_references.get(table).map_or(&[], Vec::as_slice)
    }

    pub(crate) fn unchecked_owner_keys(&self, table: &str) -> &[String] {
        self.unchecked_owner_keys.get(table).map_or(&[], Vec::as_slice)
    }

    pub(crate) fn relations_from(&self, table: &str) -> impl Iterator<Item = &DeclaredRelation> {
        self.relations.iter().filter(move |relation| relation.from == table)
    }

    /// The relations through which other rows get their tenant from a row of this table.
    pub(crate) fn dependants_of(&self, table: &str) -> impl Iterator<Item = &DeclaredRelation> {
        self.relations.iter().filter(move |relation| relation.gives_tenant && relation.key.target == table)
    }

    /// The granted entities whose rows a delete in this table can remove or change.
    pub(crate) fn reached_by_deleting(&self, table: &str, schema: &Schema) -> Vec<Resource> {
        let mut deleted = IndexSet::from([table]);
        let mut reached = IndexSet::new();
        let mut next = 0;
        while let Some(parent) = deleted.get_index(next).copied() {
            let acting =
                schema.referring_to(parent).filter(|(_, key)| key.on_delete != ReferentialAction::Restrict);
            for (child, key) in acting {
                deleted.extend((key.on_delete == ReferentialAction::Cascade).then_some(child.name.as_str()));
                if child.name != table {
                    reached
                        .extend(self.of_table(&child.name).iter().filter_map(|entity| entity.name.clone()));
                }
            }
            next += 1;
        }
        reached.into_iter().collect()
    }
}
