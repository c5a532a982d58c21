//! The rows behind an entity: its table, who owns each row, its filter, and who may reach each row. `sql::relation`
//! applies all of this wherever the table appears in a statement.

use std::{collections::BTreeSet, sync::Arc};

use ambit_core::{Audience, Role, Seen};

use super::{access::RowAccess, condition::Condition, declared::DeclaredTable};
use crate::{
    config::RowAction,
    error::DatabaseError,
    schema::{Column, NativeType, Schema, TableInfo, TableName},
    value::{Code, Literal},
};

#[derive(Debug, Clone)]
pub(crate) struct Table {
    pub(crate) name: String,
    pub(crate) sql_name: TableName,
    pub(crate) is_view: bool,
    pub(crate) tenancy: Tenancy,
    pub(crate) filter: Vec<(Arc<Column>, RowFilter)>,
    /// `None` if the whole tenant may reach every row.
    pub(crate) access: Option<Arc<RowAccess>>,
    /// What `access` must let the caller do with a row, for it to count as one of this table's.
    pub(crate) actions: &'static [RowAction],
    /// The columns that an index starts with, so that the table can be read in their order without sorting.
    pub(crate) indexed: Vec<String>,
    pub(crate) key: Vec<String>,
    pub(crate) generated: Vec<String>,
    /// The columns and computed fields that not everyone may see.
    pub(crate) restricted: Vec<(String, Audience)>,
    /// The columns and computed fields that are untrusted or sensitive.
    pub(crate) marked: Vec<(String, Seen)>,
    /// The columns that the entity uses.
    pub(crate) declared: DeclaredTable,
}

#[derive(Debug, Clone)]
pub(crate) enum Tenancy {
    Column(Arc<Column>),
    /// A row belongs to the tenant of the row that it refers to, which is called its owner.
    Via {
        owner: Arc<Table>,
        link: Link,
    },
    /// A row belongs to every tenant for which this holds.
    Condition(Arc<Condition>),
    /// The table is in the tenant's own schema, database or file.
    WholeTable,
    Shared,
}

#[derive(Debug, Clone)]
pub(crate) enum RowFilter {
    Equals(Literal),
    OneOf(Vec<Literal>),
    /// A null passes.
    NoneOf(Vec<Literal>),
    IsNull,
    NotNull,
}

/// How a row refers to a row of a target.
#[derive(Debug, Clone)]
pub(crate) struct Link {
    /// Columns that must be equal: one of this table, and one of the target.
    pub(crate) pairs: Arc<[(Arc<Column>, Arc<Column>)]>,
    /// For a polymorphic association: the value that each type column of this table must have.
    pub(crate) only_if: Arc<[(Arc<Column>, Code)]>,
}

impl Link {
    pub(crate) fn own_columns(&self) -> impl Iterator<Item = &Arc<Column>> {
        self.pairs.iter().map(|(here, _)| here).chain(self.only_if.iter().map(|(column, _)| column))
    }
}

impl Table {
    /// A table without a key, restricted columns or columns whose types are checked.
    pub(crate) fn new(info: &TableInfo, tenancy: Tenancy, filter: Vec<(Arc<Column>, RowFilter)>) -> Self {
        let row_id = info.row_id.iter().map(|column| &column.name);
        Self {
            name: info.name.clone(),
            sql_name: info.sql_name.clone(),
            is_view: info.is_view,
            tenancy,
            filter,
            indexed: info.indexed.iter().chain(row_id).cloned().collect(),
            key: Vec::new(),
            generated: info.generated.clone(),
            restricted: Vec::new(),
            marked: Vec::new(),
            access: None,
            actions: &[RowAction::Read],
            declared: DeclaredTable::of(info, |_| false),
        }
    }

    pub(crate) fn is_scoped(&self) -> bool {
        !matches!(self.tenancy, Tenancy::Shared)
    }

    pub(crate) fn tenant_column(&self) -> Option<&Arc<Column>> {
        if let Tenancy::Column(column) = &self.tenancy { Some(column) } else { None }
    }

