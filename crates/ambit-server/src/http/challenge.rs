//! `WWW-Authenticate`: where an OAuth client gets a token, and which scopes it must ask for.

use ambit_core::{Caller, Error, Issuer, Reason, Scope, portable::items};
use axum::http::{HeaderValue, StatusCode};
use serde_json::Value;

use super::{Site, routes::MCP_METADATA};

impl Site {
    /// Whether signing in again with more scopes would get this call through.
    pub(super) fn can_step_up(&self, caller: &Caller, error: &Error) -> bool {
        let has_oauth =
            Issuer::of(caller) == Issuer::Jwt || !self.authentication.load().authorization_servers.is_empty();
        has_oauth && *error.reason() == Reason::SCOPE_MISSING
    }

    pub(super) fn challenge(
        &self,
        status: StatusCode,
        refused: Option<(&Caller, &Error)>,
        base: impl Fn() -> String,
    ) -> Option<HeaderValue> {
        let metadata = || format!("resource_metadata=\"{}{MCP_METADATA}\"", base());
        if status == StatusCode::UNAUTHORIZED {
            return format!("Bearer {}", metadata()).try_into().ok();
        }
        let (caller, error) = refused.filter(|(_, error)| *error.reason() == Reason::SCOPE_MISSING)?;
        // A client asks for exactly these, and so would lose any that it holds and that are not listed.
        let missing = items(&error.details()?["scopes"]).iter().filter_map(Value::as_str);
        let scopes = caller
            .scopes()
            .iter()
            .map(Scope::as_str)
            .chain(missing)
            .filter(|scope| !scope.contains(['"', '\\', ' ']));
        let scopes =
            Vec::from_iter(self.authentication.load().scopes_to_ask(scopes, &format!("{}/mcp", base())))
                .join(" ");
        format!("Bearer error=\"insufficient_scope\", scope=\"{scopes}\", {}", metadata()).try_into().ok()
    }
}
