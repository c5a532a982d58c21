//! Which kind of authentication each route requires.

use crate::http::paths::{
    AUTHORIZATION_SERVER_METADATA, CHAT_SCRIPT, CHAT_TOKENS, CONSOLE, CONSOLE_API, CONSOLE_LINKS,
    MCP_OAUTH_METADATA, OAUTH_METADATA, WHATSAPP,
};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum RouteKind {
    Public,
    /// A credential is not required, but one that is sent must be valid.
    OptionalCredential,
    RequiredCredential,
    /// It also takes a chat token.
    Chat,
    /// It also takes an access token of Ambit's own authorization server.
    Mcp,
    /// A chat route for the console. It takes the session cookie, with the CSRF token as its credential.
    ConsoleApi,
    /// The session cookie identifies the caller. Without one, the console redirects to its sign-in page.
    ConsolePage,
    /// The handler checks the signature of the body.
    WhatsAppWebhook,
}

impl RouteKind {
    /// `route` is the matched template, or `None` for a 404. A route that is not listed here requires a credential.
    pub(super) fn of(route: Option<&str>) -> Self {
        match route {
            None | Some("/health" | "/ready" | "/version" | OAUTH_METADATA | MCP_OAUTH_METADATA) => {
                Self::Public
            }
            Some(route)
                if route == CHAT_SCRIPT || is_under(route, &["/oauth/", AUTHORIZATION_SERVER_METADATA]) =>
            {
                Self::Public
            }
            Some("/mcp") => Self::Mcp,
            Some("/runs/{id}/events" | "/runs/{id}/cancel" | "/runs/{id}/undo" | "/runs/{id}/feedback") => {
                Self::Chat
            }
            Some(route)
                if route != CHAT_TOKENS && is_under(route, &["/chat/", "/conversations", "/approvals/"]) =>
            {
                Self::Chat
            }
            Some(route) if route.starts_with(CONSOLE_API) => Self::ConsoleApi,
            Some("/openapi.json") => Self::OptionalCredential,
            Some(WHATSAPP) => Self::WhatsAppWebhook,
            Some(route) if route.starts_with(CONSOLE) && route != CONSOLE_LINKS => Self::ConsolePage,
            Some(_) => Self::RequiredCredential,
        }
    }

    pub(super) fn uses_cookie(self) -> bool {
        matches!(self, Self::ConsolePage | Self::ConsoleApi)
    }
}

fn is_under(route: &str, prefixes: &[&str]) -> bool {
    prefixes.iter().any(|prefix| route.starts_with(prefix))
}
