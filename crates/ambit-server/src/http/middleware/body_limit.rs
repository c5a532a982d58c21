//! Reads a request's body within the limits on size, time and memory.

use ambit_core::{Error, ErrorCode, Reason};
use axum::body::{Body, Bytes, HttpBody};
use futures_util::{TryStreamExt, future::ok};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use tokio::time::timeout;

use super::{permit::RequestPermit, route_kind::RouteKind};
use crate::http::{
    error::{MALFORMED_REQUEST, request_stalled},
    state::AppState,
};

const BODY_TOO_LARGE: Reason = Reason::new(ErrorCode::LimitExceeded, "body_too_large");
/// The largest webhook that Meta sends.
const MAX_WHATSAPP_BYTES: usize = 3 * 1024 * 1024;

/// A refused request has no permit. Its body is read and discarded, so that the connection stays usable.
pub(super) async fn read_body(
    state: &AppState,
    body: Body,
    kind: RouteKind,
    mut permit: Option<&mut RequestPermit>,
) -> Result<Bytes, Error> {
    let limit = match kind {
        RouteKind::WhatsAppWebhook => MAX_WHATSAPP_BYTES,
        _ => state.settings.max_body_bytes.get(),
    };
    let too_large = || Error::new(BODY_TOO_LARGE, format!("A body holds at most {limit} bytes. Send less."));
    let expected = body.size_hint().upper().map_or(Ok(limit), usize::try_from);
    let expected = expected.ok().filter(|bytes| *bytes <= limit).ok_or_else(too_large)?;
    if let Some(permit) = &mut permit {
        permit.reserve_for_reading(expected).await?;
    }
    // `collect` would keep each chunk apart, so a body of tiny chunks would take many times its size.
    let keep = permit.is_some();
    let reading = Limited::new(body, limit).into_data_stream().try_fold(Vec::new(), |mut bytes, chunk| {
        bytes.extend_from_slice(if keep { &chunk } else { &[] });
        ok(bytes)
    });
    let bytes = match timeout(state.settings.read_timeout(), reading).await.map_err(|_| request_stalled())? {
        Ok(bytes) => bytes,
        Err(error) if error.is::<LengthLimitError>() => return Err(too_large()),
        Err(_) => return Err(Error::new(MALFORMED_REQUEST, "The body is cut short or malformed.")),
    };
    if let Some(permit) = permit {
        permit.reserve_for_parsing(&bytes)?;
    }
    Ok(bytes.into())
}
