//! `POST /oauth/token` and `POST /oauth/revoke`.

use std::collections::HashMap;

use ambit_core::{Digest, Issuer};
use axum::{
    Json,
    extract::State,
    http::{HeaderMap, StatusCode},
    response::{IntoResponse, Response},
};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use serde_json::json;

use super::request::{is_own_resource, settings};
use crate::http::{
    connections::{ACCESS_TOKEN_LIFETIME, CodeProof, Connections, TokenKind},
    error::HttpResult,
    request::{RequestBody, RequestInfo},
    state::AppState,
};

/// An error in the format that OAuth clients read.
pub(super) fn oauth_error(error: &str, description: &str) -> Response {
    (StatusCode::BAD_REQUEST, Json(json!({ "error": error, "error_description": description })))
        .into_response()
}

struct Form(HashMap<String, String>);

impl Form {
    fn of(RequestBody(body): &RequestBody) -> Self {
        Self(url::form_urlencoded::parse(body).into_owned().collect())
    }

    /// Empty if it is missing.
    fn get(&self, name: &str) -> &str {
        self.0.get(name).map_or("", String::as_str)
    }

    fn digest(&self, name: &str) -> Digest {
        Digest::of(&[self.get(name).as_bytes()])
    }

    /// OAuth 2.1 lets a client leave the redirect URI out, because PKCE does its job.
    fn proves(&self, proof: &CodeProof) -> bool {
        BASE64_URL_SAFE_NO_PAD.encode(self.digest("code_verifier").as_bytes()) == proof.challenge
            && (self.get("redirect_uri").is_empty() || self.digest("redirect_uri") == proof.redirect_uri)
    }
}

pub(super) async fn issue(
    State(state): State<AppState>,
    request: RequestInfo,
    headers: HeaderMap,
    body: RequestBody,
) -> HttpResult {
    settings(&state)?;
    let form = Form::of(&body);
    let (kind, parameter) = match form.get("grant_type") {
        "authorization_code" => (TokenKind::Code, "code"),
        "refresh_token" => (TokenKind::Refresh, "refresh_token"),
        _ => {
            return Ok(oauth_error(
                "unsupported_grant_type",
                "Use `authorization_code` or `refresh_token`, in a form.",
            ));
        }
    };
    if !is_own_resource(&state, &headers, form.get("resource")) {
        return Ok(oauth_error("invalid_target", "The `resource` is not this server."));
    }
    let connections = Connections(state.engine());
    let valid = connections.open(kind, form.get(parameter)).await?.filter(|(token, connection)| {
        let caller = Issuer::Delegate.issue_stored(connection.caller.clone());
        connection.client.digest == form.digest("client_id")
            && token.proof.as_ref().is_none_or(|proof| form.proves(proof))
            && state.engine().snapshot().api_keys.confirm(&caller).is_ok()
    });
    match valid {
        Some((token, connection)) if connections.use_once(&token, &connection).await? => Ok(Json(json!({
            "access_token": connections.issue(TokenKind::Access, &connection, None).await?,
            "token_type": "Bearer",
            "expires_in": ACCESS_TOKEN_LIFETIME.as_secs(),
            "refresh_token": connections.issue(TokenKind::Refresh, &connection, None).await?,
            "scope": connection.scope(),
        }))
        .into_response()),
        _ => {
            state.rate_limits.count_failed_sign_in(request.client_address)?;
            Ok(oauth_error(
                "invalid_grant",
                "It is used, expired or revoked, or does not belong to this request.",
            ))
        }
    }
}

/// RFC 7009. Either of a connection's tokens ends it, and an unknown one is no error.
pub(super) async fn revoke(State(state): State<AppState>, body: RequestBody) -> HttpResult<StatusCode> {
    settings(&state)?;
    let connections = Connections(state.engine());
    for kind in [TokenKind::Access, TokenKind::Refresh] {
        if let Some((_, connection)) = connections.open(kind, Form::of(&body).get("token")).await? {
            connections.revoke(&connection).await?;
        }
    }
    Ok(StatusCode::OK)
}
