//! WhatsApp, on Meta's Cloud API. The webhook only stores what arrives; `work` does the rest.

mod converse;
mod formatting;
mod identify;
mod inbound;
mod outbound;
mod spec;
mod work;

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use ambit_core::{Error, ErrorCode, Identity, Reason};
use ambit_engine::{Health, HealthCheck, QueuedMessage};
use arc_swap::ArcSwap;
use axum::{
    Extension, Router,
    extract::State,
    http::{HeaderMap, Uri},
    response::IntoResponse,
    routing::get,
};
use hmac::{Hmac, KeyInit, Mac};
use parking_lot::Mutex;
use secrecy::ExposeSecret;
use sha2::Sha256;
pub use spec::WhatsAppSpec;
use subtle::ConstantTimeEq;
use tokio::sync::Notify;

use self::work::Job;
use super::{
    Site,
    input::parameters,
    routes::{At, Body, Reply, Who},
};

pub(super) const ROUTE: &str = "/channels/whatsapp";
pub(super) const MAX_PAYLOAD_BYTES: usize = 3 * 1024 * 1024;
const NOT_FROM_META: Reason = Reason::new(ErrorCode::Forbidden, "bad_signature");
/// How long readiness shows a message that was given up, or a lookup that failed.
const FAILURE_SHOWS: Duration = Duration::from_mins(5);

/// Clones share one channel.
#[derive(Clone)]
pub struct WhatsApp {
    /// A reload replaces them.
    settings: Arc<ArcSwap<Settings>>,
    posted: Arc<Notify>,
    last_failure: Arc<Mutex<Option<Instant>>>,
}

struct Settings {
    spec: WhatsAppSpec,
    senders: HashMap<String, Identity>,
}

impl From<WhatsAppSpec> for Arc<Settings> {
    fn from(spec: WhatsAppSpec) -> Self {
        let senders = spec.senders.iter().map(|sender| (sender.id(), sender.identity())).collect();
        Self::new(Settings { spec, senders })
    }
}

impl WhatsApp {
    pub fn new(spec: WhatsAppSpec) -> Self {
        Self {
            settings: ArcSwap::new(spec.into()).into(),
            posted: Arc::default(),
            last_failure: Arc::default(),
        }
    }

    pub(super) fn reload(&self, spec: WhatsAppSpec) {
        self.settings.store(spec.into());
    }

    fn settings(&self) -> Arc<Settings> {
        self.settings.load_full()
    }

    pub fn check(&self) -> HealthCheck {
        let last_failure = self.last_failure.clone();
        HealthCheck::new("whatsapp", move || {
            let has_failed = last_failure.lock().is_some_and(|at| at.elapsed() < FAILURE_SHOWS);
            std::future::ready(if has_failed { Health::Degraded } else { Health::Ready })
        })
    }

    fn note_failure(&self) {
        *self.last_failure.lock() = Some(Instant::now());
    }

    fn is_signed(&self, body: &[u8], headers: &HeaderMap) -> bool {
        let signature = headers
            .get("x-hub-signature-256")
            .and_then(|value| hex::decode(value.as_bytes().strip_prefix(b"sha256=")?).ok());
        let key =
            Hmac::<Sha256>::new_from_slice(self.settings().spec.app_secret.expose_secret().trim().as_bytes())
                .ok();
        key.zip(signature)
            .is_some_and(|(key, signature)| key.chain_update(body).verify_slice(&signature).is_ok())
    }
}

pub(super) fn router(site: &Site) -> Router<Arc<Site>> {
    site.whatsapp.iter().fold(Router::new(), |router, _| router.route(ROUTE, get(handshake).post(receive)))
}

fn channel(site: &Site) -> Result<&WhatsApp, Error> {
    site.whatsapp.as_ref().ok_or_else(|| Error::internal("the route exists without its channel"))
}

async fn handshake(State(site): At, Extension(visit): Who, uri: Uri) -> Reply {
    let query = parameters(&uri);
    let settings = channel(&site)?.settings();
    let expected = settings.spec.verify_token.expose_secret().trim();
    let [mode, token, challenge] = ["hub.mode", "hub.verify_token", "hub.challenge"]
        .map(|name| query.get(name).cloned().unwrap_or_default());
    if mode == "subscribe" && token.as_bytes().ct_eq(expected.as_bytes()).into() {
        return Ok(challenge.into_response());
    }
    site.rates.charge_failure(visit.address)?;
    Err(Error::new(NOT_FROM_META, "This is no subscription with the configured verify token.").into())
}

async fn receive(State(site): At, Extension(visit): Who, Extension(body): Body, headers: HeaderMap) -> Reply {
    let channel = channel(&site)?;
    if !channel.is_signed(&body.0, &headers) {
        site.rates.charge_failure(visit.address)?;
        return Err(Error::new(NOT_FROM_META, "The body is not signed with the app's secret.").into());
    }
    let (messages, undelivered) = inbound::read(&body.json()?, &channel.settings().spec.phone_number_id);
    let heard = messages.into_iter().map(|message| QueuedMessage {
        name: format!("hear {}", message.id),
        partition_key: format!("from {}", message.sender.key()),
        content: Job::Hear(message),
    });
    let reports = undelivered.into_iter().map(|status| QueuedMessage {
        name: format!("status {}", status.id),
        partition_key: "statuses".into(),
        content: Job::Report(status),
    });
    channel.post(site.service.engine(), heard.chain(reports).collect()).await?;
    Ok(().into_response())
}
