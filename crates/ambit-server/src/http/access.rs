//! The one log line, and the count, of each request.

use std::{net::IpAddr, time::Instant};

use ambit_core::{Error, KeyFingerprint, TenantId};
use ambit_engine::Metrics;
use axum::http::{Method, StatusCode};
use tracing::Span;

use super::routes;

/// By nginx's custom.
const CLIENT_LEFT: u16 = 499;

/// It is written when it is dropped, so that a request whose client leaves has one too.
pub(super) struct AccessLine<'a> {
    metrics: &'a Metrics,
    span: &'a Span,
    method: Method,
    route: &'a str,
    started: Instant,
    status: u16,
    error: Option<Error>,
    pub(super) address: IpAddr,
    pub(super) tenant: Option<TenantId>,
    pub(super) fingerprint: Option<KeyFingerprint>,
}

impl<'a> AccessLine<'a> {
    pub(super) fn new(
        metrics: &'a Metrics,
        span: &'a Span,
        method: &Method,
        route: Option<&'a str>,
        address: IpAddr,
    ) -> Self {
        let (method, route, started) = (method.clone(), route.unwrap_or("unknown"), Instant::now());
        Self {
            metrics,
            span,
            method,
            route,
            started,
            status: CLIENT_LEFT,
            error: None,
            address,
            tenant: None,
            fingerprint: None,
        }
    }

    pub(super) fn replied(mut self, status: StatusCode, error: Option<Error>) {
        (self.status, self.error) = (status.as_u16(), error);
    }
}

impl Drop for AccessLine<'_> {
    fn drop(&mut self) {
        let Self { route, status, .. } = *self;
        self.span.record("http.response.status_code", i64::from(status));
        self.metrics.count_request(route, status);
        if status >= 400 || !routes::is_probe(route) {
            tracing::info!(
                parent: self.span,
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
