//! Server-sent events, and other long replies: each holds a share of the connections, and for a bounded time.

use std::{convert::Infallible, time::Duration};

use ambit_core::{Caller, Error, ErrorCode, Reason};
use ambit_engine::Slot;
use axum::response::{
    IntoResponse, Response, Sse,
    sse::{Event, KeepAlive},
};
use futures_util::{Stream, StreamExt, stream};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::Site;

/// A credential is checked only when a stream opens, so a stream must not outlive it by much.
const STREAM_TIME: Duration = Duration::from_secs(10 * 60);
const TOO_MANY_STREAMS: Reason = Reason::new(ErrorCode::Busy, "too_many_streams");

pub(super) struct Outlet {
    place: Slot,
    draining: CancellationToken,
}

impl Site {
    pub(super) async fn outlet(&self, caller: &Caller) -> Result<Outlet, Error> {
        let place = self.streams.take(caller.into()).await;
        let place = place
            .ok_or_else(|| Error::new(TOO_MANY_STREAMS, "Too many event streams are open. Close some."))?;
        Ok(Outlet { place, draining: self.service.draining() })
    }
}

impl Outlet {
    /// Holds the place until this time is up, or the server drains.
    pub(super) async fn closed_after(self, time: Duration) {
        let _place = self.place;
        let _ = timeout(time.min(STREAM_TIME), self.draining.cancelled()).await;
    }

    /// `farewell` is the last event of a stream that is closed before its end.
    pub(super) fn send(
        self,
        events: impl Stream<Item = Event> + Send + 'static,
        farewell: Option<Event>,
    ) -> Response {
        let events = stream::unfold(
            (Box::pin(events).take_until(Box::pin(self.closed_after(STREAM_TIME))), farewell),
            async |(mut events, mut farewell)| {
                let event = events.next().await.or_else(|| events.take_result().and(farewell.take()))?;
                Some((Ok::<_, Infallible>(event), (events, farewell)))
            },
        );
        ([("x-accel-buffering", "no")], Sse::new(events).keep_alive(KeepAlive::default())).into_response()
    }
}
