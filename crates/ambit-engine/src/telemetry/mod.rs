//! What the operator sees: metrics, spans and health checks.

pub(crate) mod health;
pub(crate) mod metrics;
pub(crate) mod spans;
