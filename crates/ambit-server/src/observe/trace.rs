//! OpenTelemetry traces over OTLP, set up by its standard variables.

use std::{collections::HashMap, time::Duration};

use opentelemetry::{
    propagation::TextMapPropagator,
    trace::{TraceContextExt, TracerProvider},
};
use opentelemetry_otlp::{ExporterBuildError, SpanExporter};
use opentelemetry_sdk::{
    Resource,
    propagation::TraceContextPropagator,
    resource::{EnvResourceDetector, ResourceDetector},
    trace::SdkTracerProvider,
};
use tracing::{Span, Subscriber};
use tracing_opentelemetry::OpenTelemetrySpanExt;
use tracing_subscriber::{Layer, filter::filter_fn, registry::LookupSpan};

use super::environment::{exports_traces, variable};

const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(1);

pub(super) struct TraceExporter(SdkTracerProvider);

impl TraceExporter {
    /// `None` if no collector is named.
    pub(super) fn from_environment() -> Result<Option<Self>, ExporterBuildError> {
        if !exports_traces() {
            return Ok(None);
        }
        let listed =
            EnvResourceDetector::new().detect().get(&"service.name".into()).map(|name| name.to_string());
        let name = variable("OTEL_SERVICE_NAME").or(listed).unwrap_or("ambit".into());
        let resource = Resource::builder().with_service_name(name);
        let provider =
            SdkTracerProvider::builder().with_batch_exporter(SpanExporter::builder().with_http().build()?);
        Ok(Some(Self(provider.with_resource(resource.build()).build())))
    }

    /// Only Ambit's own spans go out, and no events, so that no content can.
    pub(super) fn layer<S: Subscriber + for<'a> LookupSpan<'a>>(&self) -> impl Layer<S> + use<S> {
        let layer = tracing_opentelemetry::layer().with_tracer(self.0.tracer("ambit"));
        let layer =
            layer.with_location(false).with_threads(false).with_tracked_inactivity(false).with_target(false);
        layer.with_filter(filter_fn(|span| span.is_span() && span.fields().field("otel.name").is_some()))
    }
}

impl Drop for TraceExporter {
    fn drop(&mut self) {
        // A collector that is down must not delay or fail the exit.
        let _ = self.0.shutdown_with_timeout(SHUTDOWN_TIMEOUT);
    }
}

/// Makes a span part of the caller's trace, if the caller names one.
pub(crate) fn follow_trace(span: &Span, traceparent: Option<&str>) {
    let Some(traceparent) = traceparent else { return };
    let parent = TraceContextPropagator::new()
        .extract(&HashMap::from([("traceparent".to_owned(), traceparent.to_owned())]));
    if parent.span().span_context().is_valid() {
        // This fails where nothing is exported.
        let _ = span.set_parent(parent);
    }
}
