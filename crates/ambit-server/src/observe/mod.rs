//! Logs and traces. Background threads write both, and drop entries if they fall behind.

mod environment;
mod log;
mod redact;
mod setup;
#[cfg(feature = "otlp")]
mod trace;

pub use environment::{exports_traces, variable};
pub use redact::{looks_secret, redacted};
pub use setup::{ObservabilityGuard, start};
#[cfg(feature = "otlp")]
pub(crate) use trace::follow_trace;

#[cfg(not(feature = "otlp"))]
pub(crate) fn follow_trace(_: &tracing::Span, _: Option<&str>) {}
