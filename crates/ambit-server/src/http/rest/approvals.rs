//! The `/approvals` routes.

use ambit_core::Error;
use ambit_engine::{ApprovalDecision, ApprovalPage, Decided, Engine, RunView};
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

pub(super) async fn list(
    State(engine): State<Engine>,
    request: RequestInfo,
    query: Query,
) -> HttpResult<Json<ApprovalPage>> {
    query.allow_only(&["limit", "cursor"])?;
    let cursor: Option<String> = query.get("cursor")?;
    Ok(Json(engine.approvals().list(request.viewer()?, query.get("limit")?, cursor.as_deref()).await?))
}

pub(super) async fn approve(
    State(engine): State<Engine>,
    PathParameter(id): PathParameter,
    request: RequestInfo,
    _: NoQuery,
    headers: HeaderMap,
    body: RequestBody,
) -> HttpResult {
    let Decided { run, reply } = decide(&engine, &id, &request, &headers, &body, true).await?;
    reply.map_or_else(|| Ok(Json(run).into_response()), call_response)
}

pub(super) async fn reject(
    State(engine): State<Engine>,
    PathParameter(id): PathParameter,
    request: RequestInfo,
    _: NoQuery,
    headers: HeaderMap,
    body: RequestBody,
) -> HttpResult<Json<RunView>> {
    Ok(Json(decide(&engine, &id, &request, &headers, &body, false).await?.run))
}

async fn decide(
    engine: &Engine,
    id: &str,
    request: &RequestInfo,
    headers: &HeaderMap,
    body: &RequestBody,
    approved: bool,
) -> Result<Decided, Error> {
    let caller = request.caller()?;
    let comment = body.json::<Option<DecisionBody>>()?.and_then(|body| body.comment);
    let decision = ApprovalDecision { approved, comment };
    let id = engine.approvals().decide(caller, id, &decision, idempotency_key(headers)?.as_ref()).await?;
    engine.approvals().wait_after_decision(caller, &id).await
}
