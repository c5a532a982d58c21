//! The configuration, resolved against a schema. Every name that reaches SQL comes from here.
//!
//! Nothing in this module does I/O. `check` asks the database, and passes the answers in.

mod access;
mod build;
mod condition;
mod declared;
mod entity;
mod operation;
mod owners;
mod permissions;
mod quota;
mod row_count;
mod table;
mod template;
mod title;
mod writes;

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use ambit_core::{Audience, Resource, Role};
use indexmap::IndexMap;
use jiff::tz::TimeZone;

pub use self::permissions::{EntityPermissions, FieldPermissions, Reach, Rows};
pub(crate) use self::{
    access::{AccessEntry, RowAccess},
    build::{CatalogBuilder, CheckedSql, Findings, MAX_OWNERS, check_grants, names_of},
    condition::{CallerValue, Condition, Part, Test},
    declared::DeclaredTable,
    entity::{Entity, Field, Relation},
    operation::CheckedOperation,
    owners::{DeclaredRelation, Owners},
    quota::{Cap, Plans, Quota, Quotas, UnenforceableQuota},
    table::{Link, RowFilter, Table, Tenancy},
    template::{Slot, Template, TemplateBody},
    title::Title,
    writes::WriteRules,
};
use crate::{
    config::Example,
    error::DatabaseError,
    schema::{Column, Language, Schema},
};

#[derive(Debug)]
pub struct Catalog {
    /// The entities that are granted, and that no mismatch withholds.
    pub(crate) entities: IndexMap<String, Entity>,
    /// The zone of timestamps that are stored without one.
    pub(crate) time_zone: TimeZone,
    /// `None` if the rows come from a program's own transport, and not from a database.
    pub(crate) language: Option<&'static Language>,
    pub(crate) examples: Vec<Example>,
    pub(crate) owners: Arc<Owners>,
    pub(crate) quotas: Quotas,
    /// For each table of a contract, the `created_at` column that Ambit must fill in, because it has no default.
    pub(crate) creation_time_columns: HashMap<String, Arc<Column>>,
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
        self.entities.values().try_for_each(|entity| entity.table.check_columns(live))
    }

    pub fn permissions(&self, roles: &BTreeSet<Role>) -> Vec<EntityPermissions<'_>> {
        self.entities.values().map(|entity| entity.permissions(roles)).collect()
    }

    /// The roles that fields and row access name.
    pub fn roles(&self) -> impl Iterator<Item = &Role> {
        self.entities.values().flat_map(Entity::roles)
    }

    /// The names of all entities, fields and relations, whoever may see them.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.entities.values().flat_map(|entity| {
            let fields = entity.fields.iter().map(|field| field.column.field_name());
            let others = entity.relations.iter().map(|relation| &relation.name).chain(entity.measures.keys());
            fields.chain(others.map(String::as_str)).chain([entity.name.as_str()])
        })
    }

    /// The entities of which some callers may see only some rows, each with those who may see all.
    pub(crate) fn restricted_rows(&self) -> HashMap<Resource, Audience> {
        let audiences =
            self.entities.values().map(|entity| (entity.name.clone(), entity.table.row_audience()));
        audiences.filter(|(_, audience)| !audience.is_everyone()).collect()
    }
    pub fn entity_names(&self) -> impl Iterator<Item = &str> {
        self.entities.keys().map(String::as_str)
    }
}
