//! Reads the JSON values in a response: server-sent events, JSON lines or a single document.

use std::io;

use ambit_core::long_numbers;
use futures_util::{StreamExt, TryStreamExt, future::ready};
use http_body_util::{BodyExt, Limited};
use reqwest::{Body, Response};
use serde_json::Value;
use sse_stream::SseStream;
use tokio_util::{
    codec::{FramedRead, LinesCodec},
    io::StreamReader,
};

use super::RequestError;

/// A stream spends about 200 bytes on each token.
const MAX_REPLY_BYTES: usize = 32 * 1024 * 1024;
const MAX_ERROR_BYTES: usize = 64 * 1024;

pub(super) async fn chunks(
    response: Response,
    mut read_chunk: impl FnMut(&Value) -> Result<(), RequestError>,
) -> Result<(), RequestError> {
    let status = response.status();
    let headers = response.headers().clone();
    let kind = headers.get("content-type").and_then(|kind| kind.to_str().ok()).unwrap_or_default();
    let limit = if status.is_success() { MAX_REPLY_BYTES } else { MAX_ERROR_BYTES };
    // A read error is stored here and ends the stream, so that the decoders below need not carry its type.
    let mut failure = None;
    let bytes = Limited::new(Body::from(response), limit)
        .into_data_stream()
        .map_err(|error| {
            failure = Some(
                error.downcast::<reqwest::Error>().map_or(RequestError::TooLarge, |error| (*error).into()),
            );
        })
        .boxed();
    let bytes = bytes.take_while(|chunk| ready(chunk.is_ok())).map_err(|()| io::Error::other("it has ended"));
    let malformed = |cause: &dyn ToString| RequestError::Malformed(cause.to_string());
    let mut take = |text: &str| match text.trim() {
        "" => Ok(()),
        "[DONE]" => read_chunk(&Value::Null),
        // Some providers give a call's arguments as JSON within the reply.
        text => match long_numbers::parse_arguments(text) {
            Ok(chunk) if !chunk["error"].is_null() => Err(RequestError::in_stream(&chunk["error"])),
            Ok(chunk) => read_chunk(&chunk),
            Err(error) if error.is_eof() => Err(RequestError::Interrupted),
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
        let body = bytes.map_ok(Vec::from).try_concat().await.unwrap_or_default();
        let body = String::from_utf8_lossy(&body);
        if !status.is_success() {
            return Err(RequestError::of_status(status, &headers, &body));
        }
        take(&body)
    };
    failure.map_or(read, Err)
}
