//! The paths that both a router and the middleware must know.

pub(super) const OAUTH_METADATA: &str = "/.well-known/oauth-protected-resource";
pub(super) const MCP_OAUTH_METADATA: &str = "/.well-known/oauth-protected-resource/mcp";
pub(super) const CONSOLE: &str = "/console";
pub(super) const CONSOLE_LINKS: &str = "/console/links";
pub(super) const WHATSAPP: &str = "/channels/whatsapp";
