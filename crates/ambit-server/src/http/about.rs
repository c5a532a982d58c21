//! What a server says about itself.

use ambit_core::{Error, ErrorCode, Issuer, Reason, Scope};
use ambit_engine::Health;
use axum::{
    Extension, Json,
    extract::State,
    http::{HeaderMap, StatusCode, Uri, header},
    response::{IntoResponse, Response},
};
use serde_json::{Value, json};

use super::{
    Visit, openapi,
    routes::{At, METADATA, Reply},
};

const OPERATOR_ONLY: Reason = Reason::new(ErrorCode::Forbidden, "operator_only");

pub(super) async fn ready(State(site): At) -> Response {
    let readiness = site.service.readiness().await;
    let status =
        if readiness.status == Health::NotReady { StatusCode::SERVICE_UNAVAILABLE } else { StatusCode::OK };
    (status, Json(readiness)).into_response()
}

pub(super) async fn version(State(site): At) -> Json<Value> {
    let snapshot = site.service.engine().snapshot();
    let capabilities: Vec<_> = snapshot.capabilities.iter().map(|capability| &capability.manifest).collect();
    Json(json!({ "name": "ambit", "version": env!("CARGO_PKG_VERSION"), "capabilities": capabilities }))
}

pub(super) async fn describe(State(site): At, Extension(visit): Extension<Visit>) -> Json<Value> {
    let gate = site.service.engine().snapshot();
    let tools = match &visit.caller {
        Some(caller) => gate.catalog(caller).tools,
        None => gate.registry.served().map(|tool| tool.listing()).collect(),
    };
    let server = site.settings.public_url.as_ref().map(|url| url.0.as_str().trim_end_matches('/'));
    Json(openapi::document(
        &tools,
        &gate.instructions,
        server,
        &site.authentication.load(),
        visit.may_delegate,
    ))
}

/// RFC 9728.
pub(super) async fn resource_metadata(State(site): At, uri: Uri, headers: HeaderMap) -> Json<Value> {
    let snapshot = site.service.engine().snapshot();
    let tools = snapshot.registry.served();
    let required = || tools.flat_map(|tool| tool.spec.security.required_scopes.clone()).collect();
    let scopes = site.authentication.load().scopes_supported.clone().unwrap_or_else(required);
    let resource = site.base_url(&headers) + uri.path().trim_start_matches(METADATA);
    let scopes = site.authentication.load().scopes_to_ask(scopes.iter().map(Scope::as_str), &resource);
    let mut metadata = json!({ "resource": resource, "bearer_methods_supported": ["header"] });
    let lists = [
        ("authorization_servers", json!(site.authentication.load().authorization_servers)),
        ("scopes_supported", json!(scopes)),
    ];
    for (name, list) in lists.into_iter().filter(|(_, list)| *list != json!([])) {
        metadata[name] = list;
    }
    Json(metadata)
}

/// Metrics cover every tenant. Anyone with a login may hold a token that names none, so that is not enough.
pub(super) async fn metrics(State(site): At, Extension(visit): Extension<Visit>) -> Reply {
    let caller = visit.caller()?;
    let is_the_operators =
        matches!(Issuer::of(caller), Issuer::ApiKey | Issuer::Anonymous) || caller.has_role("operator");
    if caller.tenant().is_some() || !is_the_operators {
        return Err(Error::new(
            OPERATOR_ONLY,
            "Metrics are for the operator. Use an API key that has no tenant.",
        )
        .into());
    }
    let kind = [(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")];
    Ok((kind, site.service.engine().render_metrics().await).into_response())
}
