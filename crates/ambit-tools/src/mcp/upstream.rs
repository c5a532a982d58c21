//! An upstream's connections: made on demand, checked against the lock, and watched.

use std::{
    collections::BTreeMap,
    sync::{Arc, Weak},
    time::{Duration, Instant},
};

use ambit_core::{Digest, Error, ErrorCode, Identity, Reason};
use ambit_engine::{CancellationToken, Health};
use futures_util::future::join_all;
use indexmap::IndexMap;
use parking_lot::Mutex;
use tokio::time::{sleep, timeout};

use super::{
    UpstreamSpec,
    link::Link,
    spec::{Destination, Transport},
};
use crate::{Definitions, Secrets, egress::UPSTREAM_UNAVAILABLE, lock::digest};

const BUSY: Reason = Reason::new(ErrorCode::Busy, "upstream_busy");

const MAX_CONNECTIONS: usize = 32;
/// A package runner may have to download the server first.
const OPEN_TIME: Duration = Duration::from_secs(30);
const LIST_TIME: Duration = Duration::from_secs(10);
/// How old a listing may be when a read relies on it.
pub(super) const LISTING_LIFE: Duration = Duration::from_secs(5);
const WATCH_INTERVAL: Duration = Duration::from_secs(1);
const MAX_BACKOFF: Duration = Duration::from_secs(8);

pub(super) struct Upstream {
    pub(super) name: String,
    pub(super) spec: UpstreamSpec,
    pub(super) transport: Transport,
    pub(super) secrets: Secrets,
    /// Least recently used first.
    slots: Mutex<IndexMap<Destination, Slot>>,
    pub(super) seen: Mutex<Seen>,
    closed: CancellationToken,
}

type Slot = Arc<tokio::sync::Mutex<Option<Listed>>>;

/// A connection, and what it last listed.
#[derive(Clone)]
pub(super) struct Listed {
    pub(super) link: Arc<Link>,
    pub(super) tools: Arc<Listing>,
    at: Instant,
}

pub(super) struct Listing {
    pub(super) definitions: Definitions,
    pub(super) digests: BTreeMap<String, Digest>,
}

/// What Ambit's own connection has shown.
#[derive(Clone, Default)]
pub(super) struct Seen {
    /// It stays while the upstream is down, so that a changed tool stays withheld.
    pub(super) tools: Option<Arc<Listing>>,
    pub(super) failure: Option<String>,
}

impl Upstream {
    pub(super) fn new(name: &str, spec: &UpstreamSpec, transport: Transport, secrets: &Secrets) -> Arc<Self> {
        let (slots, seen, closed) = Default::default();
        Arc::new(Self {
            name: name.into(),
            spec: spec.clone(),
            transport,
            secrets: secrets.clone(),
            slots,
            seen,
            closed,
        })
    }

    /// The caller's connection, with a listing that is no older than this.
    pub(super) async fn connect(&self, caller: &Identity, max_age: Duration) -> Result<Listed, Error> {
        let (destination, asked) = (self.spec.destination(&self.transport, caller)?, Instant::now());
        let is_own = self
            .spec
            .destination(&self.transport, &self.spec.own_identity())
            .is_ok_and(|own| own == destination);
        let slot = self.slot(&destination)?;
        let mut slot = slot.lock().await;
        let known = slot.clone().filter(|known| !known.link.peer().is_transport_closed());
        if let Some(known) = known
            .as_ref()
            .filter(|known| asked.duration_since(known.at) < max_age && !known.link.has_list_changed())
        {
            return Ok(known.clone());
        }
        let listed = self.renew(known, &destination).await.map_err(|cause| self.secrets.mask(&cause));
        *slot = listed.clone().ok();
        if is_own {
            self.note(&listed);
        }
        if max_age.is_zero() && listed.as_ref().is_ok_and(|listed| listed.at < asked) {
            return Err(Error::new(BUSY, "The server behind this tool is busy. Try again."));
        }
        listed.map_err(|cause| {
            Error::new(UPSTREAM_UNAVAILABLE, "The server behind this tool is not available.")
                .with_cause(cause)
        })
    }

