//! Approving or rejecting a call. Only a signed-in caller can do this: no tool, and so no model, can.

use ambit_core::{
    Caller, Error, ErrorCode, IdempotencyKey, Identity, Reason,
    run::{APPROVAL_EXPIRED, APPROVAL_REJECTED, ApprovalId, ApprovalStatus, EventKind, RunKind, Status},
};
use ambit_store::{RequestKeys, Run};
use serde::Serialize;
use serde_json::json;

use super::list::Approvals;
use crate::{
    api::idempotency::{IdempotencyCheck, check_idempotency},
    records::{
        append::{AppendError, record_call_failure, retry_on_conflict},
        approval_view::{ApprovalView, load_approval},
        reader::unknown_run,
        viewer::{Viewer, is_requester},
    },
    run::scheduler::{RunWatcher, resume, wait_until_idle},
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

impl Approvals<'_> {
    /// Records the decision, and resumes the run. If several decisions race, only one counts.
    pub async fn decide(
        self,
        caller: &Caller,
        approval: &str,
        decision: &ApprovalDecision,
        key: Option<&IdempotencyKey>,
    ) -> Result<ApprovalId, Error> {
        self.decide_watched(caller, approval, decision, key, None).await
    }

    /// `watcher` gets the run if this process drives it, unless it is an agent's.
    pub(super) async fn decide_watched(
        self,
        caller: &Caller,
        approval: &str,
        decision: &ApprovalDecision,
        key: Option<&IdempotencyKey>,
        watcher: Option<RunWatcher>,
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
                let watcher = watcher.clone().filter(|_| run.state.acceptance().kind != RunKind::Agent);
                self.record_decision(caller, run, &view, decision, key, watcher).await?;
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
        watcher: Option<RunWatcher>,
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
        resume(self.0, run, None, watcher).await.map(drop)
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
