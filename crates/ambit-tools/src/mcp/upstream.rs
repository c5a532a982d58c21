//! The pool of connections to one upstream server, and the task that watches its health and tool list.

use std::{
    collections::BTreeMap,
    ops::Deref,
    sync::Arc,
    time::{Duration, Instant},
};

use ambit_core::{Digest, Error, ErrorCode, Identity, Reason};
use ambit_engine::{CancellationToken, Health};
use backon::{ExponentialBuilder, Retryable};
use futures_util::future::join_all;
use indexmap::IndexMap;
use parking_lot::Mutex;
use tokio::time::{sleep, timeout};
use tokio_util::sync::DropGuard;

use super::{
    UpstreamSpec,
    connection::Connection,
    spec::{Destination, Transport},
};
use crate::{
    egress::UPSTREAM_UNAVAILABLE,
    lock::{Definitions, digest},
    secrets::Secrets,
};

const BUSY: Reason = Reason::new(ErrorCode::Busy, "upstream_busy");

const MAX_CONNECTIONS: usize = 32;
/// A package runner may have to download the server first.
const OPEN_TIME: Duration = Duration::from_secs(30);
const LIST_TIME: Duration = Duration::from_secs(10);
/// How old a listing may be when a read relies on it.
pub(super) const LISTING_TTL: Duration = Duration::from_secs(5);
const WATCH_INTERVAL: Duration = Duration::from_secs(1);
const MAX_BACKOFF: Duration = Duration::from_secs(8);

pub(super) struct Upstream {
    pub(super) name: String,
    pub(super) spec: UpstreamSpec,
    pub(super) transport: Transport,
    pub(super) secrets: Secrets,
    /// Least recently used first.
    slots: Mutex<IndexMap<Destination, Slot>>,
    pub(super) status: Mutex<UpstreamStatus>,
    closed: CancellationToken,
}

/// An upstream with its watcher task. Dropping the handle stops the watcher, which ends the upstream's child processes.
pub(super) struct UpstreamHandle {
    upstream: Arc<Upstream>,
    _close_on_drop: DropGuard,
}

impl UpstreamHandle {
    /// Returns after the first attempt to connect, or after `max_wait`.
    pub(super) async fn start(upstream: Upstream, max_wait: Duration) -> Arc<Self> {
        let handle = Self { _close_on_drop: upstream.closed.clone().drop_guard(), upstream: upstream.into() };
        let attempted = CancellationToken::new();
        let watch = handle.upstream.clone().watch(attempted.clone());
        tokio::spawn(handle.closed.clone().run_until_cancelled_owned(watch));
        let _ = timeout(max_wait, attempted.cancelled()).await;
        handle.into()
    }
}

impl Deref for UpstreamHandle {
    type Target = Upstream;

    fn deref(&self) -> &Upstream {
        &self.upstream
    }
}

type Slot = Arc<tokio::sync::Mutex<Option<ListedConnection>>>;

/// A connection, with the tools that it last listed.
#[derive(Clone)]
pub(super) struct ListedConnection {
    pub(super) connection: Arc<Connection>,
    pub(super) tools: Arc<ToolListing>,
    at: Instant,
}

pub(super) struct ToolListing {
    pub(super) definitions: Definitions,
    pub(super) digests: BTreeMap<String, Digest>,
}

/// The latest state seen on Ambit's own connection.
#[derive(Clone, Default)]
pub(super) struct UpstreamStatus {
    /// Kept while the server is down, so that a changed tool stays withheld.
    pub(super) tools: Option<Arc<ToolListing>>,
    pub(super) failure: Option<String>,
}

impl Upstream {
    pub(super) fn new(name: &str, spec: &UpstreamSpec, transport: Transport, secrets: &Secrets) -> Self {
        Self {
            name: name.into(),
            spec: spec.clone(),
            transport,
            secrets: secrets.clone(),
            slots: Mutex::default(),
            status: Mutex::default(),
            closed: CancellationToken::new(),
        }
    }

