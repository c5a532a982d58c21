//! The routes that describe the server: health, version, metrics, OpenAPI and OAuth metadata.

use ambit_core::{Error, ErrorCode, Issuer, Reason, Scope};
use ambit_engine::{Engine, Health};
use axum::{
    Json,
    extract::State,
    http::{HeaderMap, StatusCode, Uri, header},
    response::IntoResponse,
};
use serde_json::{Value, json};

use super::openapi;
use crate::http::{error::HttpResult, paths::OAUTH_METADATA, request::RequestInfo, state::AppState};

const OPERATOR_ONLY: Reason = Reason::new(ErrorCode::Forbidden, "operator_only");

pub(super) async fn health() -> Json<Value> {
    Json(json!({ "status": "ok" }))
}

pub(super) async fn ready(State(state): State<AppState>) -> impl IntoResponse {
    let readiness = state.service.readiness().await;
    let status =
        if readiness.status == Health::NotReady { StatusCode::SERVICE_UNAVAILABLE } else { StatusCode::OK };
    (status, Json(readiness))
}

pub(super) async fn version(State(engine): State<Engine>) -> Json<Value> {
    let snapshot = engine.snapshot();
    let capabilities: Vec<_> = snapshot.capabilities.iter().map(|capability| &capability.manifest).collect();
    Json(json!({ "name": "ambit", "version": env!("CARGO_PKG_VERSION"), "capabilities": capabilities }))
}

pub(super) async fn openapi_document(State(state): State<AppState>, request: RequestInfo) -> Json<Value> {
    let snapshot = state.engine().snapshot();
    let tools = match &request.caller {
        Some(caller) => snapshot.catalog(caller).tools,
        None => snapshot.registry.served().map(|tool| tool.listing()).collect(),
    };
    let server = state.settings.public_url.as_ref().map(|url| url.0.as_str().trim_end_matches('/'));
    let authentication = state.authentication.load();
    Json(openapi::document(&tools, &snapshot.instructions, server, &authentication, request.may_delegate))
}

/// The protected resource metadata of RFC 9728.
pub(super) async fn oauth_metadata(
    State(state): State<AppState>,
    uri: Uri,
    headers: HeaderMap,
) -> Json<Value> {
    let snapshot = state.engine().snapshot();
    let authentication = state.authentication.load();
    let tools = snapshot.registry.served();
    let required = || tools.flat_map(|tool| tool.spec.security.required_scopes.clone()).collect();
    let scopes = authentication.scopes_supported.clone().unwrap_or_else(required);
    let resource = state.base_url(&headers) + uri.path().trim_start_matches(OAUTH_METADATA);
    let mut scopes = authentication.scopes_to_request(scopes.iter().map(Scope::as_str), &resource);
    let mut servers = authentication.authorization_servers.clone();
    if authentication.is_authorization_server() {
        // Clients take the first.
        servers.insert(0, state.base_url(&headers));
        scopes.extend(["read", Scope::WRITE].map(Into::into));
    }
    let mut metadata = json!({ "resource": resource, "bearer_methods_supported": ["header"] });
    if !servers.is_empty() {
        metadata["authorization_servers"] = json!(servers);
    }
    if !scopes.is_empty() {
        metadata["scopes_supported"] = json!(scopes);
    }
    Json(metadata)
}

/// Metrics cover every tenant. Having no tenant is not enough to read them, because any user may hold such a token.
pub(super) async fn metrics(State(engine): State<Engine>, request: RequestInfo) -> HttpResult {
    let caller = request.caller()?;
    let is_operator =
        matches!(Issuer::of(caller), Issuer::ApiKey | Issuer::Anonymous) || caller.has_role("operator");
    if caller.tenant().is_some() || !is_operator {
        let message = "Metrics are for the operator. Use an API key that has no tenant.";
        return Err(Error::new(OPERATOR_ONLY, message).into());
    }
    let content_type = [(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")];
    Ok((content_type, engine.render_metrics().await).into_response())
}
