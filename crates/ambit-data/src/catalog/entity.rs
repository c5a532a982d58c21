//! An entity, with its fields and relations.

use std::{collections::BTreeSet, sync::Arc};

use ambit_core::{Audience, Resource, Role};
use ambit_engine::RowOperation;
use indexmap::IndexMap;

use super::{
    table::{Link, Table},
    title::Title,
    writes::WriteRules,
};
use crate::{
    config::{MeasureSpec, Scopes},
    schema::Column,
};

/// A table as callers may read and write it.
#[derive(Debug)]
pub(crate) struct Entity {
    pub(crate) name: Resource,
    pub(crate) description: Option<String>,
    pub(crate) title: Option<Arc<Title>>,
    /// They are compiled for each caller, who may use only those whose fields they may see.
    pub(crate) measures: IndexMap<String, MeasureSpec>,
    pub(crate) table: Arc<Table>,
    pub(crate) fields: Vec<Field>,
    /// The columns that identify a row. It is empty if there are none, and may include columns that are not fields.
    pub(crate) key: Vec<Arc<Column>>,
    pub(crate) row_id: Option<Arc<Column>>,
    pub(crate) relations: Vec<Relation>,
    /// The entities whose rows a delete of this one's can also delete or change.
    pub(crate) cascades_to: Vec<Resource>,
    pub(crate) scopes: Scopes,
    pub(crate) writes: WriteRules,
    pub(crate) hidden_search_columns: Vec<Arc<Column>>,
    /// Whether it comes from an app's contract. Only that contract's tools may then write it.
    pub(crate) is_from_contract: bool,
}

impl Entity {
    pub(crate) fn measure(&self, name: &str) -> Option<&MeasureSpec> {
        self.measures.get(name)
    }
    pub(crate) fn is_open_to_all(&self, field_name: &str) -> bool {
        self.fields
            .iter()
            .any(|field| field.column.field_name() == field_name && field.audience.is_everyone())
    }

    /// Every approver sees a title, so one that shows a restricted field is left out.
    pub(crate) fn title_open_to_all(&self) -> Option<Arc<Title>> {
        self.title.clone().filter(|title| title.fields().all(|name| self.is_open_to_all(name)))
    }

    pub(crate) fn is_writable(&self) -> bool {
        !self.writes.operations.is_empty()
    }

    /// A caller whose roles hide every writable field cannot delete a row either.
    pub(crate) fn operations_for(&self, roles: &BTreeSet<Role>) -> &[RowOperation] {
        let mut writable = self.fields.iter().filter(|field| field.writable).peekable();
        let may_write = writable.peek().is_none() || writable.any(|field| field.audience.includes(roles));
        if may_write { &self.writes.operations } else { &[] }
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
