//! The routes that OAuth clients call, and those with which a user or their app manages connections.

use axum::{
    Json, Router,
    extract::State,
    http::{HeaderMap, StatusCode},
    response::IntoResponse,
    routing::{get, post},
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    client::ClientMetadata,
    request::settings,
    token::{self, oauth_error},
};
use crate::http::middleware::session::sign_out_everywhere;
use crate::http::{
    connections::{Connection, Connections},
    error::HttpResult,
    paths::AUTHORIZATION_SERVER_METADATA,
    request::{NoQuery, RequestBody, RequestInfo},
    state::AppState,
};

const GRANT_TYPES: [&str; 2] = ["authorization_code", "refresh_token"];

pub(in crate::http) fn router() -> Router<AppState> {
    Router::new()
        .route(AUTHORIZATION_SERVER_METADATA, get(metadata))
        // RFC 8414 puts the issuer's own path after the well-known one.
        .route(&format!("{AUTHORIZATION_SERVER_METADATA}/{{*prefix}}"), get(metadata))
        .route("/oauth/register", post(register))
        .route("/oauth/token", post(token::issue))
        .route("/oauth/revoke", post(token::revoke))
        .route("/connections", get(list_connections))
        .route("/connections/revoke", post(revoke_connections))
}

/// RFC 8414.
async fn metadata(State(state): State<AppState>, headers: HeaderMap) -> HttpResult<Json<Value>> {
    settings(&state)?;
    let issuer = state.base_url(&headers);
    Ok(Json(json!({
        "issuer": issuer,
        "authorization_endpoint": format!("{issuer}/console/authorize"),
        "token_endpoint": format!("{issuer}/oauth/token"),
        "registration_endpoint": format!("{issuer}/oauth/register"),
        "revocation_endpoint": format!("{issuer}/oauth/revoke"),
        "scopes_supported": ["read", "write"],
        "response_types_supported": ["code"],
        "response_modes_supported": ["query"],
        "grant_types_supported": GRANT_TYPES,
        "code_challenge_methods_supported": ["S256"],
        "token_endpoint_auth_methods_supported": ["none"],
        "revocation_endpoint_auth_methods_supported": ["none"],
        "client_id_metadata_document_supported": true,
        "authorization_response_iss_parameter_supported": true,
    })))
}

/// RFC 7591. A client that asks for a secret is told that it has none.
async fn register(State(state): State<AppState>, body: RequestBody) -> HttpResult {
    settings(&state)?;
    let client: ClientMetadata = match body.json() {
        Ok(client) => client,
        Err(error) => return Ok(oauth_error("invalid_client_metadata", error.message())),
    };
    if let Err(why) = client.check_redirects() {
        return Ok(oauth_error("invalid_redirect_uri", &why));
    }
    let registered = json!({
        "client_id": client.register(state.engine())?,
        "client_id_issued_at": state.engine().ledger().now().as_second(),
        "client_name": client.name(),
        "redirect_uris": client.redirect_uris,
        "grant_types": GRANT_TYPES,
        "response_types": ["code"],
        "token_endpoint_auth_method": "none",
    });
    Ok((StatusCode::CREATED, Json(registered)).into_response())
}

async fn list_connections(
    State(state): State<AppState>,
    request: RequestInfo,
    _: NoQuery,
) -> HttpResult<Json<Value>> {
    let shown = |connection: &Connection| {
        let Connection { client, created_at, expires_at, .. } = connection;
        json!({
            "id": connection.id(), "client": client.name, "host": client.host, "scope": connection.scope(),
            "createdAt": created_at, "expiresAt": expires_at,
        })
    };
    let connections = Connections(state.engine()).of(request.caller()?).await?;
    Ok(Json(json!({ "connections": Value::from_iter(connections.iter().map(shown)) })))
}

async fn revoke_connections(
    State(state): State<AppState>,
    request: RequestInfo,
    _: NoQuery,
    body: RequestBody,
) -> HttpResult<Json<Value>> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields, expecting = "nothing, or an object with `id`")]
    struct Revocation {
        id: Option<String>,
    }

    let id = body.json::<Option<Revocation>>()?.and_then(|body| body.id);
    let caller = request.caller()?;
    // Otherwise a browser that is still signed in could connect a client again.
    if id.is_none() {
        sign_out_everywhere(state.engine(), caller.identity(), state.settings.session_lifetime()).await?;
    }
    let revoked = Connections(state.engine()).revoke_own(caller, id.as_deref()).await?;
    Ok(Json(json!({ "revoked": revoked })))
}
