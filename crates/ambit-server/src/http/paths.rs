//! The paths that both a router and the middleware must know.

pub(super) const OAUTH_METADATA: &str = "/.well-known/oauth-protected-resource";
pub(super) const MCP_OAUTH_METADATA: &str = "/.well-known/oauth-protected-resource/mcp";
pub(super) const CONSOLE: &str = "/console";
pub(super) const CONSOLE_LINKS: &str = "/console/links";
pub(super) const WHATSAPP: &str = "/channels/whatsapp";
/// Where the console's chat reaches the chat's routes with its session.
pub(super) const CONSOLE_API: &str = "/console/api";
pub(super) const CHAT_SCRIPT: &str = "/chat.js";
pub(super) const CHAT_TOKENS: &str = "/chat/tokens";
pub(super) const AUTHORIZATION_SERVER_METADATA: &str = "/.well-known/oauth-authorization-server";
