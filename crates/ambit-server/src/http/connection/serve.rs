//! Serves one connection with hyper, and sends a JSON error for a request that cannot be parsed or stalls.

use std::{
    future::poll_fn,
    io,
    net::IpAddr,
    pin::Pin,
    task::{Context, Poll, ready},
    time::Duration,
};

use ambit_core::{Error, ErrorCode, ErrorEnvelope, Reason};
use ambit_engine::new_request_id;
use axum::{Router, extract::Request};
use futures_util::FutureExt;
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use tokio::{
    io::{AsyncWrite, AsyncWriteExt},
    net::{TcpStream, tcp::WriteHalf},
    time::timeout,
};
use tokio_util::{io::InspectReader, sync::CancellationToken};
use tower_service::Service;

use super::stall_timer::{Stage, StallTimer};
use crate::http::{
    error::{HttpError, MALFORMED_REQUEST, request_stalled},
    request::headers::REQUEST_ID,
};

const HEADERS_TOO_LARGE: Reason = Reason::new(ErrorCode::LimitExceeded, "headers_too_large");
const MAX_HEAD_BYTES: usize = 64 * 1024;
const LINGER_TIME: Duration = Duration::from_secs(1);

/// The address at the other end of the connection. Every request has it as an extension.
#[derive(Clone, Copy)]
pub(in crate::http) struct PeerAddress(pub IpAddr);

pub(super) async fn serve_connection(
    mut stream: TcpStream,
    peer: IpAddr,
    router: Router,
    read_timeout: Duration,
    closing: CancellationToken,
) {
    // If this fails, responses are only slower.
    let _ = stream.set_nodelay(true);
    let timer = &StallTimer::new();
    let (reader, writer) = stream.split();
    let reader = InspectReader::new(reader, |bytes: &[u8]| timer.on_read(bytes));
    let service = service_fn(move |mut request: Request<Incoming>| {
        request.extensions_mut().insert(PeerAddress(peer));
        timer.enter(Stage::Handling);
        router.clone().call(request).inspect(|_| timer.enter(Stage::Idle)).boxed()
    });
    let mut connection = http1::Builder::new()
        .writev(false)
        .max_buf_size(MAX_HEAD_BYTES)
        .header_read_timeout(None)
        .serve_connection(TokioIo::new(tokio::io::join(reader, ResponseWriter { writer, timer })), service);

    let mut stalled = Box::pin(timer.stalled(read_timeout));
    let mut is_closing = false;
    let error = loop {
        tokio::select! {
            ended = poll_fn(|context| connection.poll_without_shutdown(context)) => break ended.err().and_then(parse_error),
            stage = &mut stalled => break (stage == Stage::ReadingHead).then(request_stalled),
            () = closing.cancelled(), if !is_closing => {
                is_closing = true;
                Pin::new(&mut connection).graceful_shutdown();
            }
        }
    };
    // This drops a request that is still being handled, which cancels its call.
    drop(connection);
    if !is_closing {
        close_connection(stream, error).await;
    }
}

fn parse_error(error: hyper::Error) -> Option<Error> {
    if error.is_parse_too_large() {
        return Some(Error::new(HEADERS_TOO_LARGE, "The request's address and headers are too large."));
    }
    error.is_parse().then(|| Error::new(MALFORMED_REQUEST, "This is not a valid HTTP/1.1 request."))
}

/// Sends the error, if any, and drains the input. Closing with unread input would reset the connection, and the
/// client could lose the response.
pub(super) async fn close_connection(mut stream: TcpStream, error: Option<Error>) {
    let closing = async {
        stream.write_all(error.map(raw_error_response).unwrap_or_default().as_bytes()).await?;
        stream.shutdown().await?;
        tokio::io::copy(&mut stream, &mut tokio::io::sink()).await
    };
    // The client may have gone already.
    let _ = timeout(LINGER_TIME, closing).await;
}

fn raw_error_response(error: Error) -> String {
    let error = HttpError::from(error);
    let status = error.status();
    let request_id = new_request_id();
    tracing::info!(%request_id, status = status.as_u16(), reason = error.error.reason().as_str(), "request");
    let retry_after =
        error.retry_after.map(|seconds| format!("retry-after: {seconds}\r\n")).unwrap_or_default();
    let body = serde_json::json!(ErrorEnvelope::new(error.error, request_id.clone())).to_string();
    format!(
        "HTTP/1.1 {status}\r\ncontent-type: application/json\r\ncontent-length: {}\r\ncache-control: no-store\r\n\
         {REQUEST_ID}: {request_id}\r\n{retry_after}connection: close\r\n\r\n{body}",
        body.len()
    )
}

/// Reports writes to the timer, and discards hyper's own error response so that a JSON error can replace it.
struct ResponseWriter<'a> {
    writer: WriteHalf<'a>,
    timer: &'a StallTimer,
}

impl AsyncWrite for ResponseWriter<'_> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        if is_hyper_error_response(bytes) {
            return Poll::Ready(Ok(bytes.len()));
        }
        let written = ready!(Pin::new(&mut self.writer).poll_write(context, bytes));
        self.timer.on_write();
        Poll::Ready(written)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.writer).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.writer).poll_shutdown(context)
    }
}

/// Hyper answers a request that it cannot parse with an empty 4xx response, and has no setting to change that.
/// It is the only response without a request id.
fn is_hyper_error_response(bytes: &[u8]) -> bool {
    bytes.starts_with(b"HTTP/1.1 4")
        && bytes.ends_with(b"\r\n\r\n")
        && str::from_utf8(bytes).is_ok_and(|head| !head.contains(REQUEST_ID))
}
