//! Reads settings from environment variables.

use std::env;

/// Whether an OTLP collector is configured, and this build can export to it.
pub fn exports_traces() -> bool {
    let endpoints = ["OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "OTEL_EXPORTER_OTLP_ENDPOINT"];
    let is_set_to = |name, word| variable(name).is_some_and(|value| value.trim().eq_ignore_ascii_case(word));
    let is_off = is_set_to("OTEL_SDK_DISABLED", "true") || is_set_to("OTEL_TRACES_EXPORTER", "none");
    cfg!(feature = "otlp") && !is_off && endpoints.into_iter().any(|name| variable(name).is_some())
}

/// A blank variable counts as unset.
pub fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.trim().is_empty())
}
