//! The span, log line and metrics of a tool call.

use std::time::Instant;

use ambit_core::{Error, ErrorCode, RequestId};
use tracing::{Span, field::Empty};

use super::metrics::Metrics;

/// `tool` must be a registered name, or a constant.
pub(crate) fn tool_span(tool: &str, request_id: &RequestId) -> Span {
    tracing::info_span!(
        "execute_tool",
        otel.name = format!("execute_tool {tool}"),
        otel.status_code = Empty,
        gen_ai.operation.name = "execute_tool",
        gen_ai.tool.name = tool,
        error.type = Empty,
        %request_id,
    )
}

/// Call this inside the call's span.
pub(crate) fn call_ended(metrics: &Metrics, tool: &str, error: Option<&Error>, began: Instant) {
    metrics.count_call(tool, error.map(Error::code), began.elapsed());
    error.inspect(|error| log_error(error));
}

pub(crate) fn log_error(error: &Error) {
    let reason = error.reason().as_str();
    Span::current().record("otel.status_code", "ERROR").record("error.type", reason);
    match error.cause() {
        Some(cause) if error.code() == ErrorCode::InternalError => {
            tracing::error!(reason, cause, "a call failed")
        }
        Some(cause) => tracing::warn!(reason, cause, "a call failed"),
        None => {}
    }
}
