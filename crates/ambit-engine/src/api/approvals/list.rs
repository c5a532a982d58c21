//! Finding the approvals that a viewer may decide.

use std::sync::Arc;

use ambit_core::{
    Caller, Error, Identity,
    run::{ApprovalId, ApprovalStatus, CallId, Hold},
};
use ambit_store::{Owner, Run, Subset};
use serde::Serialize;

use crate::{
    gate::visibility::sees_previewed_rows,
    records::{
        approval_view::{ApprovalView, load_approval, unknown_approval},
        reader::page_size,
        viewer::{Permission, Viewer, is_requester},
    },
    runtime::Runtime,
};

/// A page ends after this many runs have been read, even if the viewer may decide none of them.
const MAX_SCANNED: usize = 1000;
const RUNS_PER_QUERY: usize = 50;
const CURSOR: &str = "approvals cursor";

/// Every method that returns an approval takes its viewer, and leaves out what that viewer may not see.
#[derive(Clone, Copy)]
pub struct Approvals<'a>(pub(crate) &'a Arc<Runtime>);

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ApprovalPage {
    pub approvals: Vec<ApprovalView>,
    pub next_cursor: Option<String>,
}

impl Approvals<'_> {
    /// The pending approvals that the viewer may decide, newest first.
    pub async fn list(
        self,
        viewer: Viewer<'_>,
        limit: Option<usize>,
        cursor: Option<&str>,
    ) -> Result<ApprovalPage, Error> {
        let Runtime { ledger, reader, .. } = &**self.0;
        let owner = match viewer {
            Viewer::Caller(caller) => caller.tenant().map_or(Owner::NoTenant, Owner::Tenant),
            Viewer::Host => Owner::Anyone,
        };
        // A cursor is encrypted, because it may name a run that the viewer may not know of.
        let read_cursor = |cursor| {
            let position = ledger.open_token::<String>(CURSOR, cursor).and_then(|id| id.parse().ok());
            position.ok_or_else(|| Error::invalid_arguments("The cursor is not one that this list gave."))
        };
        let cursor_at = |id: &ApprovalId| ledger.seal_token(CURSOR, id);
        let after: Option<ApprovalId> = cursor.map(read_cursor).transpose()?;
        let limit = page_size(limit);
        let _permit = reader.permit(viewer).await;
        let mut page = ApprovalPage::default();
        let mut before = after.as_ref().map(|id| id.run.clone());
        // The cursor's own run may hold more approvals.
        let mut runs = Vec::from_iter(before.clone());
        for _ in 0..MAX_SCANNED / RUNS_PER_QUERY {
            let older = ledger.list(owner, Subset::WaitingForApproval, before, RUNS_PER_QUERY).await?;
            before = older.last().cloned().filter(|_| older.len() == RUNS_PER_QUERY);
            runs.extend(older);
            for id in runs.drain(..) {
                let Some(run) = reader.load_unless_damaged(&id).await? else { continue };
                let is_new = |call: &CallId| {
                    after.as_ref().is_none_or(|after| after.run != id || after.call.0 < call.0)
                };
                let decidable =
                    run.state.holds().filter(|(call, hold)| is_new(call) && self.awaits(viewer, &run, hold));
                for approval in Vec::from_iter(decidable.filter_map(|(call, _)| ApprovalView::of(&run, call)))
                {
                    let sees_rows = match viewer {
                        Viewer::Caller(caller) => {
                            sees_previewed_rows(self.0, caller, &run, &approval).await?
                        }
                        Viewer::Host => true,
                    };
                    page.approvals.extend(sees_rows.then(|| reader.redact(viewer, &run, approval)));
                }
                if page.approvals.len() > limit {
                    page.approvals.truncate(limit);
                    page.next_cursor = page.approvals.last().map(|last| cursor_at(&last.id)).transpose()?;
                    return Ok(page);
                }
            }
            if before.is_none() {
                break;
            }
        }
        page.next_cursor =
            before.map(|run| cursor_at(&ApprovalId { run, call: CallId(usize::MAX) })).transpose()?;
        Ok(page)
    }

    /// Whether the viewer could give an approval that the call still lacks.
    fn awaits(self, viewer: Viewer<'_>, run: &Run, hold: &Hold) -> bool {
        let is_open = hold.status_at(run.now()) == ApprovalStatus::Pending;
        let Viewer::Caller(caller) = viewer else { return is_open };
        is_open
            && run.state.acceptance().tenant.as_ref() == caller.tenant()
            && hold
                .within_power(caller, is_requester(&self.0.ledger, caller, run))
                .any(|required| !hold.is_met(required))
    }

    /// Loads an approval for a caller who is one of its approvers and may see its rows, or who may read its run.
    pub(super) async fn open(self, caller: &Caller, typed: &str) -> Result<(Run, ApprovalView), Error> {
        let (run, view) = load_approval(&self.0.ledger, caller, typed).await?;
        let view = self.open_loaded(caller, &run, view).await?.ok_or_else(|| unknown_approval(typed))?;
        Ok((run, view))
    }

    /// Like [`Self::open`], for an approval of the caller's tenant.
    pub(super) async fn open_loaded(
        self,
        caller: &Caller,
        run: &Run,
        view: ApprovalView,
    ) -> Result<Option<ApprovalView>, Error> {
        let is_own = is_requester(&self.0.ledger, caller, run);
        let is_approver =
            view.rules.iter().flat_map(|rule| &rule.approvers).any(|who| who.admits(caller, is_own));
        let may_read = self.0.reader.may(Viewer::Caller(caller), run, Permission::Read);
        if (is_approver || may_read) && self.sees_rows(caller, run, &view).await? {
            return Ok(Some(view));
        }
        // The write may have taken the rows out of an approver's sight, who should still learn its outcome.
        let may_know = may_read || (is_approver && view.status != ApprovalStatus::Pending);
        Ok(may_know.then(|| view.without_rows()))
    }

    /// Whoever has decided has seen the rows, which the write may since have deleted or given to someone else.
    pub(super) async fn sees_rows(
        self,
        caller: &Caller,
        run: &Run,
        view: &ApprovalView,
    ) -> Result<bool, Error> {
        let hold = run.state.calls().get(view.id.call.0).and_then(|call| call.hold.as_deref());
        let mut deciders =
            hold.into_iter().flat_map(|hold| &hold.deciders).filter_map(|by| run.payload::<Identity>(*by));
        Ok(deciders.any(|decider| decider.user == *caller.user())
            || sees_previewed_rows(self.0, caller, run, view).await?)
    }
}
