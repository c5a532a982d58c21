//! The steps of every request: id, CORS, authentication, limits, the handler, and then the response's headers and log.

use std::{net::Ipv4Addr, sync::Arc};

use ambit_core::{Error, ErrorCode, RequestId};
use ambit_engine::new_request_id;
use axum::{
    body::Body,
    extract::{MatchedPath, Request, State},
    http::{HeaderMap, HeaderValue, StatusCode, header},
    middleware::Next,
    response::{IntoResponse, Response},
};
use tracing::{Instrument, field::Empty};

use super::{
    access_log::AccessLogEntry,
    authenticate::authenticate_request,
    body_limit::read_body,
    cors::{self, check_origin},
    oauth_challenge::www_authenticate,
    permit::RequestPermit,
    route_kind::RouteKind,
};
use crate::{
    http::{
        connection::PeerAddress,
        error::{HttpError, HttpResult},
        request::{RequestBody, RequestInfo, headers},
        state::AppState,
    },
    observe::follow_trace,
};

pub(in crate::http) async fn handle_request(
    State(state): State<AppState>,
    request: Request,
    next: Next,
) -> Response {
    let request_id = headers::request_id(request.headers()).unwrap_or_else(new_request_id);
    let route = request.extensions().get::<MatchedPath>().cloned();
    let route = route.as_ref().map(MatchedPath::as_str);
    let span = tracing::info_span!(
        "request",
        otel.name = route.unwrap_or("unknown"),
        otel.kind = "server",
        http.route = route,
        http.response.status_code = Empty,
        %request_id,
    );
    follow_trace(&span, request.headers().get("traceparent").and_then(|value| value.to_str().ok()));
    let peer = request.extensions().get::<PeerAddress>().map_or(Ipv4Addr::UNSPECIFIED.into(), |peer| peer.0);
    let info = RequestInfo {
        id: request_id,
        caller: None,
        may_delegate: false,
        client_address: headers::client_address(request.headers(), peer, state.settings.trusted_proxies),
        span: span.clone(),
        refusal: Arc::default(),
    };
    respond(&state, request, route, info, next).instrument(span).await
}

async fn respond(
    state: &AppState,
    request: Request,
    route: Option<&str>,
    mut info: RequestInfo,
    next: Next,
) -> Response {
    let (mut parts, body) = request.into_parts();
    let method = parts.method.clone();
    let host = parts.headers.get(header::HOST).cloned();
    let kind = RouteKind::of(route);
    let mut log_entry = AccessLogEntry::new(state.engine().metrics(), &info, &method, route);
    let cors_headers = cors::response_headers(state, &parts.headers, kind);
    // A browser sends no credential with a preflight request.
    let is_preflight = !cors_headers.is_empty() && cors::is_preflight(&method, &parts.headers);

    let mut permit = if is_preflight {
        RequestPermit::acquire(state, None)
    } else {
        admit(state, &parts.headers, kind, &mut info, &mut log_entry).await
    };
    let body = read_body(state, body, kind, permit.as_mut().ok()).await;
    // A tenant that is over its share of open requests must not keep the connection either.
    let must_close =
        body.is_err() || permit.as_ref().is_err_and(|refused| refused.error.code() == ErrorCode::Busy);
    let response = match (permit, body) {
        (Err(refused), _) => refused.into_response(),
        (_, Err(error)) => HttpError::from(error).into_response(),
        _ if is_preflight => StatusCode::NO_CONTENT.into_response(),
        (Ok(permit), Ok(body)) => {
            parts.extensions.insert(info.clone());
            parts.extensions.insert(RequestBody(body));
            state.engine().calls().gather_requests().await;
            permit.attach_to_response(&method, next.run(Request::from_parts(parts, Body::empty())).await)
        }
    };

    let (mut response, error) = render_error(response, &info.id);
    let base_url = || state.base_url(&host.iter().map(|host| (header::HOST, host.clone())).collect());
    let challenge =
        www_authenticate(state, response.status(), info.caller.as_ref().zip(error.as_ref()), base_url);
    add_standard_headers(response.headers_mut(), &info.id, must_close);
    response.headers_mut().extend(challenge.map(|challenge| (header::WWW_AUTHENTICATE, challenge)));
    response.headers_mut().extend(cors_headers);
    log_entry.finish(response.status(), error.or_else(|| Some(info.refusal.get()?.error.clone())));
    response
}

/// Runs the checks that need only the headers, and puts the caller into `info`.
async fn admit(
    state: &AppState,
    headers: &HeaderMap,
    kind: RouteKind,
    info: &mut RequestInfo,
    log_entry: &mut AccessLogEntry<'_>,
) -> HttpResult<RequestPermit> {
    check_origin(state, headers, kind)?;
    if let Some(mut principal) = authenticate_request(state, headers, kind, info.client_address).await? {
        // Set before the next checks, so that the log says whose request they refused.
        log_entry.fingerprint = principal.fingerprint.clone();
        log_entry.tenant = principal.identity.tenant.clone();
        let chooses_tenant = principal.tenants().next().is_some();
        if chooses_tenant {
            principal = principal.in_tenant(headers::tenant(headers)?.as_ref())?;
        }
        // A credential that may not delegate is forbidden, even if its delegation headers are malformed too.
        let delegation =
            if headers::names_a_user(headers) || (headers::names_a_tenant(headers) && !chooses_tenant) {
                principal.check_may_delegate()?;
                Some(headers::delegation(headers)?)
            } else {
                None
            };
        info.may_delegate = delegation.is_none() && principal.check_may_delegate().is_ok();
        let caller = principal.into_caller(delegation, headers::time_zone(headers)?)?;
        log_entry.tenant = caller.tenant().cloned();
        state.rate_limits.count_request(&caller)?;
        info.caller = Some(caller);
    }
    RequestPermit::acquire(state, info.caller.as_ref())
}

/// If the response carries an [`HttpError`], writes its JSON body and returns the error too.
fn render_error(mut response: Response, request_id: &RequestId) -> (Response, Option<Error>) {
    let Some(failure) = response.extensions_mut().remove::<HttpError>() else { return (response, None) };
    let error = failure.error.clone();
    let allow = response.headers_mut().remove(header::ALLOW).map(|allow| [(header::ALLOW, allow)]);
    ((allow, failure.into_json_response(request_id.clone())).into_response(), Some(error))
}

fn add_standard_headers(response: &mut HeaderMap, request_id: &RequestId, must_close: bool) {
    if let Ok(id) = request_id.as_str().try_into() {
        response.insert(headers::REQUEST_ID, id);
    }
    // Only the chat's script may be cached.
    if response.get(header::CACHE_CONTROL).is_none_or(|own| !own.as_bytes().starts_with(b"public")) {
        response.insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    }
    response.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    if must_close {
        response.insert(header::CONNECTION, HeaderValue::from_static("close"));
    }
}
