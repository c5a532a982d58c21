//! The state that the middleware and all handlers share.

use std::{
    net::SocketAddr,
    ops::Deref,
    sync::{Arc, OnceLock},
};

use ambit_core::run::ApprovalId;
use ambit_engine::{Engine, FairSemaphore, Service};
use arc_swap::ArcSwap;
use axum::{extract::FromRef, http::HeaderMap};

use super::{paths::CONSOLE, rate_limit::RateLimits, request::headers, spec::ServerSpec};
use crate::{auth::Authentication, streams::StreamLimit};

#[derive(Clone)]
pub(super) struct AppState(pub(super) Arc<SharedState>);

pub(super) struct SharedState {
    pub(super) service: Service,
    pub(super) settings: ServerSpec,
    /// Replaced on a reload.
    pub(super) authentication: ArcSwap<Authentication>,
    pub(super) rate_limits: RateLimits,
    /// An open request occupies a connection, so each tenant gets a fair share of them. Some are left for probes.
    pub(super) open_requests: FairSemaphore,
    pub(super) streams: StreamLimit,
    /// Where it serves the API, once it does.
    pub(super) address: OnceLock<SocketAddr>,
}

impl AppState {
    pub(super) fn engine(&self) -> &Engine {
        self.service.engine()
    }

    /// The URL at which clients reach this server, without a trailing slash.
    pub(super) fn base_url(&self, headers: &HeaderMap) -> String {
        let configured = self.settings.public_url.as_ref().map(|url| url.0.clone());
        let url = configured.or_else(|| headers::host(headers));
        let own =
            || self.address.get().map_or("http://localhost".into(), |address| format!("http://{address}"));
        url.map_or_else(own, |url| url.as_str().trim_end_matches('/').to_owned())
    }

    /// The resource that Ambit's own OAuth tokens are for.
    pub(super) fn mcp_url(&self, headers: &HeaderMap) -> String {
        self.base_url(headers) + "/mcp"
    }

    /// Its page in the console, or its endpoint if that is off.
    pub(super) fn approval_url(&self, headers: &HeaderMap, approval: &ApprovalId) -> String {
        let console = if self.settings.console { CONSOLE } else { "" };
        format!("{}{console}/approvals/{approval}", self.base_url(headers))
    }
}

impl Deref for AppState {
    type Target = SharedState;

    fn deref(&self) -> &SharedState {
        &self.0
    }
}

impl FromRef<AppState> for Engine {
    fn from_ref(state: &AppState) -> Self {
        state.engine().clone()
    }
}
