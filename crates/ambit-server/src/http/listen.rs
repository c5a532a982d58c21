//! Accepting connections, up to a bound.

use std::{sync::Arc, time::Duration};

use ambit_core::{Error, ErrorCode, Reason};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::{
    net::TcpListener,
    sync::Semaphore,
    task::JoinSet,
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use super::{Routes, Server, connection, routes};

const TOO_MANY_CONNECTIONS: Reason = Reason::new(ErrorCode::Busy, "too_many_connections");
/// Connections past the bound that are told so. Further ones are just closed.
const MAX_REFUSALS: usize = 64;
/// For the journal, the database, models, and the connections that are refused.
const OTHER_FILES: u64 = 512;
/// For the last replies to be written.
const CLOSING_TIME: Duration = Duration::from_secs(2);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(100);

impl Server {
    /// Answers until `close` fires, in every phase of the service, so that a balancer can see it drain.
    pub async fn serve(&self, listener: TcpListener, routes: Routes, close: CancellationToken) {
        tokio::join!(
            self.accept(listener, routes, &close),
            close.run_until_cancelled(self.0.mcp.heed_other_replicas())
        );
    }

    async fn accept(&self, listener: TcpListener, routes: Routes, close: &CancellationToken) {
        if self.0.authentication.load().authenticators.is_empty() && !self.is_anonymous() {
            tracing::warn!("nobody can sign in; `ambit keys new` makes a key");
        }
        let (router, read_time) = (routes::router(self.0.clone(), routes), self.0.settings.read_time());
        let places =
            Arc::new(Semaphore::new(claim_connections(self.0.settings.max_connections.get().into())));
        let (refusals, mut connections) = (Arc::new(Semaphore::new(MAX_REFUSALS)), JoinSet::new());
        while let Some(accepted) = close.run_until_cancelled(listener.accept()).await {
            while connections.try_join_next().is_some() {}
            let Ok((stream, peer)) =
                accepted.inspect_err(|cause| tracing::warn!(%cause, "a connection was not accepted"))
            else {
                sleep(PAUSE_AFTER_FAILURE).await;
                continue;
            };
            if let Ok(place) = places.clone().try_acquire_owned() {
                let serving = connection::serve(stream, peer.ip(), router.clone(), read_time, close.clone());
                connections.spawn(async move {
                    let _place = place;
                    serving.await
                });
            } else if let Ok(place) = refusals.clone().try_acquire_owned() {
                let busy =
                    Error::new(TOO_MANY_CONNECTIONS, "Too many connections are open. Try again shortly.");
                connections.spawn(async move {
                    let _place = place;
                    connection::close(stream, Some(busy)).await
                });
            }
        }
        drop(listener);
        // Whoever is still connected then has no call running, and is cut off as the set is dropped.
        let _ = timeout(CLOSING_TIME, async { while connections.join_next().await.is_some() {} }).await;
    }
}

/// Raises the process's limit on open files as far as it needs and may. Past that limit, a connection would
/// hang unanswered.
fn claim_connections(wanted: u64) -> usize {
    let (Rlimit { current, maximum }, needed) = (getrlimit(Resource::Nofile), wanted + OTHER_FILES);
    if current.is_some_and(|current| current < needed) {
        // What came of it is read back below.
        let _ = setrlimit(
            Resource::Nofile,
            Rlimit { current: Some(needed.min(maximum.unwrap_or(needed))), maximum },
        );
    }
    let files = getrlimit(Resource::Nofile).current.unwrap_or(needed);
    let possible = connections_within(wanted, files);
    if (possible as u64) < wanted {
        tracing::warn!(connections = possible, files, "the limit on open files lowers `max_connections`");
    }
    possible
}

/// What [`claim_connections`] will get.
pub(super) fn possible_connections(wanted: u64) -> usize {
    connections_within(wanted, getrlimit(Resource::Nofile).maximum.unwrap_or(u64::MAX))
}

fn connections_within(wanted: u64, files: u64) -> usize {
    wanted.min(files.saturating_sub(OTHER_FILES).max(files / 2)) as usize
}
