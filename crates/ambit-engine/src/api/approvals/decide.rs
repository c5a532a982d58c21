//! Approving or rejecting a call. Only a signed-in caller can do this: no tool, and so no model, can.

use ambit_core::{
    Caller, Error, ErrorCode, IdempotencyKey, Identity, Reason,
    run::{
        APPROVAL_EXPIRED, APPROVAL_REJECTED, ApprovalId, ApprovalStatus, CallKind, EventKind, RunKind, Status,
    },
};
use ambit_store::{RequestKeys, Run};
use serde::Serialize;
use serde_json::{Value, json};

use super::list::Approvals;
use crate::{
    api::{
        call_request::{CallReply, Refusal},
        idempotency::{IdempotencyCheck, check_idempotency},
    },
    definitions::preview::hide_in_result,
    gate::outcome::outcome_unknown,
    records::{
        append::{AppendError, record_call_failure, retry_on_conflict},
        approval_view::{ApprovalView, load_approval},
        reader::unknown_run,
        run_view::RunView,
        viewer::{Permission, Viewer, is_requester},
    },
    run::scheduler::{resume, wait_until_idle},
};

pub const APPROVAL_CLOSED: Reason = Reason::new(ErrorCode::Conflict, "approval_closed");

const NOT_AN_APPROVER: Reason = Reason::new(ErrorCode::Forbidden, "not_an_approver");
const MAX_COMMENT_BYTES: usize = 800;

#[derive(Debug, Clone, Serialize)]
pub struct ApprovalDecision {
    pub approved: bool,
    /// The model reads the comment of a rejection.
    pub comment: Option<String>,
}

/// The run after a decision, as the person who decided may see it.
#[derive(Debug)]
pub struct Decided {
    pub run: RunView,
    /// For a direct call: what the call would have replied.
    pub reply: Option<Result<CallReply, Refusal>>,
}

