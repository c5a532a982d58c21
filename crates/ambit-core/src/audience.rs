//! Who may see a restricted field, or something that was made from several.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::names::Role;

/// The callers who hold at least one role from each list. With no lists, that is everyone.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Audience(Vec<Vec<Role>>);

impl Audience {
    pub fn any_of(roles: &[Role]) -> Self {
        Self(vec![roles.to_vec()])
    }

    /// The intersection of these audiences.
    pub fn of_all<'a>(audiences: impl IntoIterator<Item = &'a Self>) -> Self {
        let lists = BTreeSet::from_iter(audiences.into_iter().flat_map(|audience| &audience.0));
        Self(lists.into_iter().cloned().collect())
    }

    pub fn roles(&self) -> impl Iterator<Item = &Role> {
        self.0.iter().flatten()
    }

    pub fn is_everyone(&self) -> bool {
        self.0.is_empty()
    }

    pub fn includes(&self, held: &BTreeSet<Role>) -> bool {
        self.0.iter().all(|roles| roles.iter().any(|role| held.contains(role)))
    }

    /// Keeps only the lists that `held` satisfies. The result is the audience of anything that a caller with those
    /// roles could have read.
    pub fn open_to(&self, held: &BTreeSet<Role>) -> Self {
        Self(self.0.iter().filter(|roles| roles.iter().any(|role| held.contains(role))).cloned().collect())
    }
}
