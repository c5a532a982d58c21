//! What the command line, the server and the library call.

pub(crate) mod approvals;
pub(crate) mod call_request;
pub(crate) mod calls;
pub(crate) mod conversations;
pub(crate) mod engine;
mod health_checks;
mod idempotency;
pub(crate) mod runs;
pub(crate) mod service;
pub(crate) mod usage;
