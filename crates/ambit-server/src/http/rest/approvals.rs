//! The `/approvals` routes.

use ambit_engine::{ApprovalDecision, Decided, Engine};
use axum::{Json, extract::State, http::HeaderMap, response::IntoResponse};
use serde::Deserialize;

use super::tools::call_response;
use crate::http::{
    error::HttpResult,
    request::{NoQuery, PathParameter, Query, RequestBody, RequestInfo, headers::idempotency_key},
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "nothing, or an object with `comment`")]
struct DecisionBody {
    comment: Option<String>,
}

pub(super) async fn list(State(engine): State<Engine>, request: RequestInfo, query: Query) -> HttpResult {
    query.allow_only(&["limit", "cursor"])?;
    let cursor: Option<String> = query.get("cursor")?;
    let page = engine.approvals().list(request.viewer()?, query.get("limit")?, cursor.as_deref()).await?;
    Ok(Json(page).into_response())
}

pub(super) async fn show(
    State(engine): State<Engine>,
    PathParameter(id): PathParameter,
    request: RequestInfo,
    _: NoQuery,
) -> HttpResult {
    Ok(Json(engine.approvals().get(request.viewer()?, &id).await?).into_response())
}

pub(super) async fn repeat(
    State(engine): State<Engine>,
    PathParameter(id): PathParameter,
    request: RequestInfo,
    _: NoQuery,
) -> HttpResult {
    call_response(engine.approvals().repeat(request.caller()?, &id, request.id.clone()).await)
}

/// Handles both `approve` and `reject`.
pub(super) async fn decide<const APPROVED: bool>(
    State(engine): State<Engine>,
    PathParameter(id): PathParameter,
    request: RequestInfo,
    _: NoQuery,
    headers: HeaderMap,
    body: RequestBody,
) -> HttpResult {
    let caller = request.caller()?;
    let comment = body.json::<Option<DecisionBody>>()?.and_then(|body| body.comment);
    let decision = ApprovalDecision { approved: APPROVED, comment };
    let key = idempotency_key(&headers)?;
    match engine.approvals().decide_and_wait(caller, &id, &decision, key.as_ref()).await? {
        Decided { reply: Some(reply), .. } if APPROVED => call_response(reply),
        Decided { run, .. } => Ok(Json(run).into_response()),
    }
}