    /// The caller's connection, with a tool listing no older than `max_age`.
    pub(super) async fn connect(
        &self,
        caller: &Identity,
        max_age: Duration,
    ) -> Result<ListedConnection, Error> {
        let destination = self.spec.destination(&self.transport, caller)?;
        let asked = Instant::now();
        let is_own = self
            .spec
            .destination(&self.transport, &self.spec.own_identity())
            .is_ok_and(|own| own == destination);
        let slot = self.slot(&destination)?;
        let mut slot = slot.lock().await;
        let known = slot.clone().filter(|known| !known.connection.peer().is_transport_closed());
        if let Some(known) = known
            .as_ref()
            .filter(|known| asked.duration_since(known.at) < max_age && !known.connection.has_list_changed())
        {
            return Ok(known.clone());
        }
        let unavailable = |cause: String| {
            Error::new(UPSTREAM_UNAVAILABLE, "The server behind this tool is not available.")
                .with_cause(cause)
        };
        // `close` waits for the slot, so it must be released as soon as the upstream closes.
        let renewed = self.closed.run_until_cancelled(Box::pin(self.refresh(known, &destination))).await;
        let listed = renewed
            .ok_or_else(|| unavailable("the host is stopping".into()))?
            .map_err(|cause| self.secrets.mask(&cause));
        *slot = listed.clone().ok();
        if is_own {
            self.record_status(&listed);
        }
        if max_age.is_zero() && listed.as_ref().is_ok_and(|listed| listed.at < asked) {
            return Err(Error::new(BUSY, "The server behind this tool is busy. Try again."));
        }
        listed.map_err(unavailable)
    }

    async fn refresh(
        &self,
        known: Option<ListedConnection>,
        destination: &Destination,
    ) -> Result<ListedConnection, String> {
        let list = async |connection: Arc<Connection>| {
            let at = Instant::now();
            let definitions = timeout(LIST_TIME, connection.list())
                .await
                .map_err(|_| "it did not list its tools in time")??;
            let digests =
                definitions.iter().map(|(name, definition)| (name.clone(), digest(definition))).collect();
            Ok::<_, String>(ListedConnection {
                connection,
                tools: ToolListing { definitions, digests }.into(),
                at,
            })
        };
        if let Some(known) = known {
            // A single-threaded server cannot list its tools during a call. If it is silent for longer than a call's
            // timeout, it has hung.
            let is_busy = Arc::strong_count(&known.connection) > 2
                && known.at.elapsed() < self.spec.source(&self.name).timeout();
            match list(known.connection.clone()).await {
                Err(_) if is_busy && !known.connection.peer().is_transport_closed() => return Ok(known),
                Err(_) => {}
                listed => return listed,
            }
        }
        let opening = timeout(
            OPEN_TIME,
            Connection::open(&self.transport, destination, self.spec.source(&self.name).timeout()),
        );
        list(opening.await.map_err(|_| "it did not answer in time")??.into()).await
    }

    fn slot(&self, destination: &Destination) -> Result<Slot, Error> {
        let mut slots = self.slots.lock();
        let slot = slots.shift_remove(destination).unwrap_or_default();
        if slots.len() >= MAX_CONNECTIONS {
            let is_unused = |held: &Option<ListedConnection>| {
                held.as_ref().is_none_or(|held| Arc::strong_count(&held.connection) == 1)
            };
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

    fn record_status(&self, listed: &Result<ListedConnection, String>) {
        let mut status = self.status.lock();
        let failure = listed.as_ref().err().cloned();
        if status.tools.is_some() && status.failure.is_none() && failure.is_some() {
            tracing::warn!(upstream = self.name, cause = failure, "an upstream server is down");
        }
        let tools = listed.as_ref().ok().map(|listed| listed.tools.clone());
        if status.tools.as_ref().zip(tools.as_ref()).is_some_and(|(old, new)| old.digests != new.digests) {
            tracing::warn!(
                upstream = self.name,
                "an upstream's tools have changed; `ambit lock --check` shows how"
            );
        }
        *status = UpstreamStatus { tools: tools.or(status.tools.take()), failure };
    }

    pub(super) fn health(&self) -> Health {
        let status = self.status.lock();
        if status.tools.is_some() && status.failure.is_none() { Health::Ready } else { Health::Degraded }
    }

    /// Keeps Ambit's own connection open and its listing fresh. Cancels `attempted` after the first attempt.
    async fn watch(self: Arc<Self>, attempted: CancellationToken) {
        let identity = self.spec.own_identity();
        let backoff = ExponentialBuilder::new()
            .with_min_delay(WATCH_INTERVAL)
            .with_max_delay(MAX_BACKOFF)
            .without_max_times();
        let connect = || async { self.connect(&identity, LISTING_TTL).await.map(drop) };
        while connect.retry(backoff).notify(|_, _| attempted.cancel()).await.is_ok() {
            attempted.cancel();
            sleep(WATCH_INTERVAL).await;
        }
    }

    /// Closes every connection. No child process is left when this returns.
    pub(super) async fn close(&self) {
        self.closed.cancel();
        let slots = std::mem::take(&mut *self.slots.lock());
        let close = |slot: Slot| async move {
            let listed = slot.lock().await.take();
            if let Some(listed) = listed {
                listed.connection.close().await;
            }
        };
        join_all(slots.into_values().map(close)).await;
    }
}
