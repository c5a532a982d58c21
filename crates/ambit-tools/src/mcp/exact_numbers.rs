//! Keeps every digit of the numbers in a tool's result.
//!
//! `rmcp` parses a number that exceeds 64 bits as a double, which rounds it. Each transport therefore turns such numbers
//! into strings before `rmcp` reads the message.

use std::{borrow::Cow, io};

use ambit_core::long_numbers;
use futures_util::stream;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader};
use tokio_util::io::StreamReader;

#[derive(Deserialize)]
struct Response<'a> {
    #[serde(borrow)]
    result: ToolResult<'a>,
}

#[derive(Deserialize)]
struct ToolResult<'a> {
    #[serde(borrow, rename = "structuredContent")]
    structured_content: &'a RawValue,
}

/// Quotes the long numbers in a JSON-RPC message's `structuredContent`. The rest of the message stays as it is, because
/// a schema's `maximum`, for example, must remain a number.
pub(super) fn quote_in_message(message: &[u8]) -> Cow<'_, [u8]> {
    let json = message.strip_prefix("\u{feff}".as_bytes()).unwrap_or(message);
    let Ok(Response { result }) = serde_json::from_slice(json) else { return message.into() };
    let content = result.structured_content.get().as_bytes();
    // `content` borrows from `message`, so their addresses give its position.
    let start = content.as_ptr().addr() - message.as_ptr().addr();
    [&message[..start], &long_numbers::quote(content), &message[start + content.len()..]].concat().into()
}

/// Applies [`quote_in_message`] to each line. A line over the limit is passed on in parts, for the transport to reject.
pub(super) fn quote_in_lines(
    input: impl AsyncRead + Send + Unpin + 'static,
    max_line_bytes: usize,
) -> impl AsyncRead + Send + Unpin {
    let lines = stream::try_unfold(BufReader::new(input), move |mut input| async move {
        let mut line = Vec::new();
        let read = (&mut input).take(max_line_bytes as u64 + 1).read_until(b'\n', &mut line).await?;
        io::Result::Ok((read > 0).then(|| (io::Cursor::new(quote_in_message(&line).into_owned()), input)))
    });
    StreamReader::new(Box::pin(lines))
}
