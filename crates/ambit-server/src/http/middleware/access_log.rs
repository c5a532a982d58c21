//! Writes each request's log line, and counts it in the metrics.

use std::{net::IpAddr, time::Instant};

use ambit_core::{Error, KeyFingerprint, TenantId};
use ambit_engine::Metrics;
use axum::http::{Method, StatusCode};
use tracing::Span;

use crate::http::request::RequestInfo;

/// The status that nginx logs when a client disconnects before the response.
const CLIENT_CLOSED_REQUEST: u16 = 499;
/// Successful requests to these routes are counted, but not logged.
const PROBE_ROUTES: [&str; 3] = ["/health", "/ready", "/metrics"];

/// Logged when it is dropped, so that a request whose client disconnects is logged too.
pub(super) struct AccessLogEntry<'a> {
    metrics: &'a Metrics,
    span: Span,
    method: &'a Method,
    route: &'a str,
    started: Instant,
    status: u16,
    error: Option<Error>,
    address: IpAddr,
    pub(super) tenant: Option<TenantId>,
    pub(super) fingerprint: Option<KeyFingerprint>,
}

impl<'a> AccessLogEntry<'a> {
    pub(super) fn new(
        metrics: &'a Metrics,
        request: &RequestInfo,
        method: &'a Method,
        route: Option<&'a str>,
    ) -> Self {
        Self {
            metrics,
            span: request.span.clone(),
            method,
            route: route.unwrap_or("unknown"),
            started: Instant::now(),
            status: CLIENT_CLOSED_REQUEST,
            error: None,
            address: request.client_address,
            tenant: None,
            fingerprint: None,
        }
    }

    pub(super) fn finish(mut self, status: StatusCode, error: Option<Error>) {
        self.status = status.as_u16();
        self.error = error;
    }
}

impl Drop for AccessLogEntry<'_> {
    fn drop(&mut self) {
        let Self { route, status, .. } = *self;
        self.span.record("http.response.status_code", i64::from(status));
        self.metrics.count_request(route, status);
        if status >= 400 || !PROBE_ROUTES.contains(&route) {
            tracing::info!(
                parent: &self.span,
                method = %self.method,
                route,
                status,
                reason = self.error.as_ref().map(|error| error.reason().as_str()),
                cause = self.error.as_ref().and_then(Error::cause),
                ms = self.started.elapsed().as_micros() as f64 / 1000.0,
                address = %self.address,
                tenant = self.tenant.as_ref().map(TenantId::as_str),
                fingerprint = self.fingerprint.as_ref().map(KeyFingerprint::as_str),
                "request"
            );
        }
    }
}
