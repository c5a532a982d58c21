//! HTTP: connections, the front that every request passes, and the routes behind it.

mod about;
mod access;
mod ag_ui;
mod approvals;
mod calls;
mod challenge;
mod connection;
mod console;
mod conversations;
mod cors;
mod front;
mod headers;
mod input;
mod listen;
mod openapi;
mod rate;
mod reply;
mod routes;
mod runs;
mod share;
mod spec;

mod webhook;
mod whatsapp;

use std::{sync::Arc, time::Duration};

use ambit_core::{Error, Identity, StoredCaller};
use ambit_engine::{FairSemaphore, Notifier, QueueConsumer, Service, Snapshot};
use arc_swap::ArcSwap;
pub(crate) use front::Visit;
pub(crate) use reply::MALFORMED_REQUEST;
pub use routes::Routes;
pub use spec::ServerSpec;
pub use whatsapp::{WhatsApp, WhatsAppSpec};

use self::rate::Rates;
use crate::{auth::Authentication, mcp::Streamable, streams::StreamLimit};

/// One service, behind its authentication and limits.
#[derive(Clone)]
pub struct Server(Arc<Site>);

struct Site {
    service: Service,
    settings: ServerSpec,
    /// A reload replaces it.
    authentication: ArcSwap<Authentication>,
    rates: Rates,
    mcp: Streamable,
    /// A request holds its connection, so each tenant gets a fair share of those. Probes get the rest.
    requests: FairSemaphore,
    streams: StreamLimit,
    whatsapp: Option<WhatsApp>,
}

impl Server {
    pub fn new(
        service: Service,
        settings: ServerSpec,
        authentication: Arc<Authentication>,
        whatsapp: Option<WhatsApp>,
    ) -> Self {
        let connections = listen::possible_connections(settings.max_connections.get().into());
        let streams = StreamLimit::new(connections.div_ceil(2), service.draining());
        Self(Arc::new(Site {
            authentication: authentication.into(),
            rates: Rates::new(&settings),
            mcp: Streamable::new(service.engine().clone(), streams.clone()),
            requests: FairSemaphore::new((connections * 3).div_ceil(4), 0),
            streams,
            whatsapp,
            service,
            settings,
        }))
    }

    /// Adds the health checks of the server's own channels to a snapshot.
    pub fn with_channel_checks(&self, mut snapshot: Snapshot) -> Snapshot {
        snapshot.checks.extend(self.0.whatsapp.as_ref().map(WhatsApp::check));
        snapshot
    }

    /// Applies what a reload can change. It neither adds nor removes the WhatsApp channel.
    pub fn reload(&self, authentication: Arc<Authentication>, whatsapp: Option<WhatsAppSpec>) {
        self.0.authentication.store(authentication);
        if let Some((channel, spec)) = self.0.whatsapp.as_ref().zip(whatsapp) {
            channel.reload(spec);
        }
    }

    pub fn notifier(&self) -> Option<&dyn Notifier> {
        Some(self.0.settings.webhook.as_ref()?)
    }

    pub fn queue_consumer(&self) -> Option<impl QueueConsumer> {
        Some(self.0.whatsapp.as_ref()?.consumer(self.0.service.engine()))
    }

    /// The path of a link that signs this person in to the console, once.
    pub async fn console_link(&self, identity: &Identity, life: Duration) -> Result<String, Error> {
        self.0.link(&StoredCaller { identity: identity.clone(), key: None }, life).await
    }

    pub fn is_anonymous(&self) -> bool {
        self.0.authentication.load().anonymous.is_some()
    }
}
