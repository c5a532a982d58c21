//! `/capabilities/{name}/…`: the routes that a program's own capabilities add.

use ambit_core::Error;
use ambit_engine::{CallRequest, Engine, RouteInput};
use axum::{
    Json,
    extract::State,
    http::{header, request::Parts},
    response::IntoResponse,
};
use serde_json::Value;

use crate::http::{
    error::{HttpResult, MALFORMED_REQUEST, unknown_route, wrong_method},
    request::{Query, RequestBody, RequestInfo, headers::idempotency_key, path_segments},
};

/// These routes are not in axum's router, because their patterns may overlap: the first one added wins.
pub(super) async fn call(
    State(engine): State<Engine>,
    request: RequestInfo,
    Query(mut parameters): Query,
    body: RequestBody,
    parts: Parts,
) -> HttpResult {
    if !parts.method.is_safe() && idempotency_key(&parts.headers)?.is_some() {
        let message = "This route leaves no record, so it cannot honour `Idempotency-Key`. Call a tool.";
        return Err(Error::new(MALFORMED_REQUEST, message).into());
    }
    let segments = Vec::from_iter(path_segments(&parts.uri));
    let [_, name, path @ ..] = segments.as_slice() else { return Err(unknown_route()) };
    let snapshot = engine.snapshot();
    let capability = snapshot.capabilities.iter().find(|capability| capability.manifest.name == *name);
    let routes = capability.into_iter().flat_map(|capability| &capability.routes);
    let matches: Vec<_> = routes.filter_map(|route| Some((route, route.bind(path)?))).collect();
    if matches.is_empty() {
        return Err(unknown_route());
    }
    let Some((route, from_path)) = matches.iter().find(|(route, _)| route.method == parts.method.as_str())
    else {
        let allowed = Vec::from_iter(matches.iter().map(|(route, _)| route.method)).join(", ");
        return Ok(([(header::ALLOW, allowed)], wrong_method()).into_response());
    };
    parameters.extend(from_path.clone());
    let input = RouteInput { parameters, body: body.json()? };
    let call = CallRequest::new(request.caller()?.clone(), name, Value::Null);
    let output =
        engine.calls().call_route(route, input, CallRequest { request_id: request.id, ..call }).await?;
    Ok(Json(output).into_response())
}
