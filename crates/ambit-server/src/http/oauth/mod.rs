//! The OAuth 2.1 authorization server of the MCP endpoint. Its pages for people are in the console.

mod client;
mod endpoints;
mod request;
mod token;

pub(super) use endpoints::router;
pub(super) use request::{AuthorizationRequest, settings};
