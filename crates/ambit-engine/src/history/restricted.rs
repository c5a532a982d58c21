//! Keeping restricted fields out of other people's runs. A model can repeat such a field anywhere, so a viewer
//! whose roles hide one that a run touched sees none of that run's content.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use ambit_core::{Audience, Caller, Identity, Role, run::RunState};
use ambit_store::{Owner, Run};

use super::{History, Viewer};
use crate::{Registry, STATUS_TOOL, conversation::Remark};

/// By a tool's name, who may see every field that it can touch.
pub(super) type Restrictions = Arc<HashMap<String, Audience>>;

pub(super) fn restrictions(registry: &Registry) -> Restrictions {
    let mut audiences = HashMap::from_iter(
        registry.registered().map(|tool| (tool.spec.name().to_owned(), tool.audience.clone())),
    );
    // It repeats the result of another tool.
    audiences.insert(STATUS_TOOL.into(), Audience::of_all(audiences.values()));
    audiences.into()
}

/// Someone who reads a run that is not their own.
pub(super) struct Outsider {
    viewer: Caller,
    owners_roles: BTreeSet<Role>,
    /// The run's model has read earlier messages, and what their calls returned.
    is_follow_up: bool,
    restrictions: Restrictions,
}

impl Outsider {
    /// Where nothing records what a call touched, it may have been anything that the run's caller could see.
    pub(super) fn must_not_see(&self, run: &RunState) -> bool {
        let is_hidden = |audience: &Audience| !audience.includes(self.viewer.roles());
        let could_be_hidden = |audience: &Audience| is_hidden(&audience.open_to(&self.owners_roles));
        (self.is_follow_up && self.restrictions.values().any(could_be_hidden))
            || run.calls().iter().any(|call| match (&call.audience, &call.tool) {
                (Some(audience), _) => is_hidden(audience),
                (None, Some(tool)) => self.restrictions.get(tool.id.name()).is_some_and(could_be_hidden),
                (None, None) => false,
            })
    }
}

impl History {
    pub(crate) fn hides_content(&self, viewer: Viewer<'_>, run: &Run) -> bool {
        self.outsider(viewer, run).is_some_and(|outsider| outsider.must_not_see(&run.state))
    }

    pub(super) fn outsider(&self, viewer: Viewer<'_>, run: &Run) -> Option<Outsider> {
        let Viewer::Caller(viewer) = viewer else { return None };
        if self.ledger.belongs_to(run, Owner::User(viewer.tenant(), viewer.user())) {
            return None;
        }
        Some(Outsider {
            viewer: viewer.clone(),
            owners_roles: run.payload::<Identity>(run.state.acceptance().caller)?.roles,
            is_follow_up: Remark::of(run).is_some_and(|remark| remark.position > 0),
            restrictions: self.restrictions.clone(),
        })
    }
}
