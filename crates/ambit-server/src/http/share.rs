//! A request's share of the connections and of memory, which it holds until its reply has gone out.

use ambit_core::{Caller, Error, ErrorCode, Reason};
use ambit_engine::{Permit, Reservation, ShareOwner, UNCOUNTED_BYTES};
use axum::{
    body::{Body, HttpBody},
    http::{Method, header},
    response::{IntoResponse, Response},
};
use futures_util::{StreamExt, TryStreamExt, stream};

use super::{Site, reply::Rejection};

const TOO_MANY_REQUESTS: Reason = Reason::new(ErrorCode::Busy, "too_many_open_requests");
/// A body is held as it came, as it is parsed, and as it is recorded.
const COPIES_OF_A_BODY: usize = 3;
const BYTES_A_JSON_VALUE: usize = 72;
/// A connection keeps a buffer as large as the largest part that it was given.
const PART_BYTES: usize = 32 * 1024;

pub(super) struct Share {
    /// `None` on an open route, which waits for nothing.
    _slot: Option<Permit>,
    memory: Reservation,
}

impl Site {
    pub(super) fn share(&self, caller: Option<&Caller>) -> Result<Share, Error> {
        let refused =
            || Error::new(TOO_MANY_REQUESTS, "Too many requests of this tenant are open. Try again shortly.");
        let slot =
            caller.map(|caller| self.requests.try_enqueue(caller.into()).ok_or_else(refused)).transpose()?;
        let memory =
            self.service.engine().memory().reservation(caller.map_or(ShareOwner::Host, ShareOwner::from));
        Ok(Share { _slot: slot, memory })
    }
}

impl Share {
    /// Before a body of at most this size is read.
    pub(super) async fn expect_body(&mut self, bytes: usize) -> Result<(), Error> {
        self.memory.wait_for(bytes.saturating_mul(COPIES_OF_A_BODY)).await
    }

    /// Before it is parsed. Many small values take far more memory than their text.
    pub(super) fn hold_body(&mut self, body: &[u8]) -> Result<(), Error> {
        let values = body.iter().filter(|byte| b",[{".contains(byte)).count();
        self.memory.resize(body.len() * COPIES_OF_A_BODY + values * BYTES_A_JSON_VALUE)
    }

    /// Only a reply to `GET` is refused for its size, because any other may report a write.
    pub(super) fn hold_reply(mut self, method: &Method, response: Response) -> Response {
        let (mut head, body) = response.into_parts();
        let size = body.size_hint().exact().and_then(|size| usize::try_from(size).ok());
        if size.is_some_and(|size| size <= UNCOUNTED_BYTES) {
            return Response::from_parts(head, body);
        }
        if let Err(busy) = self.memory.resize(size.unwrap_or(0))
            && method == Method::GET
        {
            return Rejection::from(busy).into_response();
        }
        head.headers.extend(size.map(|size| (header::CONTENT_LENGTH, size.into())));
        let parts = body.into_data_stream().map_ok(move |whole| {
            let _held = &self;
            let starts = (0..whole.len()).step_by(PART_BYTES);
            stream::iter(starts).map(move |start| {
                Ok::<_, axum::Error>(whole.slice(start..whole.len().min(start + PART_BYTES)))
            })
        });
        Response::from_parts(head, Body::from_stream(parts.try_flatten()))
    }
}
