//! CORS, and the `Origin` and `Host` checks. With no origin configured, only the server's own pages may call it.

use ambit_core::{Error, ErrorCode, Reason, is_loopback};
use axum::http::{HeaderMap, HeaderValue, Method, header};
use url::{Position, Url};

use super::route_kind::RouteKind;
use crate::http::{request::headers, state::AppState};

const ORIGIN_DENIED: Reason = Reason::new(ErrorCode::Forbidden, "origin_denied");

pub(super) fn is_preflight(method: &Method, headers: &HeaderMap) -> bool {
    method == Method::OPTIONS && headers.contains_key(header::ACCESS_CONTROL_REQUEST_METHOD)
}

/// Stops cross-site requests, and DNS rebinding against a server that has no authentication.
pub(super) fn check_origin(state: &AppState, headers: &HeaderMap, kind: RouteKind) -> Result<(), Error> {
    let is_anonymous = state.authentication.load().anonymous.is_some();
    if !is_anonymous && !headers.contains_key(header::ORIGIN) {
        return Ok(());
    }
    let host = headers::host(headers);
    if is_anonymous && !host.as_ref().is_some_and(is_loopback) {
        return Err(Error::new(
            ORIGIN_DENIED,
            "Authentication is off, so this server answers only to localhost.",
        ));
    }
    let authority = |url: &Url| url[Position::BeforeHost..Position::AfterPort].to_owned();
    let is_allowed = |origin: Url| {
        let is_same_origin = |host: &Url| match kind {
            // A rebound host name gets none of the console's cookies, so any name is safe. The scheme is ignored,
            // because a proxy may have terminated TLS.
            _ if kind.uses_cookie() => authority(host) == authority(&origin),
            _ => is_loopback(host) && host.origin() == origin.origin(),
        };
        is_configured(state, &origin, kind)
            || state.settings.public_url.as_ref().is_some_and(|own| own.0.origin() == origin.origin())
            || host.as_ref().is_some_and(is_same_origin)
    };
    if headers.get_all(header::ORIGIN).iter().all(|value| parse_origin(value).is_some_and(is_allowed)) {
        return Ok(());
    }
    let message = "This origin is not allowed. The operator lists origins in `server.allowed_origins`.";
    Err(Error::new(ORIGIN_DENIED, message))
}

/// The headers that let a configured origin read the response. They never allow cookies.
pub(super) fn response_headers(state: &AppState, request: &HeaderMap, kind: RouteKind) -> HeaderMap {
    let is_allowed = |origin: &&HeaderValue| {
        parse_origin(origin).is_some_and(|origin| is_configured(state, &origin, kind))
    };
    let Some(origin) = request.get(header::ORIGIN).filter(is_allowed) else { return HeaderMap::new() };
    let fixed = [
        (header::VARY, "origin"),
        (header::ACCESS_CONTROL_ALLOW_METHODS, "GET, POST"),
        (header::ACCESS_CONTROL_EXPOSE_HEADERS, "x-request-id, retry-after, www-authenticate"),
        (header::ACCESS_CONTROL_MAX_AGE, "600"),
    ];
    let mut response =
        HeaderMap::from_iter(fixed.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response.insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, origin.clone());
    if let Some(requested) = request.get(header::ACCESS_CONTROL_REQUEST_HEADERS) {
        response.insert(header::ACCESS_CONTROL_ALLOW_HEADERS, requested.clone());
    }
    response
}

/// `server.allowed_origins` does not apply to the console.
fn is_configured(state: &AppState, origin: &Url, kind: RouteKind) -> bool {
    !kind.uses_cookie() && state.settings.allowed_origins.iter().any(|allowed| allowed.0 == origin.origin())
}

fn parse_origin(origin: &HeaderValue) -> Option<Url> {
    Url::parse(origin.to_str().ok()?).ok()
}
