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
    payloads::{ConversationMessage, PlannedResources, Repetition},
};
use crate::definitions::{registry::Registration, snapshot::Snapshot};

/// Decides for one viewer of one run that is not their own.
pub(crate) struct ContentFilter {
    viewer: Caller,
    sources: ContentSources,
    snapshots: watch::Receiver<Arc<Snapshot>>,
}

impl ContentFilter {
    /// `None` if the run was erased, and so has no content.
    pub(super) fn new(viewer: &Caller, run: &Run, snapshots: watch::Receiver<Arc<Snapshot>>) -> Option<Self> {
        Some(Self { viewer: viewer.clone(), sources: ContentSources::of(run)?, snapshots })
    }

    pub(crate) fn hides(&self, run: &RunState) -> bool {
        !self.sources.audience(run, &self.snapshots.borrow()).includes(self.viewer.roles())
    }

    /// Whether someone with these roles sees a part of the run that the viewer does not, and so could repeat it.
    pub(super) fn hides_part_open_to(&self, roles: &BTreeSet<Role>, run: &RunState) -> bool {
        !self.sources.audience(run, &self.snapshots.borrow()).open_to(roles).includes(self.viewer.roles())
    }
}

/// Who may see the run's content, besides its own user.
pub(crate) fn audience_of_content(run: &Run, snapshot: &Snapshot) -> Audience {
    ContentSources::of(run).map(|sources| sources.audience(&run.state, snapshot)).unwrap_or_default()
}

/// What a run's payloads say about where its content can have come from.
struct ContentSources {
    owners_roles: BTreeSet<Role>,
    /// The run's model has read earlier messages of its conversation, and what their calls returned.
    is_follow_up: bool,
    /// What its calls so far have touched. Row access may have been added since they recorded their audience.
    resources: Vec<Resource>,
    /// See [`Repetition::audience`].
    inherited: Audience,
}

impl ContentSources {
    fn of(run: &Run) -> Option<Self> {
        let plans = run.events.iter().filter_map(|event| match event.kind {
            EventKind::ToolCallAllowed { plan, audience: Some(_), .. } => {
                run.payload::<PlannedResources>(plan?)
            }
            _ => None,
        });
        Some(Self {
            resources: plans.flat_map(|plan| plan.resources).collect(),
            owners_roles: run.payload::<Identity>(run.state.acceptance().caller)?.roles,
            is_follow_up: ConversationMessage::of(run).is_some_and(|message| message.position > 0),
            inherited: Repetition::of(run).map(|repetition| repetition.audience).unwrap_or_default(),
        })
    }

    /// A call that did not record what it touched is assumed to have touched all that its tool shows the run's owner.
    fn audience(&self, run: &RunState, snapshot: &Snapshot) -> Audience {
        let tools = || snapshot.registry.registered();
        let of_tool = |tool: &Arc<Registration>| {
            Audience::of_all(
                [&tool.audience.open_to(&self.owners_roles)].into_iter().chain(tool.restricted_rows.values()),
            )
        };
        let mut audiences = Vec::from_iter(tools().map(|tool| tool.row_audience(&self.resources)));
        let mut may_repeat_any_tool = self.is_follow_up;
        for call in run.calls() {
            match (&call.audience, &call.tool) {
                (Some(audience), _) => audiences.push(audience.clone()),
                (None, Some(tool)) if tool.id.name() == STATUS_TOOL => may_repeat_any_tool = true,
                (None, Some(tool)) => audiences.extend(snapshot.registry.get(tool.id.name()).map(of_tool)),
                (None, None) => {}
            }
        }
        audiences.extend(tools().filter(|_| may_repeat_any_tool).map(of_tool));
        Audience::of_all(audiences.iter().chain([&self.inherited]))
    }
}
