//! The Model Context Protocol. Only this module knows `rmcp`.

mod agent;
mod confirm;
mod content;
mod handler;
#[cfg(feature = "http")]
mod plain;
mod stdio;
#[cfg(feature = "http")]
mod streamable;
mod tool_list;

pub use content::ATTACHMENT_MARK;
pub use stdio::{Pipes, serve_stdio};
#[cfg(feature = "http")]
pub(crate) use streamable::Streamable;
