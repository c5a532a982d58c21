//! The `WWW-Authenticate` header, which tells an OAuth client where to get a token and which scopes to ask for.

use ambit_core::{Caller, Error, Issuer, Reason, Scope, portable::items};
use axum::http::{HeaderValue, StatusCode};
use serde_json::Value;

use crate::http::{paths::MCP_OAUTH_METADATA, state::AppState};

/// Whether the call would succeed if the caller signed in again with more scopes.
pub(in crate::http) fn can_step_up(state: &AppState, caller: &Caller, error: &Error) -> bool {
    let authentication = state.authentication.load();
    let has_oauth = Issuer::of(caller) == Issuer::Jwt
        || authentication.is_authorization_server()
        || !authentication.authorization_servers.is_empty();
    has_oauth && *error.reason() == Reason::SCOPE_MISSING
}

pub(super) fn www_authenticate(
    state: &AppState,
    status: StatusCode,
    refused: Option<(&Caller, &Error)>,
    base_url: impl Fn() -> String,
) -> Option<HeaderValue> {
    let metadata = || format!("resource_metadata=\"{}{MCP_OAUTH_METADATA}\"", base_url());
    if status == StatusCode::UNAUTHORIZED {
        return format!("Bearer {}", metadata()).try_into().ok();
    }
    let (caller, error) = refused.filter(|(_, error)| *error.reason() == Reason::SCOPE_MISSING)?;
    // The client asks for exactly the listed scopes, so the list must include those that it already has.
    let held = caller.scopes().iter().map(Scope::as_str);
    let missing = items(&error.details()?["scopes"]).iter().filter_map(Value::as_str);
    let scopes = held.chain(missing).filter(|scope| !scope.contains(['"', '\\', ' ']));
    let scopes = state.authentication.load().scopes_to_request(scopes, &format!("{}/mcp", base_url()));
    let scopes = Vec::from_iter(scopes).join(" ");
    format!("Bearer error=\"insufficient_scope\", scope=\"{scopes}\", {}", metadata()).try_into().ok()
}
