//! Sends a request, and retries it when that is safe.

use std::{
    sync::{
        OnceLock,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant},
};

use ambit_core::{Error, Reason, refusal::in_doubt};
use ambit_engine::CallContext;
use backon::Retryable;
use futures_util::FutureExt;
use reqwest::{
    Client, Method,
    redirect::{Attempt, Policy},
};
use serde_json::Value;
use tokio::time::sleep;

use super::{endpoint::Request, response::ApiResponse};
use crate::{
    egress::{NetworkPolicy, failure, header_map},
    secrets::Secrets,
};

const RETRY_DELAYS: [Duration; 2] = [Duration::from_millis(200), Duration::from_millis(800)];
const MAX_REDIRECTS: usize = 5;

#[derive(Clone, Copy)]
pub(super) enum RequestKind<'a> {
    Read,
    Write,
    /// A write that the API deduplicates by this header.
    Idempotent {
        header: &'a str,
        key: &'a str,
    },
}

pub(super) struct Sender {
    network: NetworkPolicy,
    call_time: Duration,
    secrets: Secrets,
    /// The clients are built on first use, because each loads the system's certificates.
    for_reads: OnceLock<Result<Client, Error>>,
    for_writes: OnceLock<Result<Client, Error>>,
}

struct FailedAttempt {
    error: Error,
    may_have_acted: bool,
    /// The least time to wait before a retry. `None` if a retry would fail in the same way.
    retry_after: Option<Duration>,
}

impl FailedAttempt {
    fn of(error: Error, may_have_acted: bool) -> Self {
        Self { retry_after: error.code().is_retryable().then_some(Duration::ZERO), error, may_have_acted }
    }
}

fn within_origin(attempt: Attempt<'_>) -> reqwest::redirect::Action {
    match attempt.previous() {
        [first, more @ ..] if first.origin() == attempt.url().origin() && more.len() < MAX_REDIRECTS => {
            attempt.follow()
        }
        _ => attempt.error("it leaves the origin, or is one too many"),
    }
}

impl Sender {
    pub(super) fn new(network: NetworkPolicy, call_time: Duration, secrets: Secrets) -> Self {
        Self { network, call_time, secrets, for_reads: OnceLock::new(), for_writes: OnceLock::new() }
    }

    pub(super) async fn send(
        &self,
        request: &Request,
        kind: RequestKind<'_>,
        call: &CallContext,
    ) -> Result<Value, Error> {
        let may_have_acted = AtomicBool::new(false);
        let attempt = || async {
            let outcome = self.attempt(request, kind, call).await;
            outcome
                .inspect_err(|failed| _ = may_have_acted.fetch_or(failed.may_have_acted, Ordering::Relaxed))
        };
        let stop = call.stop.clone();
        let outcome = attempt
            .retry(RETRY_DELAYS.into_iter())
            .sleep(move |delay| stop.clone().run_until_cancelled_owned(sleep(delay)).map(drop))
            .when(|_| !matches!(kind, RequestKind::Write) && !call.stop.is_cancelled())
            .adjust(|failed, delay| {
                let time_left = call.deadline.saturating_duration_since(Instant::now());
                Some(delay?.max(failed.retry_after?)).filter(|delay| *delay < time_left)
            })
            .await;
        let is_in_doubt = may_have_acted.into_inner() && !matches!(kind, RequestKind::Read);
        outcome.map_err(|FailedAttempt { error, .. }| if is_in_doubt { in_doubt(&error) } else { error })
    }

    async fn attempt(
        &self,
        request: &Request,
        kind: RequestKind<'_>,
        call: &CallContext,
    ) -> Result<Value, FailedAttempt> {
        let stopped = || Error::new(Reason::CANCELLED, "The API did not answer in time.");
        if call.stop.is_cancelled() {
            return Err(FailedAttempt::of(stopped(), false));
        }
        let sending = self.prepare(request, kind).map_err(|error| FailedAttempt::of(error, false))?.send();
        let response = call
            .stop
            .run_until_cancelled(sending)
            .await
            .ok_or_else(|| FailedAttempt::of(stopped(), true))?
            .map_err(|error| {
                let was_sent = !error.is_connect() && !error.is_builder();
                FailedAttempt::of(failure(error), was_sent)
            })?;
        let mut reply = ApiResponse::new(&response);
        let received =
            call.stop.run_until_cancelled(reply.receive(response)).await.ok_or_else(stopped).flatten();
        match (reply.status.as_u16(), kind) {
            (200..300, RequestKind::Read) => {
                received.map(|()| reply.result(&self.secrets)).map_err(|error| FailedAttempt::of(error, true))
            }
            // The status proves that the write happened, even if the body was lost. A 303 means "done, see this
            // URL".
            (200..300, _) | (303, RequestKind::Write | RequestKind::Idempotent { .. }) => {
                Ok(reply.result(&self.secrets))
            }
            (status, _) => Err(FailedAttempt {
                error: reply.error(&self.secrets),
                // Servers send 301 and 302 both before and after they act.
                may_have_acted: matches!(status, 301 | 302 | 500..),
                retry_after: matches!(status, 408 | 429 | 500 | 502..=504)
                    .then(|| reply.retry_after.unwrap_or_default()),
            }),
        }
    }

    fn prepare(&self, request: &Request, kind: RequestKind<'_>) -> Result<reqwest::RequestBuilder, Error> {
        let builder = || self.network.client(self.call_time);
        let client = match kind {
            RequestKind::Read => self.for_reads.get_or_init(|| {
                builder().redirect(Policy::custom(within_origin)).build().map_err(Error::internal)
            }),
            // Writes use no idle connections: if the server had closed one, the write's outcome would be unknown.
            _ => self
                .for_writes
                .get_or_init(|| builder().pool_max_idle_per_host(0).build().map_err(Error::internal)),
        };
        let method = Method::try_from(request.method.as_str()).map_err(Error::internal)?;
        let mut prepared = client
            .as_ref()
            .map_err(Clone::clone)?
            .request(method, request.url.clone())
            .headers(header_map(&request.headers)?);
        if let RequestKind::Idempotent { header, key } = kind {
            prepared = prepared.header(header, key);
        }
        Ok(match &request.body {
            Some(body) => prepared.body(body.text.clone()),
            // Some servers insist on a length.
            None if request.method.starts_with('P') => prepared.header("content-length", 0),
            None => prepared,
        })
    }
}
