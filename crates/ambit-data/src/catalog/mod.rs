//! The configuration, resolved against a schema. Every name that reaches SQL comes from here.
//!
//! Nothing in this module does I/O. `check` asks the database, and passes the answers in.

mod build;
mod entity;
mod operation;
mod owners;
mod quota;
mod table;
mod template;
mod title;

use std::{collections::HashMap, sync::Arc};

use ambit_core::Audience;
use indexmap::IndexMap;
use jiff::tz::TimeZone;

pub(crate) use self::{
    build::{CatalogBuilder, ComputedInputs, Findings, MAX_OWNERS, check_grants, names_of},
    entity::{Entity, Field, Relation},
    operation::CheckedOperation,
    owners::{DeclaredRelation, Owners},
    quota::{Cap, Plans, Quota, Quotas, UnenforceableQuota},
    table::{Link, RowFilter, Table, Tenancy},
    template::{Slot, Template, TemplateBody},
    title::Title,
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
        let mut tables = self.entities.values().flat_map(|entity| entity.table.with_owners());
        tables.try_for_each(|table| table.check_columns(live))
    }
    pub fn entity_names(&self) -> impl Iterator<Item = &str> {
        self.entities.keys().map(String::as_str)
    }
}
