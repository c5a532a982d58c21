//! The middleware around every handler. `pipeline` runs the other modules in order.

mod access_log;
pub(super) mod authenticate;
mod body_limit;
pub(super) mod chat_token;
mod cors;
pub(super) mod oauth_challenge;
mod permit;
mod pipeline;
mod route_kind;
pub(super) mod session;

pub(super) use pipeline::handle_request;
