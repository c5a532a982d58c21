//! Accepts connections, up to `max_connections` and the limit on open files.

use std::{sync::Arc, time::Duration};

use ambit_core::{Error, ErrorCode, Reason};
use axum::Router;
use futures_util::FutureExt;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use socket2::SockRef;
use tokio::{
    net::TcpListener,
    sync::Semaphore,
    task::JoinSet,
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use super::serve::{close_connection, serve_connection};
use crate::http::spec::ServerSpec;

const TOO_MANY_CONNECTIONS: Reason = Reason::new(ErrorCode::Busy, "too_many_connections");
/// How many connections over the limit are sent an error at once. Further ones are just closed.
const MAX_REFUSALS: usize = 64;
/// How many connections may wait to be accepted. With the usual 128, part of a burst is dropped, and retried seconds later.
const BACKLOG: i32 = 4096;
/// File descriptors kept for the journal, the database, models and refused connections.
const RESERVED_FILES: u64 = 512;
/// How long the last responses may take to be written at shutdown.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(2);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(100);

pub(in crate::http) async fn accept_connections(
    listener: TcpListener,
    router: Router,
    settings: &ServerSpec,
    close: &CancellationToken,
) {
    if let Err(cause) = SockRef::from(&listener).listen(BACKLOG) {
        tracing::warn!(%cause, "the listener's backlog was not raised");
    }
    let slots = Arc::new(Semaphore::new(raise_file_limit(settings.max_connections.get().into())));
    let refusal_slots = Arc::new(Semaphore::new(MAX_REFUSALS));
    let mut connections = JoinSet::new();
    while let Some(accepted) = close.run_until_cancelled(listener.accept()).await {
        while connections.try_join_next().is_some() {}
        let Ok((stream, peer)) =
            accepted.inspect_err(|cause| tracing::warn!(%cause, "a connection was not accepted"))
        else {
            sleep(PAUSE_AFTER_FAILURE).await;
            continue;
        };
        if let Ok(permit) = slots.clone().try_acquire_owned() {
            let serving =
                serve_connection(stream, peer.ip(), router.clone(), settings.read_timeout(), close.clone());
            connections.spawn(serving.map(|()| drop(permit)));
        } else if let Ok(permit) = refusal_slots.clone().try_acquire_owned() {
            let busy = Error::new(TOO_MANY_CONNECTIONS, "Too many connections are open. Try again shortly.");
            connections.spawn(close_connection(stream, Some(busy)).map(|()| drop(permit)));
        }
    }
    drop(listener);
    // A connection that outlasts the timeout has no call running. Dropping the set closes it.
    let _ = timeout(CLOSE_TIMEOUT, async { while connections.join_next().await.is_some() {} }).await;
}

/// Raises the process's limit on open files as far as needed and allowed, and returns how many connections fit.
/// Past that limit, a connection would hang unanswered.
fn raise_file_limit(wanted: u64) -> usize {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let needed = wanted + RESERVED_FILES;
    if current.is_some_and(|current| current < needed) {
        let current = Some(needed.min(maximum.unwrap_or(needed)));
        // The resulting limit is read back below.
        let _ = setrlimit(Resource::Nofile, Rlimit { current, maximum });
    }
    let files = getrlimit(Resource::Nofile).current.unwrap_or(needed);
    let possible = connections_within(wanted, files);
    if (possible as u64) < wanted {
        tracing::warn!(connections = possible, files, "the limit on open files lowers `max_connections`");
    }
    possible
}

/// What [`raise_file_limit`] will return.
pub(in crate::http) fn possible_connections(wanted: u64) -> usize {
    connections_within(wanted, getrlimit(Resource::Nofile).maximum.unwrap_or(u64::MAX))
}

fn connections_within(wanted: u64, files: u64) -> usize {
    wanted.min(files.saturating_sub(RESERVED_FILES).max(files / 2)) as usize
}
