//! A request's share of the open requests and of memory, which it holds until its response has been sent.

use ambit_core::{Caller, Error, ErrorCode, Reason};
use ambit_engine::{Permit, Reservation, ShareOwner, UNCOUNTED_BYTES};
use axum::{
    body::{Body, HttpBody},
    http::{Method, header},
    response::{IntoResponse, Response},
};
use futures_util::{StreamExt, TryStreamExt, stream};

use crate::http::{
    error::{HttpError, HttpResult},
    state::AppState,
};

const TOO_MANY_REQUESTS: Reason = Reason::new(ErrorCode::Busy, "too_many_open_requests");
/// A body is in memory three times: as received, as parsed, and as recorded.
const COPIES_OF_A_BODY: usize = 3;
const BYTES_PER_JSON_VALUE: usize = 72;
/// Large responses are sent in chunks, because hyper keeps a buffer as large as the largest chunk.
const CHUNK_BYTES: usize = 32 * 1024;

pub(super) struct RequestPermit {
    /// `None` without a caller. Such a request does not wait for anything.
    _slot: Option<Permit>,
    memory: Reservation,
}

impl RequestPermit {
    pub(super) fn acquire(state: &AppState, caller: Option<&Caller>) -> HttpResult<Self> {
        let too_many =
            || Error::new(TOO_MANY_REQUESTS, "Too many requests of this tenant are open. Try again shortly.");
        let slot = caller.map(|caller| state.open_requests.try_enqueue(caller.into()).ok_or_else(too_many));
        let owner = caller.map_or(ShareOwner::Host, ShareOwner::from);
        Ok(Self { _slot: slot.transpose()?, memory: state.engine().memory().reservation(owner) })
    }

    /// Waits until there is memory for a body of at most this size.
    pub(super) async fn reserve_for_reading(&mut self, bytes: usize) -> Result<(), Error> {
        self.memory.wait_for(bytes.saturating_mul(COPIES_OF_A_BODY)).await
    }

    /// Adds an estimate for the parsed JSON. Many small values take far more memory than their text.
    pub(super) fn reserve_for_parsing(&mut self, body: &[u8]) -> Result<(), Error> {
        let values = body.iter().filter(|byte| b",[{".contains(byte)).count();
        self.memory.resize(body.len() * COPIES_OF_A_BODY + values * BYTES_PER_JSON_VALUE)
    }

    /// Holds the permit until a large or streamed response has been sent. Only the response to a `GET` is refused for
    /// lack of memory, because any other may report a write.
    pub(super) fn attach_to_response(mut self, method: &Method, response: Response) -> Response {
        let (mut parts, body) = response.into_parts();
        let size = body.size_hint().exact().and_then(|size| usize::try_from(size).ok());
        if size.is_some_and(|size| size <= UNCOUNTED_BYTES) {
            return Response::from_parts(parts, body);
        }
        if let Err(busy) = self.memory.resize(size.unwrap_or(0))
            && method == Method::GET
        {
            return HttpError::from(busy).into_response();
        }
        parts.headers.extend(size.map(|size| (header::CONTENT_LENGTH, size.into())));
        let chunks = body.into_data_stream().map_ok(move |whole| {
            let _held = &self;
            let starts = (0..whole.len()).step_by(CHUNK_BYTES);
            stream::iter(starts).map(move |start| {
                Ok::<_, axum::Error>(whole.slice(start..whole.len().min(start + CHUNK_BYTES)))
            })
        });
        Response::from_parts(parts, Body::from_stream(chunks.try_flatten()))
    }
}