    async fn renew(&self, known: Option<Listed>, destination: &Destination) -> Result<Listed, String> {
        let list = async |link: Arc<Link>| {
            let at = Instant::now();
            let definitions =
                timeout(LIST_TIME, link.list()).await.map_err(|_| "it did not list its tools in time")??;
            let digests =
                definitions.iter().map(|(name, definition)| (name.clone(), digest(definition))).collect();
            Ok::<_, String>(Listed { link, tools: Listing { definitions, digests }.into(), at })
        };
        if let Some(known) = known {
            // One that does one thing at a time cannot answer while a call runs. One that stays silent for longer has hung.
            let is_at_work = Arc::strong_count(&known.link) > 2
                && known.at.elapsed() < self.spec.source(&self.name).timeout();
            match list(known.link.clone()).await {
                Err(_) if is_at_work && !known.link.peer().is_transport_closed() => return Ok(known),
                Err(_) => {}
                listed => return listed,
            }
        }
        let opening = timeout(
            OPEN_TIME,
            Link::open(&self.transport, destination, self.spec.source(&self.name).timeout()),
        );
        let opened = self.closed.run_until_cancelled(opening).await.ok_or("the host is stopping")?;
        list(opened.map_err(|_| "it did not answer in time")??.into()).await
    }

    fn slot(&self, destination: &Destination) -> Result<Slot, Error> {
        let mut slots = self.slots.lock();
        let slot = slots.shift_remove(destination).unwrap_or_default();
        if slots.len() >= MAX_CONNECTIONS {
            let is_unused =
                |held: &Option<Listed>| held.as_ref().is_none_or(|held| Arc::strong_count(&held.link) == 1);
            let idle = slots.values().position(|slot| {
                Arc::strong_count(slot) == 1 && slot.try_lock().is_ok_and(|held| is_unused(&held))
            });
            slots.shift_remove_index(idle.ok_or_else(|| {
                Error::new(BUSY, "Too many callers are using this tool's server. Try again.")
            })?);
        }
        slots.insert(destination.clone(), slot.clone());
        Ok(slot)
    }

    fn note(&self, listed: &Result<Listed, String>) {
        let mut seen = self.seen.lock();
        let failure = listed.as_ref().err().cloned();
        if seen.tools.is_some() && seen.failure.is_none() && failure.is_some() {
            tracing::warn!(upstream = self.name, cause = failure, "an upstream server is down");
        }
        let tools = listed.as_ref().ok().map(|listed| listed.tools.clone());
        if seen.tools.as_ref().zip(tools.as_ref()).is_some_and(|(old, new)| old.digests != new.digests) {
            tracing::warn!(
                upstream = self.name,
                "an upstream's tools have changed; `ambit lock --check` shows how"
            );
        }
        *seen = Seen { tools: tools.or(seen.tools.take()), failure };
    }

    pub(super) fn health(&self) -> Health {
        let seen = self.seen.lock();
        if seen.tools.is_some() && seen.failure.is_none() { Health::Ready } else { Health::Degraded }
    }

    /// Keeps Ambit's own connection up and its listing fresh, for as long as the upstream is in use.
    pub(super) async fn watch(upstream: Weak<Self>, first_look: CancellationToken) {
        let mut pause = WATCH_INTERVAL;
        while let Some(upstream) = upstream.upgrade().filter(|upstream| !upstream.closed.is_cancelled()) {
            let is_up = upstream.connect(&upstream.spec.own_identity(), LISTING_LIFE).await.is_ok();
            drop(upstream);
            first_look.cancel();
            sleep(if is_up { WATCH_INTERVAL } else { pause }).await;
            pause = if is_up { WATCH_INTERVAL } else { MAX_BACKOFF.min(pause * 2) };
        }
    }

    pub(super) async fn close(&self) {
        self.closed.cancel();
        let slots = std::mem::take(&mut *self.slots.lock());
        let links = Vec::from_iter(slots.values().filter_map(|slot| slot.try_lock().ok()?.take()));
        join_all(links.iter().map(|listed| listed.link.close())).await;
    }
}
