//! Reading one run.

use std::sync::Arc;

use ambit_core::{Error, RunId, run::Status};
use ambit_store::Envelope;

use crate::{
    records::{
        question::Question,
        reader::NOT_ENDED,
        run_view::{Artifact, EventView, RunView},
        viewer::{Permission, Viewer},
    },
    run::scheduler::wait_until_idle,
    runtime::Runtime,
};

/// Every method that returns a run takes its viewer, and leaves out what that viewer may not see.
#[derive(Clone, Copy)]
pub struct Runs<'a>(pub(crate) &'a Arc<Runtime>);

/// What a viewer could do with a run in its present state.
#[derive(Debug, Clone, Copy)]
pub struct AllowedActions {
    pub cancel: bool,
    pub answer: bool,
    pub resolve: bool,
}

impl Runs<'_> {
    pub async fn get(self, viewer: Viewer<'_>, id: &RunId) -> Result<RunView, Error> {
        self.0.reader.get(viewer, id).await
    }

    pub async fn get_with_events(self, viewer: Viewer<'_>, id: &RunId) -> Result<RunView, Error> {
        let run = self.0.reader.open(viewer, id, Permission::Read).await?;
        let view = self.0.reader.view_with_history(viewer, &run);
        Ok(RunView {
            events: run.events.iter().map(|event| EventView::of(event, &run, view.hidden)).collect(),
            ..view
        })
    }

    /// Returns when the run has ended or waits for a person. If nothing is driving it, this process does.
    pub async fn wait(self, viewer: Viewer<'_>, id: &RunId) -> Result<RunView, Error> {
        wait_until_idle(self.0, viewer, id).await
    }

    /// Removes what the viewer's roles hide from a run that the host has read. They need no permission to read it.
    pub async fn redact_for(self, viewer: Viewer<'_>, run: RunView) -> Result<RunView, Error> {
        if let Viewer::Host = viewer {
            return Ok(run);
        }
        Ok(self
            .0
            .reader
            .view(viewer, &self.0.reader.open(Viewer::Host, &run.run_id, Permission::Read).await?))
    }

    pub async fn allowed_actions(self, viewer: Viewer<'_>, id: &RunId) -> Result<AllowedActions, Error> {
        let reader = &self.0.reader;
        let run = reader.open(viewer, id, Permission::Read).await?;
        let status = run.state.status();
        let may = |permission| reader.may(viewer, &run, permission);
        Ok(AllowedActions {
            cancel: may(Permission::CancelOrUndo) && run.state.due_at().is_some(),
            answer: may(Permission::Answer) && Question::of(&run).is_some(),
            resolve: may(Permission::ResolveOrErase) && status == Status::NeedsReconciliation,
        })
    }

    pub async fn artifacts(self, viewer: Viewer<'_>, id: &RunId) -> Result<Vec<Artifact>, Error> {
        let run = self.0.reader.open(viewer, id, Permission::Read).await?;
        Ok(Vec::from_iter(Artifact::of(&run, self.0.reader.hides_content(viewer, &run))))
    }

    /// Evidence is signed on request, so that no run pays for a signature.
    pub async fn evidence(self, viewer: Viewer<'_>, id: &RunId) -> Result<Envelope, Error> {
        let statement = self.0.reader.open(viewer, id, Permission::Read).await?.statement();
        let message =
            "This run has not ended, so it has no evidence yet. Wait for it, resume it, or cancel it.";
        Ok(self.0.ledger.sign(&statement.ok_or_else(|| Error::new(NOT_ENDED, message))?))
    }
}
