//! A person's decision. Only a signed-in caller makes one, and no tool leads here.

use ambit_core::{
    Caller, Error, ErrorCode, Identity, Reason,
    run::{APPROVAL_EXPIRED, ApprovalId, ApprovalStatus, CallKind, EventKind, RunKind, Status},
};
use ambit_store::{RequestKeys, Run, StoreError};
use serde::Serialize;
use serde_json::{Value, json};

use super::ApprovalView;
use crate::{
    CallReply, Engine, Once, Refusal, RunView, Shown, Viewer,
    drive::failed,
    gate::outcome_unknown,
    history::{Right, retrying, unknown_run},
    once::Replay,
};

pub const APPROVAL_CLOSED: Reason = Reason::new(ErrorCode::Conflict, "approval_closed");
const APPROVAL_REJECTED: Reason = Reason::new(ErrorCode::Forbidden, "approval_rejected");
const NOT_AN_APPROVER: Reason = Reason::new(ErrorCode::Forbidden, "not_an_approver");
const MAX_COMMENT_BYTES: usize = 800;

#[derive(Debug, Clone, Serialize)]
pub struct Decision {
    pub approved: bool,
    /// With a rejection, the model reads it.
    pub comment: Option<String>,
}

/// How a run stands after a decision, as the one who decided may see it.
#[derive(Debug)]
pub struct Decided {
    pub run: RunView,
    /// For a direct call: what the call would have replied.
    pub reply: Option<Result<CallReply, Refusal>>,
}

impl Engine {
    /// Records the decision, and carries the run on. Of decisions that race, one counts.
    pub async fn decide(
        &self,
        caller: &Caller,
        approval: &str,
        decision: &Decision,
        once: Once<'_>,
    ) -> Result<ApprovalId, Error> {
        if decision.comment.as_ref().is_some_and(|comment| comment.len() > MAX_COMMENT_BYTES) {
            return Err(Error::new(
                Reason::ARGUMENTS_TOO_LARGE,
                format!("A comment holds at most {MAX_COMMENT_BYTES} bytes."),
            ));
        }
        let id = self.history().open_approval(caller, approval).await?.1.id;
        let route = format!("/approvals/{id}/{}", if decision.approved { "approve" } else { "reject" });
        retrying(|| async {
            let (run, view) = self.history().open_approval(caller, approval).await?;
            match self.claim(Viewer::Caller(caller), &route, once, &json!(decision)).await? {
                Replay::Of(_) => Ok(Ok(())),
                Replay::No(key) => self.try_deciding(caller, run, &view, decision, key).await,
            }
        })
        .await?;
        Ok(id)
    }

    async fn try_deciding(
        &self,
        caller: &Caller,
        run: Run,
        view: &ApprovalView,
        Decision { approved, comment }: &Decision,
        key: Option<RequestKeys>,
    ) -> Result<Result<(), StoreError>, Error> {
        #[derive(Serialize)]
        struct By<'a> {
            #[serde(flatten)]
            identity: &'a Identity,
            comment: &'a Option<String>,
        }

        let (call, is_requester) = (view.id.call, self.history().is_requester(caller, &run));
        let held = run.state.calls().get(call.0).ok_or_else(|| unknown_run(&run.id))?;
        let within_power: Vec<_> =
            held.hold.iter().flat_map(|hold| hold.within_power(caller, is_requester)).collect();
        if within_power.is_empty() {
            let why = if is_requester {
                "Someone else must decide this caller's own request."
            } else {
                "This caller is not among the approvers."
            };
            return Err(Error::new(NOT_AN_APPROVER, why));
        }
        check_open(view)?;
        match run.state.status() {
            // Another of its calls is being made. Only its driver appends until that is done.
            Status::Running => {
                return self.wait(Viewer::Host, &run.id).await.map(|_| Err(StoreError::Conflict));
            }
            Status::NeedsReconciliation => {
                return Err(Error::new(
                    Reason::OUTCOME_UNKNOWN,
                    "An earlier write of this run must be reconciled first. Ask the operator.",
                ));
            }
            _ if *approved => self.gate().writes.check(held.kind)?,
            _ => {}
        }
        let is_unmet = |name: &_| view.rules.iter().any(|rule| rule.name == *name && !rule.approved);
        let rules: Vec<_> = within_power
            .into_iter()
            .map(|required| required.rule.clone())
            .filter(|rule| !approved || is_unmet(rule))
            .collect();
        if rules.is_empty() {
            return Ok(Ok(()));
        }

        let mut run = self.ledger().edit(run);
        let by = run.keep(&By { identity: caller.identity(), comment })?;
        run.record(EventKind::ApprovalRecorded { call, approved: *approved, rules, by })?;
        if !approved {
            let said = comment.as_ref().map(|comment| format!(" They said: {comment}")).unwrap_or_default();
            let error = Error::new(
                APPROVAL_REJECTED,
                format!("A person rejected this call, and nothing was changed. Do not repeat it.{said}"),
            );
            let event = failed(&mut run, call, &error)?;
            run.record(event)?;
        }
        run.bind(key);
        Ok(self.carry_on(run).await?.map(drop))
    }

    /// Waits for what the decision has set going, unless that is an agent, which may take long. The approval does
    /// not exist for a caller who could neither decide it nor read its run.
    pub async fn decided(&self, caller: &Caller, approval: &ApprovalId) -> Result<Decided, Error> {
        let (ApprovalId { run: id, call }, viewer) = (approval, Viewer::Caller(caller));
        let load =
            async || Ok::<_, Error>(self.history().open_own_approval(caller, &approval.to_string()).await?.0);
        let rested = async {
            let run = load().await?;
            if run.state.acceptance().kind == RunKind::Agent {
                return Ok(run);
            }
            drop(run);
            self.wait(Viewer::Host, id).await?;
            load().await
        };
        // The decision is durable, so its write may be on its way.
        let in_doubt = |error: Error| {
            if *error.reason() == Reason::JOURNAL_UNAVAILABLE { outcome_unknown(&error) } else { error }
        };
        let run = rested.await.map_err(in_doubt)?;
        let (mut view, may_read) =
            (self.history().view(viewer, &run), self.history().may(viewer, &run, Right::Read));
        let mut reply = run.state.direct_call().map(|_| CallReply::of(&run, view.approvals.first().cloned()));
        if let (Some(Ok(reply)), Some(approval)) = (&mut reply, ApprovalView::of(&run, *call)) {
            Shown::conceal(&approval.private, &mut reply.result, caller.roles());
            // What a read returns is for the one who asked, and no preview has marked its private parts.
            if (view.hidden || !may_read)
                && run.state.direct_call().is_some_and(|call| call.kind == CallKind::Read)
            {
                reply.result = Value::Null;
            }
        }
        if !may_read {
            (view.output, view.question, view.conversation_id) = (None, None, None);
        }
        if let Some(Ok(reply)) = &reply {
            view.output = Some(reply.result.clone()).filter(|result| !result.is_null());
        }
        Ok(Decided { run: view, reply })
    }
}

fn check_open(approval: &ApprovalView) -> Result<(), Error> {
    let error = match approval.status {
        ApprovalStatus::Pending => return Ok(()),
        ApprovalStatus::Expired => Error::new(
            APPROVAL_EXPIRED,
            "This approval has expired, and nothing was changed. The call must be proposed again.",
        ),
        status => Error::new(
            APPROVAL_CLOSED,
            format!("This approval is closed: it was {status}. Nothing more was done."),
        ),
    };
    Err(error.with_details(json!({ "status": approval.status, "runId": approval.run_id })))
}
