//! The Model Context Protocol. Only this module knows `rmcp`.

mod agent;
mod confirm;
mod content;
#[cfg(feature = "http")]
mod fast_path;
mod handler;
mod message_context;
#[cfg(feature = "http")]
mod running_calls;
mod stdio;
#[cfg(feature = "http")]
mod streamable;
mod tool_list;

pub use content::ATTACHMENT_MARK;
pub use stdio::{Pipes, serve_stdio};
#[cfg(feature = "http")]
pub(crate) use {
    message_context::{ApprovalLink, MessageContext},
    streamable::StreamableHttp,
};
