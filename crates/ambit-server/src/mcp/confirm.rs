//! Asks the client's user to confirm a call through MCP elicitation, where the rules let the requester approve. The
//! answer comes from the client's own dialog, which no model can reach.

use std::time::Duration;

use ambit_core::{Caller, Digest, Error, IdempotencyKey, RequestId, run::ApprovalId};
use ambit_engine::{ApprovalDecision, ApprovalView, CallReply, CallRequest, Engine, Refusal, Viewer};
use rmcp::{
    ErrorData, RoleServer,
    model::{
        ClientResult, ElicitRequest, ElicitRequestParams, ElicitResult, ElicitationAction, ElicitationSchema,
        InputRequest, InputRequiredResult, InputResponses, ProtocolVersion, ServerRequest,
    },
    service::RequestContext,
};
use serde::Deserialize;
use serde_json::json;
use tokio::time::timeout;

/// The key of the elicitation in `inputRequests` and `inputResponses`.
const QUESTION: &str = "approval";
/// After this time the call is reported as waiting. It can still be decided elsewhere.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(10 * 60);

/// How a client can be asked.
pub(super) enum ConfirmationMode {
    /// The server sends a request to the client, which needs a session.
    Directly,
    /// The server returns `input_required`, and the client repeats the call with the answer.
    ByRetry,
}

impl ConfirmationMode {
    pub(super) fn of(context: &RequestContext<RoleServer>, has_session: bool) -> Option<Self> {
        context.client_capabilities()?.elicitation.filter(|elicitation| elicitation.supports_form())?;
        if context.protocol_version()? >= ProtocolVersion::V_2026_07_28 {
            Some(Self::ByRetry)
        } else {
            has_session.then_some(Self::Directly)
        }
    }
}

fn question(approval: &ApprovalView) -> ElicitRequest {
    let message = format!(
        "Accept to approve this, or decline to reject it.\n\n{}",
        approval.lines_with_every_row().join("\n")
    );
    ElicitRequest::new(ElicitRequestParams::FormElicitationParams {
        meta: None,
        message,
        requested_schema: ElicitationSchema::new(Default::default()),
    })
}

pub(super) async fn is_open(engine: &Engine, caller: &Caller, approval: &ApprovalView) -> bool {
    let run = engine.runs().get(Viewer::Caller(caller), &approval.run_id).await;
    run.is_ok_and(|run| !run.approvals.is_empty())
}

pub(super) async fn ask(
    approval: &ApprovalView,
    context: &RequestContext<RoleServer>,
) -> Option<ElicitResult> {
    let request =
        timeout(ANSWER_TIMEOUT, context.peer.send_request(ServerRequest::ElicitRequest(question(approval))));
    let ClientResult::ElicitResult(answer) = context.ct.run_until_cancelled(request).await?.ok()?.ok()?
    else {
        return None;
    };
    Some(answer)
}

/// A digest of the call. A retry must match it, so that an answer cannot be applied to another call.
pub(super) fn call_digest(request: &CallRequest) -> Digest {
    let CallRequest { caller, tool, arguments, dry_run, .. } = request;
    Digest::of_json(json!([caller.tenant(), caller.user(), tool, arguments, dry_run]))
}

fn state(engine: &Engine, digest: Digest, approval: &ApprovalId) -> String {
    format!("{approval}.{}", engine.sign_state(json!([digest, approval])))
}

pub(super) fn ask_by_retry(engine: &Engine, digest: Digest, approval: &ApprovalView) -> InputRequiredResult {
    let questions = [(QUESTION.into(), InputRequest::Elicitation(question(approval)))];
    InputRequiredResult::new(Some(questions.into()), Some(state(engine, digest, &approval.id)))
}

/// Verifies a retry's `requestState`. Returns the approval that it names, and the user's answer.
pub(super) fn verify_retry(
    engine: &Engine,
    digest: Digest,
    request_state: &str,
    answers: Option<InputResponses>,
) -> Result<(ApprovalId, Option<ElicitResult>), ErrorData> {
    let verified = |(approval, tag): (&str, &str)| {
        let approval: ApprovalId = approval.parse().ok()?;
        engine.verify_state(json!([digest, approval]), tag).then_some(approval)
    };
    let approval = request_state.split_once('.').and_then(verified).ok_or_else(|| {
        ErrorData::invalid_params("This `requestState` does not belong to this call.", None)
    })?;
    Ok((approval, answers.and_then(|answers| ElicitResult::deserialize(answers.get(QUESTION)?).ok())))
}

/// Returns `false` if the user dismissed the dialog without deciding. A repeated answer counts once.
pub(super) async fn decide(
    engine: &Engine,
    caller: &Caller,
    approval: &ApprovalId,
    answer: Option<ElicitResult>,
) -> Result<bool, Error> {
    let approved = match answer.map(|answer| answer.action) {
        Some(ElicitationAction::Accept) => true,
        Some(ElicitationAction::Decline) => false,
        _ => return Ok(false),
    };
    let decision = ApprovalDecision { approved, comment: None };
    let key = "elicitation".parse::<IdempotencyKey>().ok();
    engine.approvals().decide(caller, &approval.to_string(), &decision, key.as_ref()).await.map(|_| true)
}

/// Records the user's answer, and returns the outcome of the call.
pub(super) async fn decide_and_wait(
    engine: &Engine,
    caller: &Caller,
    approval: &ApprovalId,
    answer: Option<ElicitResult>,
    request_id: &RequestId,
) -> Result<CallReply, Refusal> {
    let refusal = |error| Refusal { error, request_id: request_id.clone(), run_id: None };
    decide(engine, caller, approval, answer).await.map_err(refusal)?;
    let decided = engine.approvals().wait_after_decision(caller, approval).await.map_err(refusal)?;
    decided.reply.unwrap_or_else(|| Err(refusal(Error::internal("the approval is not a direct call's"))))
}
