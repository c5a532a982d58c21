//! Each provider's wire format, against a server on loopback.

mod caching;
mod clouds;
mod faults;
mod formats;
mod reasoning;
mod responses;

use std::{convert::Infallible, sync::Arc, time::Instant};

use ambit::{Ambit, run::Report};
use axum::{
    Router,
    body::Body,
    http::{HeaderMap, Response, Uri},
};
use futures_util::{StreamExt, stream};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::net::TcpListener;

use crate::support::{finish, helper, in_memory};

const API_KEY: &str = "provider-key-4711";

#[derive(Clone)]
struct Canned {
    status: u16,
    header: (&'static str, String),
    body: String,
    /// It then falls silent, and does not close.
    hangs: bool,
}

impl Canned {
    fn of(kind: &str, body: String) -> Self {
        Self { status: 200, header: ("content-type", kind.into()), body, hangs: false }
    }

    fn json(status: u16, body: Value) -> Self {
        Self { status, ..Self::of("application/json", body.to_string()) }
    }

    fn events(events: impl IntoIterator<Item = Value>) -> Self {
        let event = |data: Value| match (data.as_str(), data["type"].as_str()) {
            (Some(bare), _) => format!("data: {bare}\n\n"),
            (_, Some(kind)) => format!("event: {kind}\r\ndata: {data}\r\n\r\n"),
            _ => format!(": a comment\n\ndata: {data}\n\n"),
        };
        Self::of("text/event-stream; charset=utf-8", events.into_iter().map(event).collect())
    }

    fn lines(lines: impl IntoIterator<Item = Value>) -> Self {
        Self::of("application/x-ndjson", lines.into_iter().map(|line| format!("{line}\n")).collect())
    }
}

/// So that a request can be compared whole.
fn without_time(body: &str) -> String {
    let Some((before, rest)) = body.split_once("[Sent at ") else { return body.into() };
    format!("{before}[Sent at HH:MM{}", &rest["HH:MM".len()..])
}

const GOAL: &str = "Go.\n\n[Sent at HH:MM.]";

struct Received {
    at: Instant,
    uri: String,
    headers: HeaderMap,
    body: Value,
}

/// It gives its replies in turn, and the last one from then on.
struct Provider {
    url: String,
    toml: String,
    received: Arc<Mutex<Vec<Received>>>,
}

impl Provider {
    async fn new(provider: &str, settings: &str, replies: Vec<Canned>) -> Self {
        let received = Arc::new(Mutex::new(Vec::new()));
        let noted = received.clone();
        let reply = async move |uri: Uri, headers: HeaderMap, body: String| {
            let mut noted = noted.lock();
            let Canned { status, header, body: text, hangs } =
                replies[noted.len().min(replies.len() - 1)].clone();
            noted.push(Received {
                at: Instant::now(),
                uri: uri.to_string(),
                headers,
                body: without_time(&body).parse().unwrap_or_else(|_| body.into()),
            });
            // Pieces that end anywhere, also within a character.
            let pieces: Vec<_> = text
                .as_bytes()
                .chunks(7.max(text.len() / 500))
                .map(|piece| Ok::<_, Infallible>(piece.to_vec()))
                .collect();
            let body = stream::iter(pieces).chain(stream::pending().take(usize::from(hangs)));
            Response::builder()
                .status(status)
                .header(header.0, header.1)
                .body(Body::from_stream(body))
                .unwrap()
        };
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        tokio::spawn(axum::serve(listener, Router::new().fallback(reply)).into_future());
        let toml = format!(
            "[models.m]\nprovider = '{provider}'\nmodel = 'small'\nbase_url = '{url}'\napi_key = '{API_KEY}'\n{settings}"
        );
        Self { url, toml, received }
    }

    fn ambit(&self) -> Ambit {
        in_memory(&self.toml).agent(helper())
    }

    async fn run(&self) -> Report {
        finish(self.ambit()).await
    }

    fn body(&self, request: usize) -> Value {
        self.received.lock()[request].body.clone()
    }

    fn requests(&self) -> usize {
        self.received.lock().len()
    }
}
