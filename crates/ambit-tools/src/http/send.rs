//! Sending a request, and deciding whether it may be sent again.

use std::{
    sync::OnceLock,
    time::{Duration, Instant},
};

use ambit_core::{Error, Reason, refusal::in_doubt};
use ambit_engine::CallContext;
use reqwest::{
    Client, Method,
    redirect::{Attempt, Policy},
};
use serde_json::Value;

use super::{endpoint::Request, reply::Reply};
use crate::{
    Reach, Secrets,
    egress::{failure, header_map},
};

const ATTEMPTS: u32 = 3;
const FIRST_PAUSE: Duration = Duration::from_millis(200);
const MAX_REDIRECTS: usize = 5;

#[derive(Clone, Copy)]
pub(super) enum Manner<'a> {
    Read,
    Write,
    /// A write that the API deduplicates by this header.
    Idempotent {
        header: &'a str,
        key: &'a str,
    },
}

pub(super) struct Sender {
    reach: Reach,
    call_time: Duration,
    secrets: Secrets,
    /// Made on first use, since each loads the system's certificates.
    for_reads: OnceLock<Result<Client, Error>>,
    for_writes: OnceLock<Result<Client, Error>>,
}

/// An attempt that gave no result.
struct Miss {
    error: Error,
    may_have_acted: bool,
    /// `None` if another attempt would fare no better.
    pause: Option<Duration>,
}

impl Miss {
    fn of(error: Error, may_have_acted: bool) -> Self {
        Self { pause: error.code().is_retryable().then_some(Duration::ZERO), error, may_have_acted }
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
    pub(super) fn new(reach: Reach, call_time: Duration, secrets: Secrets) -> Self {
        Self { reach, call_time, secrets, for_reads: OnceLock::new(), for_writes: OnceLock::new() }
    }

    pub(super) async fn send(
        &self,
        request: &Request,
        manner: Manner<'_>,
        call: &CallContext,
    ) -> Result<Value, Error> {
        let (mut attempt, mut is_in_doubt) = (1, false);
        loop {
            let miss = match self.attempt(request, manner, call).await {
                Ok(result) => return Ok(result),
                Err(miss) => miss,
            };
            is_in_doubt |= miss.may_have_acted && !matches!(manner, Manner::Read);
            let pause = miss.pause.filter(|_| attempt < ATTEMPTS && !matches!(manner, Manner::Write));
            let pause = pause.map(|asked| asked.max(FIRST_PAUSE * attempt * attempt));
            match pause.filter(|pause| *pause < call.deadline.saturating_duration_since(Instant::now())) {
                Some(pause) if call.stop.run_until_cancelled(tokio::time::sleep(pause)).await.is_some() => {
                    attempt += 1
                }
                _ if is_in_doubt => return Err(in_doubt(&miss.error)),
                _ => return Err(miss.error),
            }
        }
    }

    async fn attempt(
        &self,
        request: &Request,
        manner: Manner<'_>,
        call: &CallContext,
    ) -> Result<Value, Miss> {
        let sending = self.prepare(request, manner).map_err(|error| Miss::of(error, false))?.send();
        let stopped = || Error::new(Reason::CANCELLED, "The API did not answer in time.");
        let response =
            call.stop.run_until_cancelled(sending).await.ok_or_else(|| Miss::of(stopped(), true))?.map_err(
                |error| {
                    let was_sent = !error.is_connect() && !error.is_builder();
                    Miss::of(failure(error), was_sent)
                },
            )?;
        let mut reply = Reply::new(&response);
        let received =
            call.stop.run_until_cancelled(reply.receive(response)).await.ok_or_else(stopped).flatten();
        match (reply.status.as_u16(), manner) {
            (200..300, Manner::Read) => {
                received.map(|()| reply.result(&self.secrets)).map_err(|error| Miss::of(error, true))
            }
            // The status proves the write, whatever became of the body. 303 says "done; see there".
            (200..300, _) | (303, Manner::Write | Manner::Idempotent { .. }) => {
                Ok(reply.result(&self.secrets))
            }
            (status, _) => Err(Miss {
                error: reply.error(&self.secrets),
                // Servers use 301 and 302 both before and after they act.
                may_have_acted: matches!(status, 301 | 302 | 500..),
                pause: matches!(status, 408 | 429 | 500 | 502..=504).then(|| reply.pause.unwrap_or_default()),
            }),
        }
    }

    fn prepare(&self, request: &Request, manner: Manner<'_>) -> Result<reqwest::RequestBuilder, Error> {
        let builder = || self.reach.client(self.call_time);
        let client = match manner {
            Manner::Read => self.for_reads.get_or_init(|| {
                builder().redirect(Policy::custom(within_origin)).build().map_err(Error::internal)
            }),
            // A connection that had idled could be found closed only after the write went into it.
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
        if let Manner::Idempotent { header, key } = manner {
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
