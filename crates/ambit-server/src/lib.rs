//! The heads that speak a protocol. Each hands the gate a caller, a tool and arguments, and holds no rule.

#[cfg(feature = "http")]
pub mod auth;
#[cfg(feature = "http")]
pub mod http;
mod mcp;
pub mod observe;
mod streams;

pub use mcp::{ATTACHMENT_MARK, Pipes, serve_stdio};
