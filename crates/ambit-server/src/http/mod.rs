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
mod streams;
mod webhook;
mod whatsapp;

use std::{sync::Arc, time::Duration};

use ambit_core::{Error, Identity, StoredCaller};
use ambit_engine::{Courier, Notifier, Service, Slots};
pub(crate) use front::Visit;
pub(crate) use reply::MALFORMED_REQUEST;
pub use routes::Routes;
pub use spec::ServerSpec;
pub use whatsapp::{WhatsApp, WhatsAppSpec};

use self::rate::Rates;
use crate::{auth::Authentication, mcp::Streamable};

/// One service, behind its authentication and limits.
#[derive(Clone)]
pub struct Server(Arc<Site>);

struct Site {
    service: Service,
    settings: ServerSpec,
    authentication: Authentication,
    rates: Rates,
    mcp: Streamable,
    /// A request holds its connection, so each tenant gets a fair share of those. Probes get the rest.
    requests: Slots,
    /// The same for event streams, which last long.
    streams: Slots,
    whatsapp: Option<WhatsApp>,
}

impl Server {
    pub fn new(
        service: Service,
        settings: ServerSpec,
        authentication: Authentication,
        whatsapp: Option<WhatsApp>,
    ) -> Self {
        let (rates, mcp) = (Rates::new(&settings), Streamable::new(service.engine().clone()));
        let connections = listen::possible_connections(settings.max_connections.get().into());
        let requests = Slots::new((connections * 3).div_ceil(4), 0);
        let streams = Slots::new(connections.div_ceil(2), 0);
        Self(Arc::new(Site { service, settings, authentication, rates, mcp, requests, streams, whatsapp }))
    }

    pub fn notifier(&self) -> Option<&dyn Notifier> {
        Some(self.0.settings.webhook.as_ref()?)
    }

    pub fn courier(&self) -> Option<&dyn Courier> {
        Some(self.0.whatsapp.as_ref()?)
    }

    /// The path of a link that signs this person in to the console, once.
    pub async fn console_link(&self, identity: &Identity, life: Duration) -> Result<String, Error> {
        self.0.link(&StoredCaller { identity: identity.clone(), key: None }, life).await
    }

    pub fn is_anonymous(&self) -> bool {
        self.0.authentication.anonymous.is_some()
    }
}
