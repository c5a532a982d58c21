//! Limits how many long-lived responses, such as event streams, are open at once, and for how long.

use std::time::Duration;

use ambit_core::{Caller, Error, ErrorCode, Reason};
use ambit_engine::{FairSemaphore, Permit};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

/// A credential is checked only when a stream opens, so a stream must not outlive it by much.
const MAX_STREAM_TIME: Duration = Duration::from_mins(10);
const TOO_MANY_STREAMS: Reason = Reason::new(ErrorCode::Busy, "too_many_streams");

/// Gives each tenant a fair share of the open streams.
#[derive(Clone)]
pub(crate) struct StreamLimit {
    streams: FairSemaphore,
    draining: CancellationToken,
}

pub(crate) struct StreamPermit {
    _permit: Permit,
    draining: CancellationToken,
}

impl StreamLimit {
    #[cfg(feature = "http")]
    pub(crate) fn new(max_streams: usize, draining: CancellationToken) -> Self {
        Self { streams: FairSemaphore::new(max_streams, 0), draining }
    }

    pub(crate) async fn open(&self, caller: &Caller) -> Result<StreamPermit, Error> {
        let too_many = || Error::new(TOO_MANY_STREAMS, "Too many event streams are open. Close some.");
        let permit = self.streams.acquire(caller.into()).await.ok_or_else(too_many)?;
        Ok(StreamPermit { _permit: permit, draining: self.draining.clone() })
    }
}

impl StreamPermit {
    /// Returns when the stream must be closed.
    pub(crate) async fn expired(self) {
        self.expired_after(MAX_STREAM_TIME).await;
    }

    /// Holds the permit until this time is up, or the server starts to shut down.
    pub(crate) async fn expired_after(self, time: Duration) {
        let _ = timeout(time.min(MAX_STREAM_TIME), self.draining.cancelled()).await;
    }
}
