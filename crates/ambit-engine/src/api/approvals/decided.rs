//! Waits for what follows a decision, and shows that to the person who decided.

use ambit_core::{
    Caller, Error, IdempotencyKey, Reason,
    run::{ApprovalId, CallKind, RunKind},
};
use ambit_store::Run;
use tokio::sync::mpsc;

use super::{decide::ApprovalDecision, list::Approvals};
use crate::{
    api::call_request::{CallReply, Refusal},
    definitions::{lazy_json::LazyJson, preview::hide_in_result},
    gate::outcome::outcome_unknown,
    records::{
        approval_view::{ApprovalView, load_approval, unknown_approval},
        run_view::RunView,
        viewer::{Permission, Viewer},
    },
    run::scheduler::wait_until_idle,
};

/// The run after a decision, as the person who decided may see it.
#[derive(Debug)]
pub struct Decided {
    pub run: RunView,
    /// For a direct call: what the call would have replied.
    pub reply: Option<Result<CallReply, Refusal>>,
}

impl Approvals<'_> {
    /// [`Self::decide`], and then [`Self::wait_after_decision`].
    pub async fn decide_and_wait(
        self,
        caller: &Caller,
        approval: &str,
        decision: &ApprovalDecision,
        key: Option<&IdempotencyKey>,
    ) -> Result<Decided, Error> {
        let (watcher, mut finished_here) = mpsc::channel(1);
        let id = self.decide_watched(caller, approval, decision, key, Some(watcher)).await?;
        match finished_here.recv().await {
            Some(run) => self.decided(caller, &run, &id).await,
            None => self.wait_after_decision(caller, &id).await,
        }
    }

    /// Waits for the call or undo that a decision has unblocked, and returns its run. It does not wait for an agent,
    /// which may take long.
    pub async fn wait_after_decision(self, caller: &Caller, approval: &ApprovalId) -> Result<Decided, Error> {
        let load =
            async || Ok::<_, Error>(load_approval(&self.0.ledger, caller, &approval.to_string()).await?.0);
        let rested = async {
            let run = load().await?;
            if run.state.acceptance().kind == RunKind::Agent || !run.is_due() {
                return Ok(run);
            }
            drop(run);
            wait_until_idle(self.0, Viewer::Host, &approval.run).await?;
            load().await
        };
        // The decision is durable, so its write may be on its way.
        let in_doubt = |error: Error| {
            if *error.reason() == Reason::JOURNAL_UNAVAILABLE { outcome_unknown(&error) } else { error }
        };
        self.decided(caller, &rested.await.map_err(in_doubt)?, approval).await
    }

    async fn decided(self, caller: &Caller, run: &Run, id: &ApprovalId) -> Result<Decided, Error> {
        let viewer = Viewer::Caller(caller);
        let unknown = || unknown_approval(&id.to_string());
        let approval = ApprovalView::of(run, id.call).ok_or_else(unknown)?;
        let restricted = approval.restricted.clone();
        self.open_loaded(caller, run, approval).await?.ok_or_else(unknown)?;
        let mut view = self.0.reader.view(viewer, run);
        let may_read = self.0.reader.may(viewer, run, Permission::Read);
        if !may_read {
            (view.output, view.question, view.conversation_id) = (None, None, None);
        }
        let call = run.state.direct_call();
        let mut reply = call.map(|_| CallReply::of(run, view.approvals.first().cloned()));
        if let Some(Ok(reply)) = &mut reply {
            // No preview has marked the restricted fields of a read's result, so it is shown whole or not at all.
            if call.is_some_and(|call| call.kind == CallKind::Read) && (view.hidden || !may_read) {
                reply.result = LazyJson::default();
            }
            hide_in_result(&mut reply.result, &restricted, caller.roles());
            view.output = Some(reply.result.clone()).filter(|result| !result.is_null());
        }
        Ok(Decided { run: view, reply })
    }
}
