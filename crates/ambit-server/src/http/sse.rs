//! Responses made of server-sent events.

use std::convert::Infallible;

use axum::response::{
    IntoResponse, Response, Sse,
    sse::{Event, KeepAlive},
};
use futures_util::{Stream, StreamExt, stream};

use crate::streams::StreamPermit;

/// Sends `events` until they end or the permit expires. In the second case, `on_expiry` is the last event.
pub(super) fn sse_response(
    permit: StreamPermit,
    events: impl Stream<Item = Event> + Send + 'static,
    on_expiry: Option<Event>,
) -> Response {
    let events = Box::pin(events).take_until(Box::pin(permit.expired()));
    let events = stream::unfold((events, on_expiry), async |(mut events, mut on_expiry)| {
        let event = events.next().await.or_else(|| events.take_result().and(on_expiry.take()))?;
        Some((Ok::<_, Infallible>(event), (events, on_expiry)))
    });
    ([("x-accel-buffering", "no")], Sse::new(events).keep_alive(KeepAlive::default())).into_response()
}
