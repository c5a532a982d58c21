//! Keeps restricted fields and rows out of other people's runs.
//!
//! A model can repeat what it has read anywhere. So if a run touched a field that a viewer's roles hide, or an entity of
//! which they may see only some rows, the viewer sees none of the run's content.

use std::{collections::BTreeSet, sync::Arc};

use ambit_core::{
    Audience, Caller, Identity, Resource, Role,
    run::{EventKind, RunState},
};
use ambit_store::Run;
use tokio::sync::watch;

use super::{
    approval_view::STATUS_TOOL,
    payloads::{ConversationMessage, PlannedResources},
};
use crate::definitions::{registry::Registration, snapshot::Snapshot};

/// Decides for one viewer of one run that is not their own.
pub(crate) struct ContentFilter {
    viewer: Caller,
    owners_roles: BTreeSet<Role>,
    /// The run's model has read earlier messages of its conversation, and what their calls returned.
    is_follow_up: bool,
    /// What its calls so far have touched. Row access may have been added since they recorded their audience.
    resources: Vec<Resource>,
    snapshots: watch::Receiver<Arc<Snapshot>>,
}

impl ContentFilter {
    /// `None` if the run was erased, and so has no content.
    pub(super) fn new(viewer: &Caller, run: &Run, snapshots: watch::Receiver<Arc<Snapshot>>) -> Option<Self> {
        let plans = run.events.iter().filter_map(|event| match event.kind {
            EventKind::ToolCallAllowed { plan, audience: Some(_), .. } => {
                run.payload::<PlannedResources>(plan?)
            }
            _ => None,
        });
        Some(Self {
            resources: plans.flat_map(|plan| plan.resources).collect(),
            viewer: viewer.clone(),
            owners_roles: run.payload::<Identity>(run.state.acceptance().caller)?.roles,
            is_follow_up: ConversationMessage::of(run).is_some_and(|message| message.position > 0),
            snapshots,
        })
    }

    /// A call that did not record what it touched is assumed to have touched all that its tool shows the run's owner.
    pub(crate) fn hides(&self, run: &RunState) -> bool {
        let snapshot = self.snapshots.borrow();
        let is_hidden = |audience: &Audience| !audience.includes(self.viewer.roles());
        let could_hide = |tool: &Arc<Registration>| {
            is_hidden(&tool.audience.open_to(&self.owners_roles)) || tool.hides_rows_from(self.viewer.roles())
        };
        let any_tool_could_hide = || snapshot.registry.registered().any(could_hide);
        (self.is_follow_up && any_tool_could_hide())
            || snapshot.registry.registered().any(|tool| is_hidden(&tool.row_audience(&self.resources)))
            || run.calls().iter().any(|call| match (&call.audience, &call.tool) {
                (Some(audience), _) => is_hidden(audience),
                // It repeats the result of another tool.
                (None, Some(tool)) if tool.id.name() == STATUS_TOOL => any_tool_could_hide(),
                (None, Some(tool)) => snapshot.registry.get(tool.id.name()).is_some_and(could_hide),
                (None, None) => false,
            })
    }
}
