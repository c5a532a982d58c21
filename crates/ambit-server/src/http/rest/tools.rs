//! The `/tools` routes.

use ambit_core::long_numbers;
use ambit_engine::{CallReply, CallRequest, Engine, Refusal};
use axum::{
    Json,
    extract::State,
    http::{HeaderMap, StatusCode},
    response::IntoResponse,
};
use serde_json::Value;

use crate::http::{
    error::HttpResult,
    request::{PathParameter, Query, RequestBody, RequestInfo, headers::idempotency_key},
};

pub(super) async fn list(State(engine): State<Engine>, request: RequestInfo) -> HttpResult {
    Ok(Json(engine.snapshot().catalog(request.caller()?)).into_response())
}

pub(super) async fn call(
    State(engine): State<Engine>,
    PathParameter(tool): PathParameter,
    request: RequestInfo,
    query: Query,
    headers: HeaderMap,
    body: RequestBody,
) -> HttpResult {
    query.allow_only(&["dryRun"])?;
    let dry_run = query.flag("dryRun")?;
    // Invalid JSON is passed on as a string, so that the engine refuses and records it like any bad argument.
    let arguments = match body.text()? {
        blank if blank.trim().is_empty() => Value::Null,
        text => long_numbers::parse_arguments(text).unwrap_or_else(|_| text.into()),
    };
    let call = CallRequest {
        request_id: request.id.clone(),
        dry_run,
        idempotency_key: idempotency_key(&headers)?,
        ..CallRequest::new(request.caller()?.clone(), tool, arguments)
    };
    call_response(engine.calls().call(call).await)
}

pub(super) fn call_response(outcome: Result<CallReply, Refusal>) -> HttpResult {
    let reply = outcome.map_err(|refusal| refusal.error)?;
    let status = if reply.approval.is_some() { StatusCode::ACCEPTED } else { StatusCode::OK };
    Ok((status, Json(reply)).into_response())
}