    /// This table, then its owner, then the owner's owner, and so on.
    pub(crate) fn with_owners(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |table| match &table.tenancy {
            Tenancy::Via { owner, .. } => Some(&**owner),
            Tenancy::Column(_) | Tenancy::Condition(_) | Tenancy::WholeTable | Tenancy::Shared => None,
        })
    }

    /// Whether a row can belong to more than one tenant.
    pub(crate) fn has_several_tenants(&self) -> bool {
        self.with_owners().any(|table| matches!(table.tenancy, Tenancy::Condition(_)))
    }

    /// The operator's conditions that confine this table and its owners.
    pub(crate) fn conditions(&self) -> impl Iterator<Item = &Condition> {
        self.with_owners().flat_map(|table| {
            let of_tenant =
                if let Tenancy::Condition(condition) = &table.tenancy { Some(&**condition) } else { None };
            let entries = table.access.iter().flat_map(|access| &access.entries);
            of_tenant.into_iter().chain(entries.filter_map(|entry| entry.condition.as_deref()))
        })
    }

    /// The conditions that limit what a caller with these roles may do with its rows.
    pub(crate) fn access_conditions<'t>(
        &'t self,
        roles: &'t BTreeSet<Role>,
    ) -> impl Iterator<Item = &'t Condition> {
        self.with_owners().flat_map(move |table| {
            let actions = [RowAction::Read, RowAction::Create, RowAction::Update, RowAction::Delete];
            actions
                .into_iter()
                .filter_map(move |action| table.access.as_ref()?.conditions_for(roles, action))
                .flatten()
        })
    }

    /// Every table that reading this one reads.
    pub(crate) fn dependencies(&self) -> impl Iterator<Item = &DeclaredTable> {
        let in_conditions = self.conditions().flat_map(|condition| &condition.tables);
        self.with_owners().map(|table| &table.declared).chain(in_conditions)
    }

    /// Who may read every row of their tenant.
    pub(crate) fn row_audience(&self) -> Audience {
        let restricted = self.with_owners().filter_map(|table| table.access.as_deref());
        Audience::of_all(&Vec::from_iter(restricted.map(RowAccess::audience)))
    }

    /// The rows with which the caller may do all of these.
    pub(crate) fn allowing(self: &Arc<Self>, actions: &'static [RowAction]) -> Arc<Self> {
        if self.access.is_none() { self.clone() } else { Self { actions, ..Self::clone(self) }.into() }
    }

    /// The same table without its filter or those of its owners. A row that a filter hides still has its tenant.
    pub(crate) fn unfiltered(&self) -> Arc<Self> {
        self.widened(&|table| table.filter.clear())
    }

    /// All of the tenant's rows, whatever filters and row access hide.
    pub(crate) fn of_whole_tenant(&self) -> Arc<Self> {
        self.widened(&|table| (table.filter, table.access) = (Vec::new(), None))
    }

    fn widened(&self, widen: &dyn Fn(&mut Self)) -> Arc<Self> {
        let mut table = self.clone();
        widen(&mut table);
        if let Tenancy::Via { owner, .. } = &mut table.tenancy {
            *owner = owner.widened(widen);
        }
        table.into()
    }

    pub(crate) fn has_hidden_rows(&self) -> bool {
        !matches!(self.tenancy, Tenancy::WholeTable | Tenancy::Shared)
            || !self.filter.is_empty()
            || self.access.is_some()
    }

    /// Whether reading the column evaluates an expression, which could fail. An indexed column cannot fail, because
    /// the index already holds its values.
    pub(crate) fn is_derived(&self, column: &Column) -> bool {
        let by_the_database = (self.is_view || self.generated.contains(&column.name))
            && !(self.indexed.contains(&column.name) || self.key.contains(&column.name));
        by_the_database || column.is_computed() || column.native == Some(NativeType::Cast)
    }

    pub(crate) fn may_fail_on_hidden_rows(&self, column: &Column) -> bool {
        self.has_hidden_rows() && self.is_derived(column)
    }

    pub(crate) fn audience_of(&self, column: &Column) -> Option<&Audience> {
        self.restricted.iter().find(|(name, _)| *name == column.name).map(|(_, audience)| audience)
    }

    pub(crate) fn marks_of(&self, column: &Column) -> Option<&Seen> {
        self.marked.iter().find(|(name, _)| *name == column.name).map(|(_, seen)| seen)
    }

    /// See [`DeclaredTable::check_types`].
    pub(crate) fn check_types(&self, live: &Schema) -> Result<(), DatabaseError> {
        self.dependencies().try_for_each(|table| table.check_types(live))
    }

    /// See [`DeclaredTable::check_columns`].
    pub(crate) fn check_columns(&self, live: &Schema) -> Result<(), DatabaseError> {
        self.dependencies().try_for_each(|table| table.check_columns(live))
    }
}
