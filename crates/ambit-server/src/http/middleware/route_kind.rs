//! Which kind of authentication each route requires.

use crate::http::paths::{CONSOLE, CONSOLE_LINKS, MCP_OAUTH_METADATA, OAUTH_METADATA, WHATSAPP};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum RouteKind {
    Public,
    /// A credential is not required, but one that is sent must be valid.
    OptionalCredential,
    RequiredCredential,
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
            Some("/openapi.json") => Self::OptionalCredential,
            Some(WHATSAPP) => Self::WhatsAppWebhook,
            Some(route) if route.starts_with(CONSOLE) && route != CONSOLE_LINKS => Self::ConsolePage,
            Some(_) => Self::RequiredCredential,
        }
    }
}
