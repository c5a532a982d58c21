//! A response → the JSON values in it, whether it is events, lines or one document.

use std::{io, pin::pin};

use ambit_core::long_numbers;
use futures_util::{StreamExt, TryStreamExt, future::ready};
use reqwest::Response;
use serde_json::Value;
use sse_stream::SseStream;
use tokio_util::{
    codec::{FramedRead, LinesCodec},
    io::StreamReader,
};

use super::Fault;

/// A stream spends about 200 bytes on each token.
const MAX_REPLY_BYTES: usize = 32 * 1024 * 1024;
const MAX_COMPLAINT_BYTES: usize = 64 * 1024;

pub(super) async fn chunks(
    response: Response,
    mut hear: impl FnMut(&Value) -> Result<(), Fault>,
) -> Result<(), Fault> {
    let (status, headers) = (response.status(), response.headers().clone());
    let kind = headers.get("content-type").and_then(|kind| kind.to_str().ok()).unwrap_or_default();
    let limit = if status.is_success() { MAX_REPLY_BYTES } else { MAX_COMPLAINT_BYTES };
    // The bytes just end at a fault, which is set aside, so that no decoder has to carry it.
    let (mut size, mut fault) = (0, None);
    let bytes = response.bytes_stream().map_err(Fault::from).map(|chunk| {
        size += chunk.as_ref().map_or(0, |chunk| chunk.len());
        if size > limit { Err(Fault::TooLarge) } else { chunk }.map_err(|found| fault = Some(found))
    });
    let bytes = bytes.take_while(|chunk| ready(chunk.is_ok())).map_err(|()| io::Error::other("it has ended"));
    let malformed = |cause: &dyn ToString| Fault::Malformed(cause.to_string());
    let mut take = |text: &str| match text.trim() {
        "" => Ok(()),
        "[DONE]" => hear(&Value::Null),
        // Some providers give a call's arguments as JSON within the reply.
        text => match long_numbers::parse_arguments(text) {
            Ok(chunk) if !chunk["error"].is_null() => Err(Fault::within(&chunk["error"])),
            Ok(chunk) => hear(&chunk),
            Err(error) if error.is_eof() => Err(Fault::Cut),
            Err(error) => Err(malformed(&format!("it is not JSON: {error}"))),
        },
    };
    let read = if status.is_success() && kind.starts_with("text/event-stream") {
        let events = SseStream::from_bytes_stream(bytes).map_err(|error| malformed(&error));
        events.try_for_each(|event| ready(take(&event.data.unwrap_or_default()))).await
    } else if status.is_success() && kind.contains("ndjson") {
        let lines =
            FramedRead::new(StreamReader::new(bytes), LinesCodec::new()).map_err(|error| malformed(&error));
        lines.try_for_each(|line| ready(take(&line))).await
    } else {
        let body = pin!(bytes).map_ok(Vec::from).try_concat().await.unwrap_or_default();
        let body = String::from_utf8_lossy(&body);
        if !status.is_success() {
            return Err(Fault::of_status(status, &headers, &body));
        }
        take(&body)
    };
    fault.map_or(read, Err)
}
