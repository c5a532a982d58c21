//! The contract, resolved against the live schema. Every name that reaches SQL comes from here.

mod build;
mod entity;
mod findings;
mod link;
mod owners;
mod report;
mod sample;
mod table;
mod writable;

use std::{collections::HashMap, sync::Arc};

use ambit_core::{Audience, Resource};
pub(crate) use build::{CatalogBuilder, check_grants, names_of};
pub(crate) use entity::ComputedInputs;
pub(crate) use findings::Findings;
use indexmap::IndexMap;
use jiff::tz::TimeZone;
pub(crate) use link::MAX_OWNERS;
pub(crate) use owners::Owners;
pub use report::SchemaReport;
pub(crate) use report::computed_inputs;
pub(crate) use sample::misfit;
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
    /// Who may see every field of every granted entity, including fields that a mismatch leaves out.
    pub(crate) audience: Audience,
    /// Whether the file lets `data_create`, `data_update` and `data_delete` write any granted entity.
    pub(crate) declares_writes: bool,
    pub(crate) has_mismatches: bool,
    /// The [`Schema::version`] that it was built from.
    pub(crate) schema_version: String,
}

impl Catalog {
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
#[derive(Debug, Clone)]
pub(crate) struct Relation {
    pub(crate) name: String,
    pub(crate) target: String,
    pub(crate) link: Link,
    pub(crate) audience: Audience,
}
