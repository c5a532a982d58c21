//! The HTTP server. No module imports from a group below its own in this list.

// Settings, shared state and the types that every handler uses.
mod connections;
mod error;
mod notifier;
mod paths;
mod rate_limit;
mod request;
mod spec;
mod sse;
mod state;
mod webhook;

// What happens to a request before and after its handler.
mod connection;
mod middleware;

// The handlers: one module for each protocol or channel. The console reuses parts of `oauth` and `rest`.
mod ag_ui;
mod chat;
mod console;
mod mcp_endpoint;
mod oauth;
mod rest;
mod whatsapp;

mod server;

pub use server::{Routes, Server};
pub use spec::ServerSpec;
pub use whatsapp::{WhatsApp, WhatsAppSpec};
