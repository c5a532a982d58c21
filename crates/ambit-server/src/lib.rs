//! The protocols and channels through which callers reach the engine, with authentication, logs and traces.
//!
//! Each of these heads gives the engine a caller, a tool and arguments, and makes no access decision itself.

#[cfg(feature = "http")]
pub mod auth;
#[cfg(feature = "http")]
pub mod http;
#[cfg(feature = "http")]
mod http_client;
mod mcp;
pub mod observe;
mod streams;

pub use mcp::{ATTACHMENT_MARK, Pipes, serve_stdio};
