//! What the entities let callers with some roles do, apart from the rules.

use std::collections::BTreeSet;

use ambit_core::{Resource, Role, Scope};
use ambit_engine::RowOperation;
use serde::Serialize;

use super::entity::Entity;
use crate::config::RowAction;

pub struct EntityPermissions<'a> {
    pub name: &'a Resource,
    pub read: Reach<'a>,
    /// Empty if nobody can write the entity with the data tools.
    pub writes: Vec<(RowAction, Reach<'a>)>,
    pub fields: Vec<FieldPermissions<'a>>,
}

pub struct Reach<'a> {
    pub rows: Rows,
    pub scopes: BTreeSet<&'a Scope>,
}

/// Of the tenant's rows. Later variants are fewer.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Rows {
    All,
    Some,
    None,
}

pub struct FieldPermissions<'a> {
    pub name: &'a str,
    pub is_restricted: bool,
    pub is_visible: bool,
    pub is_writable: bool,
}

impl Entity {
    pub(super) fn permissions(&self, roles: &BTreeSet<Role>) -> EntityPermissions<'_> {
        let fields = Vec::from_iter(self.fields.iter().map(|field| {
            let is_visible = field.audience.includes(roles);
            FieldPermissions {
                name: field.column.field_name(),
                is_restricted: !field.audience.is_everyone(),
                is_visible,
                is_writable: is_visible && field.writable,
            }
        }));
        let write = |operation, scopes| {
            let rows = self.rows(roles, RowAction::needed_for(operation));
            let rows = if self.operations_for(roles).contains(&operation) { rows } else { Rows::None };
            (RowAction::from(operation), Reach { rows, scopes: self.scopes.read.union(scopes).collect() })
        };
        let writes = [
            write(RowOperation::Create, &self.scopes.create),
            write(RowOperation::Update, &self.scopes.update),
            write(RowOperation::Delete, &self.scopes.delete),
        ];
        EntityPermissions {
            name: &self.name,
            read: Reach {
                rows: self.rows(roles, &[RowAction::Read]),
                scopes: self.scopes.read.iter().collect(),
            },
            writes: writes.into_iter().filter(|_| self.is_writable() && !self.is_from_contract).collect(),
            fields,
        }
    }

    /// A row's owners need only be visible.
    fn rows(&self, roles: &BTreeSet<Role>, actions: &[RowAction]) -> Rows {
        let needs = self
            .table
            .with_owners()
            .zip([actions].into_iter().chain(std::iter::repeat(&[RowAction::Read][..])));
        let reached = needs.filter_map(|(table, actions)| Some((table.access.as_ref()?, actions))).flat_map(
            |(access, actions)| {
                actions.iter().map(move |action| match access.conditions_for(roles, *action) {
                    None => Rows::All,
                    Some(conditions) if conditions.is_empty() => Rows::None,
                    Some(_) => Rows::Some,
                })
            },
        );
        reached.max().unwrap_or(Rows::All)
    }

    pub(super) fn roles(&self) -> impl Iterator<Item = &Role> {
        let entries = self.table.access.iter().flat_map(|access| &access.entries);
        entries
            .flat_map(|entry| entry.roles.iter().flatten())
            .chain(self.fields.iter().flat_map(|it| it.audience.roles()))
    }
}
