//! Puts the server together: its state, its channels and the router.

use std::{sync::Arc, time::Duration};

use ambit_core::{Error, Identity, StoredCaller};
use ambit_engine::{FairSemaphore, Notifier, QueueConsumer, Service, Snapshot};
use axum::{Router, middleware::from_fn_with_state};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use super::{
    ag_ui, chat,
    connection::{accept_connections, possible_connections},
    console,
    error::{unknown_route, wrong_method},
    mcp_endpoint,
    middleware::{self, chat_token::create_chat_token, session::create_sign_in_link},
    notifier::ApprovalWebhook,
    oauth,
    rate_limit::RateLimits,
    rest,
    spec::ServerSpec,
    state::{AppState, SharedState},
    whatsapp::{self, WhatsApp, WhatsAppSpec},
};
use crate::{auth::Authentication, mcp::StreamableHttp, streams::StreamLimit};

/// Which routes a process serves.
#[derive(Clone, Copy, PartialEq)]
pub enum Routes {
    All,
    /// Only health, version and metrics, as a worker serves them.
    Probes,
}

/// Serves one [`Service`] over HTTP, with authentication and limits.
#[derive(Clone)]
pub struct Server {
    state: AppState,
    mcp: Arc<StreamableHttp>,
    whatsapp: Option<WhatsApp>,
}

impl Server {
    pub fn new(
        service: Service,
        settings: ServerSpec,
        authentication: Arc<Authentication>,
        whatsapp: Option<WhatsApp>,
    ) -> Self {
        let connections = possible_connections(settings.max_connections.get().into());
        let streams = StreamLimit::new(connections.div_ceil(2), service.draining());
        let mcp = Arc::new(StreamableHttp::new(service.engine().clone(), streams.clone()));
        let state = AppState(Arc::new(SharedState {
            authentication: authentication.into(),
            rate_limits: RateLimits::new(&settings),
            open_requests: FairSemaphore::new((connections * 3).div_ceil(4), 0),
            streams,
            address: std::sync::OnceLock::new(),
            service,
            settings,
        }));
        Self { state, mcp, whatsapp }
    }

    fn has_way_in(&self) -> bool {
        !self.state.authentication.load().authenticators.is_empty() || self.is_anonymous()
    }

    /// Serves until `close` fires. It answers in every phase of the service, so that a load balancer sees it drain.
    pub async fn serve(&self, listener: TcpListener, routes: Routes, close: CancellationToken) {
        if !self.has_way_in() {
            tracing::warn!("nobody can sign in; `ambit keys new` makes a key");
        }
        if let Some(address) =
            listener.local_addr().ok().filter(|it| routes == Routes::All && !it.ip().is_unspecified())
        {
            self.state.address.get_or_init(|| address);
        }
        tokio::join!(
            accept_connections(listener, self.router(routes), &self.state.settings, &close),
            close.run_until_cancelled(self.mcp.apply_cancellations_from_replicas())
        );
    }

    fn router(&self, routes: Routes) -> Router {
        let mut router = rest::probe_router();
        if routes == Routes::All {
            let chat_api = rest::chat_router().merge(chat::api_router());
            router = router
                .merge(rest::api_router())
                .merge(chat_api.clone())
                .merge(chat::entry_router())
                .merge(oauth::router())
                .merge(mcp_endpoint::router(self.mcp.clone()))
                .merge(ag_ui::router())
                .merge(self.whatsapp.clone().map(whatsapp::router).unwrap_or_default())
                .merge(console::router(&self.state, chat_api));
        }
        router
            .fallback(async || unknown_route())
            .method_not_allowed_fallback(async || wrong_method())
            .layer(from_fn_with_state(self.state.clone(), middleware::handle_request))
            .with_state(self.state.clone())
    }

    /// Adds the health checks of the server's own channels to a snapshot.
    pub fn with_channel_checks(&self, mut snapshot: Snapshot) -> Snapshot {
        snapshot.checks.extend(self.whatsapp.as_ref().map(WhatsApp::check));
        snapshot
    }

    /// Applies what a reload can change. It neither adds nor removes the WhatsApp channel.
    pub fn reload(&self, authentication: Arc<Authentication>, whatsapp: Option<WhatsAppSpec>) {
        let had_way_in = self.has_way_in();
        self.state.authentication.store(authentication);
        if had_way_in && !self.has_way_in() {
            tracing::warn!("nobody can sign in any more");
        }
        if let Some((channel, spec)) = self.whatsapp.as_ref().zip(whatsapp) {
            channel.reload(spec);
        }
    }

    pub fn notifier(&self) -> Option<impl Notifier> {
        Some(ApprovalWebhook { webhook: self.state.settings.webhook.as_ref()?, state: &self.state })
    }

    pub fn queue_consumer(&self) -> Option<impl QueueConsumer> {
        Some(whatsapp::Consumer { channel: self.whatsapp.as_ref()?, engine: self.state.engine() })
    }

    /// The path of a single-use link that signs this person in to the console.
    pub async fn console_link(&self, identity: &Identity, lifetime: Duration) -> Result<String, Error> {
        create_sign_in_link(self.state.engine(), StoredCaller::new(identity.clone(), None), None, lifetime)
            .await
    }

    /// A token with which `<ambit-chat>` acts for this person.
    pub async fn chat_token(&self, identity: &Identity) -> Result<String, Error> {
        create_chat_token(self.state.engine(), &StoredCaller::new(identity.clone(), None)).await
    }

    pub fn is_anonymous(&self) -> bool {
        self.state.authentication.load().anonymous.is_some()
    }
}
