//! One connection: how long it may stall, and the envelope for requests that never reach a route.

use std::{
    convert::Infallible,
    future::poll_fn,
    io,
    net::IpAddr,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
    time::Duration,
};

use ambit_core::{Error, ErrorCode, ErrorEnvelope, Reason};
use ambit_engine::new_request_id;
use axum::{Router, extract::Request};
use futures_util::FutureExt;
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::{
    io::{AsyncRead, AsyncWrite, AsyncWriteExt, ReadBuf},
    net::TcpStream,
    time::{Instant, sleep_until, timeout},
};
use tokio_util::sync::CancellationToken;
use tower_service::Service;

use super::{
    MALFORMED_REQUEST,
    front::Peer,
    headers::REQUEST_ID,
    reply::{Rejection, stalled},
};

const HEADERS_TOO_LARGE: Reason = Reason::new(ErrorCode::LimitExceeded, "headers_too_large");
const MAX_HEAD_BYTES: usize = 64 * 1024;
/// Longer than the 60 s of common load balancers, so that they close first.
const IDLE_TIME: Duration = Duration::from_secs(75);
const LINGER_TIME: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    /// Nothing has come yet.
    New,
    Head,
    Answering,
    /// A reply is going out, or has.
    Idle,
}

/// A connection's stage, and when it last showed life in that.
#[derive(Clone)]
struct Progress(Arc<Mutex<(Stage, Instant)>>);

pub(super) async fn serve(
    stream: TcpStream,
    peer: IpAddr,
    router: Router,
    read_time: Duration,
    closing: CancellationToken,
) {
    // Without it, replies are only slower.
    let _ = stream.set_nodelay(true);
    let progress = Progress(Arc::new((Stage::New, Instant::now()).into()));
    let watched = TokioIo::new(Watched { stream, progress: progress.clone() });
    let (mut stalling, mut is_closing) = (Box::pin(progress.clone().stall(read_time)), false);
    let service = service_fn(move |mut request: Request<Incoming>| {
        request.extensions_mut().insert(Peer(peer));
        progress.enter(Stage::Answering, |_| true);
        let progress = progress.clone();
        router
            .clone()
            .call(request)
            .inspect(move |_: &Result<_, Infallible>| progress.enter(Stage::Idle, |_| true))
            .boxed()
    });
    let mut builder = http1::Builder::new();
    let mut connection = builder
        .writev(false)
        .max_buf_size(MAX_HEAD_BYTES)
        .header_read_timeout(None)
        .serve_connection(watched, service);

    let complaint = loop {
        tokio::select! {
            ended = poll_fn(|context| connection.poll_without_shutdown(context)) => break ended.err().and_then(unparsable),
            stage = &mut stalling => break (stage == Stage::Head).then(stalled),
            () = closing.cancelled(), if !is_closing => {
                is_closing = true;
                Pin::new(&mut connection).graceful_shutdown();
            }
        }
    };
    // Taking the stream back drops a request that is still being answered, which cancels its call.
    let stream = connection.into_parts().io.into_inner().stream;
    if !is_closing {
        close(stream, complaint).await;
    }
}

impl Progress {
    fn enter(&self, stage: Stage, may_follow: impl FnOnce(Stage) -> bool) {
        let mut current = self.0.lock();
        if may_follow(current.0) {
            *current = (stage, Instant::now());
        }
    }

    /// Ends when a stage has lasted too long. It looks as often as the shortest may last, so no change need wake it.
    async fn stall(self, read_time: Duration) -> Stage {
        loop {
            let ((stage, since), now) = (*self.0.lock(), Instant::now());
            let deadline = match stage {
                Stage::New | Stage::Head => since + read_time,
                // An answer has its own bounds.
                Stage::Answering => now + IDLE_TIME,
                Stage::Idle => since + IDLE_TIME,
            };
            if deadline <= now {
                return stage;
            }
            sleep_until(deadline.min(now + read_time.min(IDLE_TIME))).await;
        }
    }
}

fn unparsable(error: hyper::Error) -> Option<Error> {
    if error.is_parse_too_large() {
        return Some(Error::new(HEADERS_TOO_LARGE, "The request's address and headers are too large."));
    }
    error.is_parse().then(|| Error::new(MALFORMED_REQUEST, "This is not a valid HTTP/1.1 request."))
}

/// Closing with input unread would reset the connection, and the client could lose the reply.
pub(super) async fn close(mut stream: TcpStream, complaint: Option<Error>) {
    let closing = async {
        stream.write_all(complaint.map(raw_reply).unwrap_or_default().as_bytes()).await?;
        stream.shutdown().await?;
        tokio::io::copy(&mut stream, &mut tokio::io::sink()).await
    };
    // The client may have gone already.
    let _ = timeout(LINGER_TIME, closing).await;
}

fn raw_reply(error: Error) -> String {
    let (rejection, request_id) = (Rejection::from(error), new_request_id());
    let (status, reason) = (rejection.status(), rejection.error.reason().as_str());
    tracing::info!(%request_id, status = status.as_u16(), reason, "request");
    let retry_after =
        rejection.retry_after.map(|seconds| format!("retry-after: {seconds}\r\n")).unwrap_or_default();
    let body = serde_json::json!(ErrorEnvelope::new(rejection.error, request_id.clone())).to_string();
    format!(
        "HTTP/1.1 {status}\r\ncontent-type: application/json\r\ncontent-length: {}\r\ncache-control: no-store\r\n\
         {REQUEST_ID}: {request_id}\r\n{retry_after}connection: close\r\n\r\n{body}",
        body.len()
    )
}

/// A stream that reports its stage.
struct Watched {
    stream: TcpStream,
    progress: Progress,
}

impl AsyncRead for Watched {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        ready!(Pin::new(&mut self.stream).poll_read(context, buffer))?;
        if buffer.filled().len() > before {
            self.progress.enter(Stage::Head, |stage| matches!(stage, Stage::New | Stage::Idle));
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Watched {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        if is_bare_refusal(bytes) {
            return Poll::Ready(Ok(bytes.len()));
        }
        let written = ready!(Pin::new(&mut self.stream).poll_write(context, bytes));
        // A reply that is still flowing is not idle.
        self.progress.enter(Stage::Idle, |stage| stage == Stage::Idle);
        Poll::Ready(written)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}

/// Hyper answers what it cannot parse by itself, with no body, and has no setting for that. Its reply is
/// the only one without a request id, and is held back so that the envelope can take its place.
fn is_bare_refusal(bytes: &[u8]) -> bool {
    bytes.starts_with(b"HTTP/1.1 4")
        && bytes.ends_with(b"\r\n\r\n")
        && str::from_utf8(bytes).is_ok_and(|head| !head.contains(REQUEST_ID))
}
