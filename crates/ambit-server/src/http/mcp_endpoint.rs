//! `POST /mcp`: hands a request to the MCP transport, and turns its failures into HTTP errors.

use std::sync::Arc;

use ambit_core::{Error, ErrorCode};
use ambit_engine::Refusal;
use axum::{
    Extension, Router,
    body::to_bytes,
    extract::State,
    http::{HeaderMap, header, request::Parts},
    response::Response,
    routing::post,
};

use super::{
    error::{HttpResult, MALFORMED_REQUEST},
    middleware::oauth_challenge::can_step_up,
    request::{RequestBody, RequestInfo},
    state::AppState,
};
use crate::mcp::{ApprovalLink, MessageContext, StreamableHttp};

const MAX_ERROR_BYTES: usize = 4096;

pub(super) fn router(transport: Arc<StreamableHttp>) -> Router<AppState> {
    Router::new().route("/mcp", post(handle_message)).layer(Extension(transport))
}

async fn handle_message(
    State(state): State<AppState>,
    Extension(transport): Extension<Arc<StreamableHttp>>,
    request: RequestInfo,
    body: RequestBody,
    parts: Parts,
) -> HttpResult {
    let caller = request.caller()?;
    let context = MessageContext {
        caller: caller.clone(),
        request_id: request.id.clone(),
        span: request.span.clone(),
        refusal: request.refusal.clone(),
        approval_link: approval_link(&state, &parts.headers),
        _registration: None,
    };
    let response = check_transport_error(transport.handle(context, parts, body.0).await).await?;
    // The load balancer or the client should retry such a call, so it is an HTTP error and not a result for the model.
    let was_not_admitted = |refusal: &Refusal| {
        refusal.run_id.is_none() && matches!(refusal.error.code(), ErrorCode::Busy | ErrorCode::NotReady)
    };
    match request.refusal.get() {
        Some(refusal) if was_not_admitted(refusal) || can_step_up(&state, caller, &refusal.error) => {
            Err(refusal.error.clone().into())
        }
        _ => Ok(response),
    }
}

fn approval_link(state: &AppState, headers: &HeaderMap) -> Option<ApprovalLink> {
    let host = headers.get(header::HOST).map(|host| (header::HOST, host.clone()));
    let server = state.clone();
    let link = move |approval: &_| server.approval_url(&host.iter().cloned().collect(), approval);
    state.settings.console.then(|| Arc::new(link) as _)
}

/// The transport reports its own errors as plain text, and every route must report them as JSON.
async fn check_transport_error(response: Response) -> Result<Response, Error> {
    let status = response.status();
    let content_type = response.headers().get(header::CONTENT_TYPE);
    if status.is_success()
        || content_type.is_some_and(|value| value.as_bytes().starts_with(b"application/json"))
    {
        return Ok(response);
    }
    let body = to_bytes(response.into_body(), MAX_ERROR_BYTES).await.unwrap_or_default();
    let message = String::from_utf8_lossy(&body);
    Err(if status.is_server_error() {
        Error::internal(message)
    } else {
        Error::new(MALFORMED_REQUEST, message)
    })
}
