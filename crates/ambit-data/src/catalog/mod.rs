//! The contract, resolved against the live schema. Every name that reaches SQL comes from here.

mod entity;
mod link;
mod owners;
mod sample;
mod survey;
mod writable;

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use ambit_core::{Resource, Role};
use indexmap::IndexMap;
use jiff::tz::TimeZone;
pub(crate) use link::MAX_OWNERS;
pub(crate) use owners::Owners;
pub(crate) use sample::misfit;
pub use survey::Survey;
pub(crate) use survey::{Specs, check_grants, names_of};

use crate::{quota::Quotas, schema::Column, spec::Scopes, value::Literal};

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

/// Who may see something: those who hold a role from each of these lists.
#[derive(Debug, Clone, Default)]
pub(crate) struct Audience(pub(crate) Vec<Vec<Role>>);

impl Audience {
    pub(crate) fn includes(&self, held: &BTreeSet<Role>) -> bool {
        self.0.iter().all(|roles| roles.iter().any(|role| held.contains(role)))
    }
}

/// The rows behind an entity. A transport applies all of this wherever the table appears.
#[derive(Debug)]
pub(crate) struct Table {
    pub(crate) name: String,
    /// As a statement names it.
    pub(crate) quoted: String,
    pub(crate) is_view: bool,
    pub(crate) tenancy: Tenancy,
    pub(crate) filter: Vec<(Arc<Column>, Fixed)>,
    /// The columns in whose order it can be read without sorting.
    pub(crate) indexed: Vec<String>,
}

#[derive(Debug)]
pub(crate) enum Tenancy {
    Column(Arc<Column>),
    /// A row belongs to whoever owns the one row that it links to.
    Via {
        owner: Arc<Table>,
        link: Link,
    },
    Shared,
}

impl Table {
    pub(crate) fn is_scoped(&self) -> bool {
        !matches!(self.tenancy, Tenancy::Shared)
    }

    pub(crate) fn tenant_column(&self) -> Option<&Arc<Column>> {
        if let Tenancy::Column(column) = &self.tenancy { Some(column) } else { None }
    }

    /// With the rows that filters hide, which have their owners all the same.
    pub(crate) fn unfiltered(&self) -> Arc<Self> {
        let tenancy = match &self.tenancy {
            Tenancy::Column(column) => Tenancy::Column(column.clone()),
            Tenancy::Via { owner, link } => Tenancy::Via { owner: owner.unfiltered(), link: link.clone() },
            Tenancy::Shared => Tenancy::Shared,
        };
        let (name, indexed) = (self.name.clone(), self.indexed.clone());
        Arc::new(Self {
            name,
            quoted: self.quoted.clone(),
            is_view: self.is_view,
            tenancy,
            filter: Vec::new(),
            indexed,
        })
    }
}

#[derive(Debug)]
pub(crate) enum Fixed {
    Equals(Literal),
    IsNull,
    NotNull,
}

/// Pairs of columns that must be equal: one of this table, and one of the target.
#[derive(Debug, Clone)]
pub(crate) struct Link(pub(crate) Arc<[(Arc<Column>, Arc<Column>)]>);
