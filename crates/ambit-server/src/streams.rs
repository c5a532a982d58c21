//! Server-sent events, and other long replies: each holds a share of the connections, and for a bounded time.

use std::{convert::Infallible, time::Duration};

use ambit_core::{Caller, Error, ErrorCode, Reason};
use ambit_engine::{FairSemaphore, Permit};
use axum::response::{
    IntoResponse, Response, Sse,
    sse::{Event, KeepAlive},
};
use futures_util::{Stream, StreamExt, stream};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

/// A credential is checked only when a stream opens, so a stream must not outlive it by much.
const STREAM_TIME: Duration = Duration::from_secs(10 * 60);
const TOO_MANY_STREAMS: Reason = Reason::new(ErrorCode::Busy, "too_many_streams");

/// Gives each tenant a fair share of the open streams.
#[derive(Clone)]
pub(crate) struct StreamLimit {
    streams: FairSemaphore,
    draining: CancellationToken,
}

pub(crate) struct OpenStream {
    place: Permit,
    draining: CancellationToken,
}

impl StreamLimit {
    pub(crate) fn new(max_streams: usize, draining: CancellationToken) -> Self {
        Self { streams: FairSemaphore::new(max_streams, 0), draining }
    }

    pub(crate) async fn open(&self, caller: &Caller) -> Result<OpenStream, Error> {
        let place = self.streams.acquire(caller.into()).await;
        let place = place
            .ok_or_else(|| Error::new(TOO_MANY_STREAMS, "Too many event streams are open. Close some."))?;
        Ok(OpenStream { place, draining: self.draining.clone() })
    }
}

impl OpenStream {
    /// Returns when the stream must be closed.
    pub(crate) async fn expired(self) {
        self.closed_after(STREAM_TIME).await;
    }

    /// Holds the place until this time is up, or the server drains.
    pub(crate) async fn closed_after(self, time: Duration) {
        let _place = self.place;
        let _ = timeout(time.min(STREAM_TIME), self.draining.cancelled()).await;
    }

    /// `farewell` is the last event of a stream that is closed before its end.
    pub(crate) fn send(
        self,
        events: impl Stream<Item = Event> + Send + 'static,
        farewell: Option<Event>,
    ) -> Response {
        let events = stream::unfold(
            (Box::pin(events).take_until(Box::pin(self.expired())), farewell),
            async |(mut events, mut farewell)| {
                let event = events.next().await.or_else(|| events.take_result().and(farewell.take()))?;
                Some((Ok::<_, Infallible>(event), (events, farewell)))
            },
        );
        ([("x-accel-buffering", "no")], Sse::new(events).keep_alive(KeepAlive::default())).into_response()
    }
}
