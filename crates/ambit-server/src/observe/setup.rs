//! Installs the process's `tracing` subscriber and panic hook.

use std::{
    io::{self, IsTerminal},
    panic,
};

use tracing::Level;
use tracing_appender::non_blocking::{NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::{
    EnvFilter,
    filter::{FilterExt, filter_fn},
    prelude::*,
};

#[cfg(feature = "otlp")]
use super::trace;
use super::{environment::variable, log};

const MAX_QUEUED_LINES: usize = 8192;

/// Flushes the remaining logs and traces when it is dropped.
pub struct ObservabilityGuard {
    #[cfg(feature = "otlp")]
    _traces: Option<trace::TraceExporter>,
    _log: WorkerGuard,
}

/// Logs to standard error, at `level` unless `AMBIT_LOG` says otherwise. A subscriber that the program
/// has set already is left alone. Call it outside a runtime.
pub fn start(level: Level) -> ObservabilityGuard {
    let (writer, _log) = NonBlockingBuilder::default()
        .buffered_lines_limit(MAX_QUEUED_LINES)
        .finish(log::BatchedStderr::new());
    let wanted = variable("AMBIT_LOG").or_else(|| variable("RUST_LOG")).unwrap_or_default();
    let levels = EnvFilter::builder().with_default_directive(level.into()).parse_lossy(wanted);
    // Below the error level, these libraries log whole messages, with arguments, rows and headers.
    let logs_content = |target: &str| {
        ["hyper", "reqwest", "h2", "tokio_postgres"].iter().any(|name| target.starts_with(name))
    };
    // The errors of `rmcp` quote URLs, which may hold a secret. `graphile_worker` logs an outage again for every job.
    let is_muted = |target: &str| ["rmcp", "graphile_worker"].iter().any(|name| target.starts_with(name));
    let without_content = filter_fn(move |event| {
        !event.is_span()
            && !is_muted(event.target())
            && (!logs_content(event.target()) || *event.level() == Level::ERROR)
    });
    // Spans with a request id are always enabled, so that lines of any level can include it.
    let spans = filter_fn(|span| span.is_span() && span.fields().field(log::REQUEST_ID_FIELD).is_some());
    let layer = log::LogLayer { writer, is_terminal: io::stderr().is_terminal() };
    let filter = levels.and(without_content).or(spans);
    let subscriber = tracing_subscriber::registry().with(layer.with_filter(filter));

    #[cfg(feature = "otlp")]
    let (exporter, export_error) = trace::TraceExporter::from_environment()
        .map_or_else(|error| (None, Some(error)), |exporter| (exporter, None));
    #[cfg(feature = "otlp")]
    let subscriber = subscriber.with(exporter.as_ref().map(trace::TraceExporter::layer));
    if subscriber.try_init().is_ok() {
        panic::set_hook(Box::new(|panic| tracing::error!("{panic}")));
    }
    #[cfg(feature = "otlp")]
    export_error.inspect(|cause| tracing::warn!(%cause, "traces are not exported"));
    ObservabilityGuard {
        #[cfg(feature = "otlp")]
        _traces: exporter,
        _log,
    }
}
