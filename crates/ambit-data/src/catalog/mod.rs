//! The contract, resolved against the live schema. Every name that reaches SQL comes from here.

mod entity;
mod link;
mod owners;
mod sample;
mod survey;
mod table;
mod writable;

use std::{collections::HashMap, sync::Arc};

use ambit_core::{Audience, Resource};
use indexmap::IndexMap;
use jiff::tz::TimeZone;
pub(crate) use link::MAX_OWNERS;
pub(crate) use owners::Owners;
pub(crate) use sample::misfit;
pub use survey::Survey;
pub(crate) use survey::{Specs, check_grants, names_of};
pub(crate) use table::{Fixed, Link, Table, Tenancy};

use crate::{DatabaseError, Schema, quota::Quotas, schema::Column, spec::Scopes};

#[derive(Debug)]
pub struct Catalog {
    /// Only those that are granted.
    pub(crate) entities: IndexMap<String, Entity>,
    /// The zone of timestamps that are stored without one.
    pub(crate) time_zone: TimeZone,
    pub(crate) owners: Arc<Owners>,
    pub(crate) quotas: Quotas,
    /// By table, the column for a row's time of creation that its app fills in, and the database does not.
    pub(crate) stamps: HashMap<String, Arc<Column>>,
}

impl Catalog {
    /// Who may see every field of every entity.
    pub(crate) fn audience(&self) -> Audience {
        Audience::of_all(
            self.entities.values().flat_map(|entity| &entity.table.restricted).map(|(_, audience)| audience),
        )
    }

    /// Fails if a migration has changed or removed anything that an entity uses.
    pub(crate) fn check_columns(&self, live: &Schema) -> Result<(), DatabaseError> {
        let mut tables = self.entities.values().flat_map(|entity| entity.table.with_owners());
        tables.try_for_each(|table| table.check_columns(live))
    }
    pub fn entity_names(&self) -> impl Iterator<Item = &str> {
        self.entities.keys().map(String::as_str)
    }
}

/// What callers may ask for.
#[derive(Debug)]
pub(crate) struct Entity {
    pub(crate) name: Resource,
    pub(crate) description: Option<String>,
    pub(crate) table: Arc<Table>,
    pub(crate) fields: Vec<Field>,
    /// Empty if nothing tells rows apart. It may hold columns that are no fields.
    pub(crate) key: Vec<Arc<Column>>,
    pub(crate) row_id: Option<Arc<Column>>,
    pub(crate) relations: Vec<Relation>,
    /// The entities whose rows a deletion can take with it, or change.
    pub(crate) cascades_to: Vec<Resource>,
    pub(crate) scopes: Scopes,
    pub(crate) search_unseen: Vec<Arc<Column>>,
    /// Only the tools of an app's contract write it.
    pub(crate) is_contracts: bool,
}

impl Entity {
    pub(crate) fn is_writable(&self) -> bool {
        self.fields.iter().any(|field| field.writable)
    }
}

#[derive(Debug)]
pub(crate) struct Field {
    pub(crate) column: Arc<Column>,
    pub(crate) audience: Audience,
    pub(crate) description: Option<String>,
    pub(crate) searched: bool,
    pub(crate) writable: bool,
}

/// A many-to-one relation.
#[derive(Debug)]
pub(crate) struct Relation {
    pub(crate) name: String,
    pub(crate) target: String,
    pub(crate) link: Link,
    pub(crate) audience: Audience,
}
