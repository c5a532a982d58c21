//! Prometheus metrics. No caller chooses a label, so their number is bounded.

use std::{
    collections::HashSet,
    sync::{Arc, atomic::AtomicU64},
    time::Duration,
};

use ambit_core::{
    ErrorCode,
    run::{Status, Tokens},
    text::prefix,
};
use ambit_store::Backlog;
use parking_lot::Mutex;
use prometheus_client::{
    encoding::text::encode,
    metrics::{
        counter::Counter,
        family::Family,
        gauge::Gauge,
        histogram::{Histogram, exponential_buckets},
    },
    registry::Registry,
};

use crate::limits::fair_semaphore::Load;

const MAX_SERIES: usize = 1000;
const MAX_LABELS: usize = 4;
const MAX_WORD_BYTES: usize = 64;

type Labels = Vec<(String, String)>;

pub struct Metrics {
    registry: Registry,
    running: Gauge,
    queued: Gauge,
    runs_running: Gauge,
    queue_depth: Gauge,
    queue_age: Gauge<f64, AtomicU64>,
    calls: Family<[(&'static str, String); 2], Counter>,
    call_seconds: Family<[(&'static str, String); 1], Histogram>,
    runs: Family<[(&'static str, String); 2], Counter>,
    tokens: Family<[(&'static str, String); 2], Counter>,
    requests: Family<[(&'static str, String); 2], Counter>,
    deliveries: Family<[(&'static str, &'static str); 2], Counter>,
    reloads: Family<[(&'static str, &'static str); 1], Counter>,
    last_reload_successful: Gauge,
    measured_sum: Family<Labels, Gauge<f64, AtomicU64>>,
    measured: Family<Labels, Counter>,
    unmeasured: Counter,
    series: Mutex<HashSet<Labels>>,
}

impl Metrics {
    pub(crate) fn new() -> Self {
        let mut new = Self {
            registry: Registry::with_prefix("ambit"),
            running: Gauge::default(),
            queued: Gauge::default(),
            runs_running: Gauge::default(),
            queue_depth: Gauge::default(),
            queue_age: Gauge::default(),
            calls: Family::default(),
            call_seconds: Family::new_with_constructor(|| Histogram::new(exponential_buckets(0.001, 4.0, 9))),
            runs: Family::default(),
            tokens: Family::default(),
            requests: Family::default(),
            deliveries: Family::default(),
            reloads: Family::default(),
            last_reload_successful: Gauge::default(),
            measured_sum: Family::default(),
            measured: Family::default(),
            unmeasured: Counter::default(),
            series: Mutex::default(),
        };
        new.registry.register("calls_running", "Calls that hold a slot", new.running.clone());
        new.registry.register("calls_queued", "Calls that wait for a slot", new.queued.clone());
        new.registry.register("runs_running", "Runs that hold a slot", new.runs_running.clone());
        new.registry.register(
            "queue_depth",
            "Runs that wait for a slot, in any replica",
            new.queue_depth.clone(),
        );
        new.registry.register("queue_age_seconds", "The longest wait for a worker", new.queue_age.clone());
        new.registry.register("calls", "Calls by tool and outcome", new.calls.clone());
        new.registry.register(
            "call_seconds",
            "From a call's arrival to its record",
            new.call_seconds.clone(),
        );
        new.registry.register("runs", "Runs by agent, and how their driver left them", new.runs.clone());
        new.registry.register("model_tokens", "Tokens by agent and direction", new.tokens.clone());
        new.registry.register("http_requests", "Requests by route and status", new.requests.clone());
        new.registry.register("channel_messages", "Messages by channel and outcome", new.deliveries.clone());
        new.registry.register(
            "config_reloads",
            "Reloads of the configuration, by outcome",
            new.reloads.clone(),
        );
        new.registry.register(
            "config_last_reload_successful",
            "0 while the file on disk has been rejected",
            new.last_reload_successful.clone(),
        );
        new.last_reload_successful.set(1);
        new.registry.register("measured_value", "The sum of what tools measured", new.measured_sum.clone());
        new.registry.register("measurements", "How often tools measured", new.measured.clone());
        new.registry.register("measurements_dropped", "Measurements past a limit", new.unmeasured.clone());
        new
    }

    /// `tool` must be a registered name, or a constant.
    pub(crate) fn count_call(&self, tool: &str, failure: Option<ErrorCode>, took: Duration) {
        let outcome = failure.map_or("completed".into(), |code| code.to_string());
        self.calls.get_or_create(&[("tool", tool.into()), ("outcome", outcome)]).inc();
        self.call_seconds.get_or_create(&[("tool", tool.into())]).observe(took.as_secs_f64());
    }

    pub(crate) fn count_run(&self, agent: &str, status: Status) {
        self.runs.get_or_create(&[("agent", sanitized(agent)), ("status", status.to_string())]).inc();
    }

    pub(crate) fn count_tokens(&self, agent: &str, tokens: Tokens) {
        for (direction, count) in [("input", tokens.input), ("output", tokens.output)] {
            self.tokens
                .get_or_create(&[("agent", sanitized(agent)), ("direction", direction.into())])
                .inc_by(count);
        }
    }

    /// `route` must be a template, or a constant.
    pub fn count_request(&self, route: &str, status: u16) {
        self.requests.get_or_create(&[("route", route.into()), ("status", status.to_string())]).inc();
    }

    pub fn count_message(&self, channel: &'static str, outcome: &'static str) {
        self.deliveries.get_or_create(&[("channel", channel), ("outcome", outcome)]).inc();
    }

    pub fn count_reload(&self, is_applied: bool) {
        self.reloads.get_or_create(&[("outcome", if is_applied { "applied" } else { "rejected" })]).inc();
        self.last_reload_successful.set(is_applied.into());
    }

    pub(crate) fn last_reload_failed(&self) -> bool {
        self.last_reload_successful.get() == 0
    }

    fn has_room_for(&self, labels: &Labels) -> bool {
        let mut series = self.series.lock();
        series.contains(labels) || (series.len() < MAX_SERIES && series.insert(labels.clone()))
    }

    pub(crate) fn render(&self, calls: Load, runs: Load, backlog: Option<Backlog>) -> String {
        self.running.set(calls.running as i64);
        self.queued.set(calls.queued as i64);
        self.runs_running.set(runs.running as i64);
        self.queue_depth.set(runs.queued as i64 + backlog.map_or(0, |backlog| backlog.runs.cast_signed()));
        self.queue_age.set(backlog.map_or(0.0, |backlog| backlog.longest_wait.as_secs_f64()));
        let mut text = String::new();
        encode(&mut text, &self.registry).map(|()| text).unwrap_or_default()
    }
}

/// Where a tool puts its own measurements. They appear in `/metrics` as a count and a sum.
///
/// Recording never waits or fails. Names and labels are cut to 64 bytes, and whatever is not an ASCII letter
/// or digit becomes `_`. A measurement is dropped, and counted as dropped, if its value is not finite, it
/// has more than 4 labels, or it would make more than 1,000 series.
#[derive(Clone)]
pub struct Telemetry {
    metrics: Arc<Metrics>,
    source: Arc<str>,
}

impl Telemetry {
    pub(crate) fn new(metrics: Arc<Metrics>, source: &str) -> Self {
        Self { metrics, source: source.into() }
    }

    /// Adds one measurement. Labels should have few values, and never hold a caller's data.
    pub fn record(&self, name: &str, value: f64, labels: &[(&str, &str)]) {
        let Metrics { measured, measured_sum, unmeasured, .. } = &*self.metrics;
        let own = labels
            .iter()
            .take(MAX_LABELS)
            .map(|(label, word)| (format!("label_{}", sanitized(label)), sanitized(word)));
        let mut series: Labels =
            [("source".into(), sanitized(&self.source)), ("name".into(), sanitized(name))]
                .into_iter()
                .chain(own)
                .collect();
        series.sort();
        series.dedup_by(|a, b| a.0 == b.0);
        if value.is_finite() && labels.len() <= MAX_LABELS && self.metrics.has_room_for(&series) {
            measured.get_or_create(&series).inc();
            measured_sum.get_or_create(&series).inc_by(value);
        } else {
            unmeasured.inc();
        }
    }
}

impl std::fmt::Debug for Telemetry {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Telemetry").field(&self.source).finish()
    }
}

fn sanitized(word: &str) -> String {
    prefix(word, MAX_WORD_BYTES).replace(|character: char| !character.is_ascii_alphanumeric(), "_")
}