impl Approvals<'_> {
    /// Records the decision, and resumes the run. If several decisions race, only one counts.
    pub async fn decide(
        self,
        caller: &Caller,
        approval: &str,
        decision: &ApprovalDecision,
        key: Option<&IdempotencyKey>,
    ) -> Result<ApprovalId, Error> {
        if decision.comment.as_ref().is_some_and(|comment| comment.len() > MAX_COMMENT_BYTES) {
            return Err(Error::new(
                Reason::ARGUMENTS_TOO_LARGE,
                format!("A comment holds at most {MAX_COMMENT_BYTES} bytes."),
            ));
        }
        let ledger = &self.0.ledger;
        retry_on_conflict(|| async {
            let (run, view) = load_approval(ledger, caller, approval).await?;
            let route =
                format!("/approvals/{}/{}", view.id, if decision.approved { "approve" } else { "reject" });
            let checked =
                check_idempotency(ledger, Viewer::Caller(caller), &route, key, &json!(decision)).await?;
            if let IdempotencyCheck::New(key) = checked {
                self.record_decision(caller, run, &view, decision, key).await?;
            }
            Ok(view.id)
        })
        .await
    }

    async fn record_decision(
        self,
        caller: &Caller,
        run: Run,
        view: &ApprovalView,
        ApprovalDecision { approved, comment }: &ApprovalDecision,
        key: Option<RequestKeys>,
    ) -> Result<(), AppendError> {
        #[derive(Serialize)]
        struct By<'a> {
            #[serde(flatten)]
            identity: &'a Identity,
            comment: &'a Option<String>,
        }

        let call = view.id.call;
        let is_requester = is_requester(&self.0.ledger, caller, &run);
        let held = run.state.calls().get(call.0).ok_or_else(|| unknown_run(&run.id))?;
        let within_power: Vec<_> =
            held.hold.iter().flat_map(|hold| hold.within_power(caller, is_requester)).collect();
        if within_power.is_empty() {
            let why = if is_requester {
                "Someone else must decide this caller's own request."
            } else {
                "This caller is not among the approvers."
            };
            return Err(Error::new(NOT_AN_APPROVER, why).into());
        }
        check_open(view)?;
        if !self.sees_rows(caller, &run, view).await? {
            let why = "This caller may not see the rows of this write, so someone else must decide it.";
            return Err(Error::new(NOT_AN_APPROVER, why).into());
        }
        match run.state.status() {
            // Another of its calls is executing, and only its driver may append until that is done.
            Status::Running => {
                wait_until_idle(self.0, Viewer::Host, &run.id).await?;
                return Err(AppendError::Conflict);
            }
            Status::NeedsReconciliation => {
                let message = "An earlier write of this run must be reconciled first. Ask the operator.";
                return Err(Error::new(Reason::OUTCOME_UNKNOWN, message).into());
            }
            _ if *approved => self.0.snapshot().writes.check(held.kind)?,
            _ => {}
        }
        let is_unmet = |name: &_| view.rules.iter().any(|rule| rule.name == *name && !rule.approved);
        let rules: Vec<_> = within_power
            .into_iter()
            .map(|required| required.rule.clone())
            .filter(|rule| !approved || is_unmet(rule))
            .collect();
        if rules.is_empty() {
            return Ok(());
        }

        let mut run = self.0.ledger.edit(run);
        let by = run.keep(&By { identity: caller.identity(), comment })?;
        run.record(EventKind::ApprovalRecorded { call, approved: *approved, rules, by })?;
        if !approved {
            let said = comment.as_ref().map(|comment| format!(" They said: {comment}")).unwrap_or_default();
            let error = Error::new(
                APPROVAL_REJECTED,
                format!("A person rejected this call, and nothing was changed. Do not repeat it.{said}"),
            );
            record_call_failure(&mut run, call, &error)?;
        }
        run.bind(key);
        resume(self.0, run, None).await.map(drop)
    }

    /// Waits for the call or undo that a decision has unblocked, and returns its run. It does not wait for an agent,
    /// which may take long.
    pub async fn wait_after_decision(self, caller: &Caller, approval: &ApprovalId) -> Result<Decided, Error> {
        let viewer = Viewer::Caller(caller);
        let rested = async {
            let run = self.0.ledger.load(&approval.run).await?;
            let is_own_tenants = |run: &Run| run.state.acceptance().tenant.as_ref() == caller.tenant();
            if run.filter(is_own_tenants).is_some_and(|run| run.state.acceptance().kind != RunKind::Agent) {
                wait_until_idle(self.0, Viewer::Host, &approval.run).await?;
            }
            self.open(caller, &approval.to_string()).await
        };
        // The decision is durable, so its write may be on its way.
        let in_doubt = |error: Error| {
            if *error.reason() == Reason::JOURNAL_UNAVAILABLE { outcome_unknown(&error) } else { error }
        };
        let (run, opened) = rested.await.map_err(in_doubt)?;
        let mut view = self.0.reader.view(viewer, &run);
        let may_read = self.0.reader.may(viewer, &run, Permission::Read);
        let mut reply = run.state.direct_call().map(|_| CallReply::of(&run, view.approvals.first().cloned()));
        let whole = if opened.rows_hidden { ApprovalView::of(&run, approval.call) } else { Some(opened) };
        if let (Some(Ok(reply)), Some(approval)) = (&mut reply, whole) {
            // No preview has marked the restricted fields of a read's result, so it is shown whole or not at all.
            let is_read = run.state.direct_call().is_some_and(|call| call.kind == CallKind::Read);
            let mut result =
                if is_read && (view.hidden || !may_read) { Value::Null } else { Value::clone(&reply.result) };
            hide_in_result(&mut result, &approval.restricted, caller.roles());
            reply.result = result.into();
        }
        if !may_read {
            (view.output, view.question, view.conversation_id) = (None, None, None);
        }
        if let Some(Ok(reply)) = &reply {
            view.output = Some(Value::clone(&reply.result)).filter(|result| !result.is_null());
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
