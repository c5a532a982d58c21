//! What has become of a run's undo, and whether a viewer could start one.

use ambit_core::{Caller, Error, ErrorCode, RunId, run::Status};
use ambit_store::Run;

use super::{read::Runs, undo::plan};
use crate::{
    definitions::preview::Preview,
    gate::rehearse::preview_undo,
    records::{
        run_view::{RunView, reversed_by},
        viewer::{Permission, Viewer},
    },
};

#[derive(Debug, Default)]
pub struct UndoState {
    /// The last undo that was started. It has no content if the viewer may not read it.
    pub latest: Option<RunView>,
    /// `None` if this viewer may start no undo now. Otherwise the preview of each step that can be previewed yet, or
    /// why the undo would fail.
    pub offer: Option<Result<Vec<Preview>, Error>>,
}

impl Runs<'_> {
    pub async fn undo_state(self, caller: &Caller, id: &RunId) -> Result<UndoState, Error> {
        let reader = &self.0.reader;
        let viewer = Viewer::Caller(caller);
        let run = reader.open(viewer, id, Permission::Read).await?;
        let undos = reader.undos_of(&run).await?;
        let latest = undos.last().map(|undo| reader.view_of_undo(viewer, undo));
        // After an undo that failed or was cancelled, the remaining steps can be tried again.
        let is_possible =
            latest.as_ref().is_none_or(|undo| matches!(undo.status, Status::Failed | Status::Cancelled))
                && run.state.status().has_ended()
                && !self.0.snapshot().writes.read_only
                && reader.may(viewer, &run, Permission::CancelOrUndo)
                && !reader.hides_content(viewer, &run);
        let offer = if is_possible { self.offer(caller, &run, &undos).await } else { None };
        Ok(UndoState { latest, offer })
    }

    async fn offer(self, caller: &Caller, run: &Run, undos: &[Run]) -> Option<Result<Vec<Preview>, Error>> {
        let reversal = plan(run, &Vec::from_iter(undos.iter().flat_map(reversed_by))).ok()?;
        let previews = preview_undo(self.0, caller, run, &reversal.reverses).await;
        let is_denied = |error: &Error| matches!(error.code(), ErrorCode::Forbidden | ErrorCode::BadRequest);
        Some(previews).filter(|previews| !previews.as_ref().is_err_and(is_denied))
    }
}
