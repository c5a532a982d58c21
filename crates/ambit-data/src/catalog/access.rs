//! Who may reach which rows of an entity, inside their tenant.

use std::{collections::BTreeSet, sync::Arc};

use ambit_core::{Audience, Resource, Role};

use super::condition::Condition;
use crate::config::RowAction;

/// A row may be reached if any entry for the caller and the action holds.
#[derive(Debug)]
pub(crate) struct RowAccess {
    pub(crate) entity: Resource,
    pub(crate) entries: Vec<AccessEntry>,
}

#[derive(Debug)]
pub(crate) struct AccessEntry {
    /// Its place in the file, counted from one.
    pub(crate) position: usize,
    /// `None` for every caller.
    pub(crate) roles: Option<Vec<Role>>,
    /// `None` for every row.
    pub(crate) condition: Option<Arc<Condition>>,
    pub(crate) actions: Vec<RowAction>,
}

impl RowAccess {
    pub(crate) fn entries_for<'a>(
        &'a self,
        roles: &BTreeSet<Role>,
        action: RowAction,
    ) -> impl Iterator<Item = &'a AccessEntry> {
        self.entries.iter().filter(move |entry| {
            entry.actions.contains(&action)
                && entry.roles.as_ref().is_none_or(|named| named.iter().any(|role| roles.contains(role)))
        })
    }

    /// The conditions of which one must hold. `None` if an entry gives every row.
    pub(crate) fn conditions_for(
        &self,
        roles: &BTreeSet<Role>,
        action: RowAction,
    ) -> Option<Vec<&Condition>> {
        self.entries_for(roles, action).map(|entry| entry.condition.as_deref()).collect()
    }

    /// Who may read every row.
    pub(crate) fn audience(&self) -> Audience {
        let whole = self
            .entries
            .iter()
            .filter(|entry| entry.condition.is_none() && entry.actions.contains(&RowAction::Read));
        let roles: Option<Vec<_>> = whole.map(|entry| entry.roles.clone()).collect();
        roles.map(|roles| Audience::any_of(&roles.concat())).unwrap_or_default()
    }
}
