//! Having the client ask its user, where the rules let the requester confirm. The answer comes from the client's
//! own dialog, which no model can reach.

use std::time::Duration;

use ambit_core::{Caller, Digest, Error, IdempotencyKey, run::ApprovalId};
use ambit_engine::{
    ApprovalDecision, ApprovalView, CallReply, CallRequest, Engine, Refusal, Viewer, describe,
};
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

/// The name of the one request for input.
const QUESTION: &str = "approval";
/// After this, the call is answered as waiting, and can still be decided elsewhere.
const ANSWER_TIME: Duration = Duration::from_secs(10 * 60);

/// How a client can be asked.
pub(super) enum Asking {
    /// By a request of the server's own, which needs a connection that lasts.
    Directly,
    /// By a result, after which the client calls again.
    ByRetry,
}

impl Asking {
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
        "Accept to let {} do this, or decline to reject it.\n\n{}",
        approval.tool,
        describe(&approval.preview).join("\n")
    );
    ElicitRequest::new(ElicitRequestParams::FormElicitationParams {
        meta: None,
        message,
        requested_schema: ElicitationSchema::new(Default::default()),
    })
}

pub(super) async fn is_open(engine: &Engine, caller: &Caller, approval: &ApprovalView) -> bool {
    engine
        .runs()
        .get(Viewer::Caller(caller), &approval.run_id)
        .await
        .is_ok_and(|run| !run.approvals.is_empty())
}

pub(super) async fn ask(
    approval: &ApprovalView,
    context: &RequestContext<RoleServer>,
) -> Option<ElicitResult> {
    let asking =
        timeout(ANSWER_TIME, context.peer.send_request(ServerRequest::ElicitRequest(question(approval))));
    let ClientResult::ElicitResult(answer) = context.ct.run_until_cancelled(asking).await?.ok()?.ok()? else {
        return None;
    };
    Some(answer)
}

/// What a retry must repeat.
pub(super) fn subject(request: &CallRequest) -> Digest {
    Digest::of_json(json!([
        request.caller.tenant(),
        request.caller.user(),
        request.tool,
        request.arguments,
        request.dry_run
    ]))
}

fn state(engine: &Engine, subject: Digest, approval: &ApprovalId) -> String {
    format!("{approval}.{}", engine.sign_state(json!([subject, approval])))
}

pub(super) fn ask_by_retry(engine: &Engine, subject: Digest, approval: &ApprovalView) -> InputRequiredResult {
    let questions = [(QUESTION.into(), InputRequest::Elicitation(question(approval)))];
    InputRequiredResult::new(Some(questions.into()), Some(state(engine, subject, &approval.id)))
}

/// The approval that a retry is about, and its user's answer.
pub(super) fn retried(
    engine: &Engine,
    subject: Digest,
    brought: &str,
    answers: Option<InputResponses>,
) -> Result<(ApprovalId, Option<ElicitResult>), ErrorData> {
    let ours = |(approval, tag): (&str, &str)| {
        approval
            .parse()
            .ok()
            .filter(|approval: &ApprovalId| engine.verify_state(json!([subject, approval]), tag))
    };
    let approval = brought.split_once('.').and_then(ours).ok_or_else(|| {
        ErrorData::invalid_params("This `requestState` does not belong to this call.", None)
    })?;
    Ok((approval, answers.and_then(|answers| ElicitResult::deserialize(answers.get(QUESTION)?).ok())))
}

/// A dialog that was dismissed decides nothing, and gives `false`. An answer that is sent again counts once.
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
    let (decision, once) =
        (ApprovalDecision { approved, comment: None }, "elicitation".parse::<IdempotencyKey>().ok());
    engine.approvals().decide(caller, &approval.to_string(), &decision, once.as_ref()).await.map(|_| true)
}

/// The reply of a direct call, after its user's answer.
pub(super) async fn settle(
    engine: &Engine,
    caller: &Caller,
    approval: &ApprovalId,
    answer: Option<ElicitResult>,
) -> Result<Result<CallReply, Refusal>, Error> {
    decide(engine, caller, approval, answer).await?;
    engine
        .approvals()
        .wait_after_decision(caller, approval)
        .await?
        .reply
        .ok_or_else(|| Error::internal("the approval is not a direct call's"))
}
