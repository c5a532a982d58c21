//! Errors as HTTP responses.

use ambit_core::{Error, ErrorCode, ErrorEnvelope, Reason, RequestId};
use axum::{
    Json,
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};

pub(super) const MALFORMED_REQUEST: Reason = Reason::new(ErrorCode::BadRequest, "malformed_request");
const METHOD_NOT_ALLOWED: Reason = Reason::new(ErrorCode::BadRequest, "method_not_allowed");
const REQUEST_STALLED: Reason = Reason::new(ErrorCode::BadRequest, "request_stalled");
const UNAUTHORIZED: Reason = Reason::new(ErrorCode::Unauthorized, "unauthorized");
const UNKNOWN_ROUTE: Reason = Reason::new(ErrorCode::NotFound, "unknown_route");

pub(super) type HttpResult<T = Response> = Result<T, HttpError>;

/// A handler's error. It travels in the response's extensions to the middleware, which knows the request id and
/// writes the JSON body.
#[derive(Clone)]
pub(super) struct HttpError {
    pub(super) error: Error,
    pub(super) retry_after: Option<u64>,
}

impl From<Error> for HttpError {
    fn from(error: Error) -> Self {
        let retry_after = matches!(error.code(), ErrorCode::Busy | ErrorCode::NotReady).then_some(1);
        Self { error, retry_after }
    }
}

impl IntoResponse for HttpError {
    fn into_response(self) -> Response {
        let mut response = self.status().into_response();
        response.extensions_mut().insert(self);
        response
    }
}

impl HttpError {
    pub(super) fn status(&self) -> StatusCode {
        // No error code maps to 405, but MCP clients rely on that status.
        if *self.error.reason() == METHOD_NOT_ALLOWED {
            return StatusCode::METHOD_NOT_ALLOWED;
        }
        StatusCode::from_u16(self.error.code().http_status()).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR)
    }

    pub(super) fn into_json_response(self, request_id: RequestId) -> Response {
        let retry_after = self.retry_after.map(|seconds| [(header::RETRY_AFTER, seconds)]);
        (self.status(), retry_after, Json(ErrorEnvelope::new(self.error, request_id))).into_response()
    }
}

pub(super) fn request_stalled() -> Error {
    Error::new(REQUEST_STALLED, "The request did not arrive in time. Send it again, whole.")
}

/// Every bad credential gets this same error, so that the client cannot learn what was wrong with it.
pub(super) fn unauthorized() -> Error {
    Error::new(UNAUTHORIZED, "Send a valid credential, as `Authorization: Bearer` or `x-api-key`.")
}

pub(super) fn unknown_route() -> HttpError {
    Error::new(UNKNOWN_ROUTE, "There is no such route. Start at /tools, /runs, /approvals or /mcp.").into()
}

pub(super) fn wrong_method() -> HttpError {
    let message = "This route does not take that method. The `Allow` header lists those that it does.";
    Error::new(METHOD_NOT_ALLOWED, message).into()
}
