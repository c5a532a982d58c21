//! Loads runs from the journal on behalf of a viewer.

use std::sync::Arc;

use ambit_core::{
    Caller, ConversationId, Error, ErrorCode, Reason, RunId,
    run::{ApprovalStatus, CallId},
    text::quoted,
};
use ambit_store::{Ledger, Run, StoreError};
use tokio::sync::watch;

use super::{
    approval_view::ApprovalView,
    exchange::{Exchange, ExchangeContext},
    restricted::ContentFilter,
    run_view::{RunView, reversed_by},
    seen::seen_in,
    viewer::{Permission, Viewer, is_requester, not_permitted},
};
use crate::{
    definitions::snapshot::Snapshot,
    limits::fair_semaphore::{FairSemaphore, Permit},
};

const DEFAULT_PAGE: usize = 20;
const MAX_PAGE: usize = 200;
/// A run is read whole, and may be large.
const CONCURRENT_READS: usize = 8;
pub(crate) const NOT_ENDED: Reason = Reason::new(ErrorCode::Conflict, "run_not_ended");

pub(crate) struct RunReader {
    ledger: Ledger,
    snapshots: watch::Receiver<Arc<Snapshot>>,
    reads: FairSemaphore,
}

impl RunReader {
    pub(crate) fn new(ledger: Ledger, snapshots: watch::Receiver<Arc<Snapshot>>) -> Self {
        // The queue needs no bound of its own, because the server limits the requests that can wait in it.
        Self { ledger, snapshots, reads: FairSemaphore::new(CONCURRENT_READS, usize::MAX) }
    }

    /// Hold this while loading runs for the viewer. [`Self::open`] takes its own.
    pub(crate) async fn permit(&self, viewer: Viewer<'_>) -> Option<Permit> {
        self.reads.acquire(viewer.share_owner()).await
    }

    /// A run that the viewer may not read gives the same error as one that does not exist.
    pub(crate) async fn open(
        &self,
        viewer: Viewer<'_>,
        id: &RunId,
        permission: Permission,
    ) -> Result<Run, Error> {
        let _permit = self.permit(viewer).await;
        let run = self.ledger.load(id).await?.filter(|run| self.may(viewer, run, Permission::Read));
        let run = run.ok_or_else(|| unknown_run(id))?;
        self.may(viewer, &run, permission).then_some(run).ok_or_else(not_permitted)
    }

    pub(crate) fn may(&self, viewer: Viewer<'_>, run: &Run, permission: Permission) -> bool {
        viewer.scope(permission).is_ok_and(|owner| self.ledger.belongs_to(run, owner))
    }

    /// Logs a damaged run and returns `None` for it, so that it does not hide the rest of a list.
    pub(crate) async fn load_unless_damaged(&self, id: &RunId) -> Result<Option<Run>, Error> {
        match self.ledger.load(id).await {
            Err(StoreError::Damaged { run, damage }) => {
                tracing::warn!(%run, %damage, "a run cannot be read");
                Ok(None)
            }
            loaded => Ok(loaded?),
        }
    }

    pub(crate) async fn get(&self, viewer: Viewer<'_>, id: &RunId) -> Result<RunView, Error> {
        Ok(self.view(viewer, &self.open(viewer, id, Permission::Read).await?))
    }

    /// The run without what the viewer's roles hide.
    pub(crate) fn view(&self, viewer: Viewer<'_>, run: &Run) -> RunView {
        let mut view = RunView::of(run);
        view.approvals = view.approvals.into_iter().map(|it| self.redact_by_roles(viewer, run, it)).collect();
        if self.hides_content(viewer, run) { view.without_content() } else { view }
    }

    /// Like [`Self::view`], with the approvals that no longer wait too.
    pub(crate) fn view_with_history(&self, viewer: Viewer<'_>, run: &Run) -> RunView {
        let approvals = (0..run.state.calls().len()).filter_map(|call| ApprovalView::of(run, CallId(call)));
        let closed = approvals.filter(|approval| approval.status != ApprovalStatus::Pending);
        let closed_approvals = closed.map(|approval| self.redact_by_roles(viewer, run, approval)).collect();
        RunView { closed_approvals, ..self.view(viewer, run) }
    }

    /// For a viewer of whom it is known that they may see its rows.
    pub(crate) fn redact(&self, viewer: Viewer<'_>, run: &Run, approval: ApprovalView) -> ApprovalView {
        let approval = approval.seen_by(viewer);
        match self.content_filter(viewer, run).filter(|filter| filter.hides(&run.state)) {
            Some(filter) => {
                approval.without_free_text(|decision| filter.hides_part_open_to(&decision.roles, &run.state))
            }
            None => approval,
        }
    }

    fn redact_by_roles(&self, viewer: Viewer<'_>, run: &Run, approval: ApprovalView) -> ApprovalView {
        let may_hide_rows = matches!(viewer, Viewer::Caller(caller) if approval.may_hide_rows_from(caller, &self.snapshots.borrow()));
        self.redact(viewer, run, if may_hide_rows { approval.without_rows() } else { approval })
    }

    pub(crate) fn hides_content(&self, viewer: Viewer<'_>, run: &Run) -> bool {
        self.content_filter(viewer, run).is_some_and(|filter| filter.hides(&run.state))
    }

    /// `None` for the host and for the run's own user, who see everything.
    pub(crate) fn content_filter(&self, viewer: Viewer<'_>, run: &Run) -> Option<ContentFilter> {
        match viewer {
            Viewer::Caller(caller) if !is_requester(&self.ledger, caller, run) => {
                ContentFilter::new(caller, run, self.snapshots.clone())
            }
            _ => None,
        }
    }

    /// `None` if the run was erased, or is not a message of this caller's conversation.
    ///
    /// The journal's index of conversations is not authenticated, so the run itself must say whose it is.
    pub(crate) async fn exchange(
        &self,
        caller: &Caller,
        conversation: &ConversationId,
        id: &RunId,
    ) -> Result<Option<Exchange>, Error> {
        let run = self.load_unless_damaged(id).await?.filter(|run| is_requester(&self.ledger, caller, run));
        let Some(run) = run else { return Ok(None) };
        let viewer = Viewer::Caller(caller);
        let undos = self.undos_of(&run).await?;
        let context = ExchangeContext {
            view: self.view_with_history(viewer, &run),
            undo: undos.last().map(|undo| self.view_of_undo(viewer, undo)),
            reversed: undos.iter().flat_map(reversed_by).collect(),
            seen: seen_in(&run, &self.snapshots.borrow()),
        };
        Ok(Exchange::of(&run, context, conversation))
    }

    /// Oldest first.
    pub(crate) async fn undos_of(&self, run: &Run) -> Result<Vec<Run>, Error> {
        let mut undos = Vec::new();
        for id in run.state.undos() {
            undos.extend(self.load_unless_damaged(id).await?);
        }
        Ok(undos)
    }

    /// For a viewer of the run that it reverses. If someone else started it, they may learn only how it stands.
    pub(crate) fn view_of_undo(&self, viewer: Viewer<'_>, undo: &Run) -> RunView {
        match self.may(viewer, undo, Permission::Read) {
            true => self.view_with_history(viewer, undo),
            false => RunView { approvals: Vec::new(), ..RunView::of(undo).without_content() },
        }
    }
}

pub(crate) fn page_size(limit: Option<usize>) -> usize {
    limit.unwrap_or(DEFAULT_PAGE).clamp(1, MAX_PAGE)
}

pub(crate) fn unknown_run(id: &RunId) -> Error {
    Error::new(Reason::UNKNOWN_RUN, format!("There is no run {}.", quoted(id.as_str())))
}
