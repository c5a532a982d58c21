//! The rows behind an entity: its table, who owns each row, and its filter. `sql::relation` applies all of this
//! wherever the table appears in a statement.

use std::sync::Arc;

use ambit_core::{Audience, text::quoted};

use crate::{
    error::DatabaseError,
    schema::{Column, NativeType, Schema, TableInfo, TableName},
    value::Literal,
};

#[derive(Debug, Clone)]
pub(crate) struct Table {
    pub(crate) name: String,
    pub(crate) sql_name: TableName,
    pub(crate) is_view: bool,
    pub(crate) tenancy: Tenancy,
    pub(crate) filter: Vec<(Arc<Column>, RowFilter)>,
    /// The columns that an index starts with, so that the table can be read in their order without sorting.
    pub(crate) indexed: Vec<String>,
    pub(crate) key: Vec<String>,
    pub(crate) generated: Vec<String>,
    /// The columns and computed fields that not everyone may see.
    pub(crate) restricted: Vec<(String, Audience)>,
    /// The columns that the entity uses, as the database declared them when the catalog was built.
    pub(crate) declared: Arc<[Column]>,
    /// See [`TableInfo::signature`].
    pub(crate) signature: Option<i64>,
}

#[derive(Debug, Clone)]
pub(crate) enum Tenancy {
    Column(Arc<Column>),
    /// A row belongs to the tenant of the row that it refers to, which is called its owner.
    Via {
        owner: Arc<Table>,
        link: Link,
    },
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

/// Pairs of columns that must be equal: one of this table, and one of the target.
#[derive(Debug, Clone)]
pub(crate) struct Link(pub(crate) Arc<[(Arc<Column>, Arc<Column>)]>);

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
            declared: Arc::default(),
            signature: info.signature,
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
            Tenancy::Column(_) | Tenancy::Shared => None,
        })
    }

    /// The same table without its filter or those of its owners. A row that a filter hides still has its tenant.
    pub(crate) fn unfiltered(&self) -> Arc<Self> {
        let mut table = Self { filter: Vec::new(), ..self.clone() };
        if let Tenancy::Via { owner, .. } = &mut table.tenancy {
            *owner = owner.unfiltered();
        }
        table.into()
    }

    pub(crate) fn has_hidden_rows(&self) -> bool {
        self.is_scoped() || !self.filter.is_empty()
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

    /// Fails if a column that this table or an owner uses now has another type, because its values would be misread.
    pub(crate) fn check_types(&self, live: &Schema) -> Result<(), DatabaseError> {
        for table in self.with_owners() {
            let Some(now) = live.table(&table.name) else { continue };
            let has_changed = |was: &&Column| {
                now.columns
                    .iter()
                    .chain(&now.unsupported)
                    .any(|is| is.name == was.name && !is.has_type_of(was))
            };
            if let Some(column) = table.declared.iter().find(has_changed) {
                return Err(table.changed(column, "has another type"));
            }
        }
        Ok(())
    }

    /// Like [`Self::check_types`], and it also fails if the table or one of those columns is gone.
    pub(crate) fn check_columns(&self, live: &Schema) -> Result<(), DatabaseError> {
        let now =
            live.table(&self.name).ok_or_else(|| DatabaseError::Changed(live.why_no_table(&self.name)))?;
        match self.declared.iter().find(|was| now.column(&was.name).is_none()) {
            Some(column) => Err(self.changed(column, "is gone")),
            None => self.check_types(live),
        }
    }

    fn changed(&self, column: &Column, how: &str) -> DatabaseError {
        DatabaseError::Changed(format!("the column {} of {} {how}", quoted(&column.name), quoted(&self.name)))
    }
}
