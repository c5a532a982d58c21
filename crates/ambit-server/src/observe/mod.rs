//! Logs and traces. Both are handed to threads of their own, and dropped if those fall behind.

mod log;
mod redact;
#[cfg(feature = "otlp")]
mod trace;

use std::{
    env,
    io::{self, IsTerminal},
    panic,
};

pub use redact::{looks_secret, redacted};
#[cfg(feature = "otlp")]
pub(crate) use trace::follow_trace;
use tracing::Level;
use tracing_appender::non_blocking::{NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::{
    EnvFilter,
    filter::{FilterExt, filter_fn},
    prelude::*,
};

const UNWRITTEN_LINES: usize = 8192;

/// Sends what is left when it is dropped.
pub struct Observation {
    #[cfg(feature = "otlp")]
    _traces: Option<trace::Exporting>,
    _log: WorkerGuard,
}

/// Logs to standard error, at `level` unless `AMBIT_LOG` says otherwise. A subscriber that the program
/// has set already is left alone. Call it outside a runtime.
pub fn start(level: Level) -> Observation {
    let (writer, _log) =
        NonBlockingBuilder::default().buffered_lines_limit(UNWRITTEN_LINES).finish(log::OpenStream::new());
    let wanted = variable("AMBIT_LOG").or_else(|| variable("RUST_LOG")).unwrap_or_default();
    let levels = EnvFilter::builder().with_default_directive(level.into()).parse_lossy(wanted);
    // Below their errors, these libraries log whole messages, with arguments, rows and headers.
    let is_talkative = |target: &str| {
        ["hyper", "reqwest", "h2", "tokio_postgres"].iter().any(|name| target.starts_with(name))
    };
    // The errors of the first quote addresses, which may hold a secret. The second repeats each outage for each job.
    let is_muted = |target: &str| ["rmcp", "graphile_worker"].iter().any(|name| target.starts_with(name));
    let without_content = filter_fn(move |event| {
        !event.is_span()
            && !is_muted(event.target())
            && (!is_talkative(event.target()) || *event.level() == Level::ERROR)
    });
    // Spans give a line its request id, at whatever level it is logged.
    let spans = filter_fn(|span| span.is_span() && span.fields().field(log::INHERITED).is_some());
    let lines = log::Lines { writer, is_for_people: io::stderr().is_terminal() };
    let filter = levels.and(without_content).or(spans);
    let subscriber = tracing_subscriber::registry().with(lines.with_filter(filter));

    #[cfg(feature = "otlp")]
    let (exporting, unusable) = trace::Exporting::from_environment()
        .map_or_else(|error| (None, Some(error)), |exporting| (exporting, None));
    #[cfg(feature = "otlp")]
    let subscriber = subscriber.with(exporting.as_ref().map(trace::Exporting::layer));
    if subscriber.try_init().is_ok() {
        panic::set_hook(Box::new(|panic| tracing::error!("{panic}")));
    }
    #[cfg(feature = "otlp")]
    unusable.inspect(|cause| tracing::warn!(%cause, "traces are not exported"));
    Observation {
        #[cfg(feature = "otlp")]
        _traces: exporting,
        _log,
    }
}

#[cfg(not(feature = "otlp"))]
pub(crate) fn follow_trace(_: &tracing::Span, _: Option<&str>) {}

/// Whether a collector is named, and can be used.
pub fn exports_traces() -> bool {
    let endpoints = ["OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "OTEL_EXPORTER_OTLP_ENDPOINT"];
    let says = |name, word| variable(name).is_some_and(|value| value.trim().eq_ignore_ascii_case(word));
    let is_off = says("OTEL_SDK_DISABLED", "true") || says("OTEL_TRACES_EXPORTER", "none");
    cfg!(feature = "otlp") && !is_off && endpoints.into_iter().any(|name| variable(name).is_some())
}

/// A blank variable counts as unset.
pub fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.trim().is_empty())
}
