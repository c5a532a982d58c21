//! Streamable HTTP, with no session, so that any replica can answer any message.

use std::{borrow::Cow, collections::HashMap, sync::Arc};

use ambit_core::{Caller, Error, TenantId, UserId, long_numbers};
use ambit_engine::Engine;
use axum::{
    body::{Body, Bytes, to_bytes},
    http::{HeaderValue, Request, header, request::Parts},
    response::Response,
};
use futures_util::StreamExt;
use parking_lot::Mutex;
use rmcp::{
    model::{ClientJsonRpcMessage, ClientNotification, RequestId},
    transport::streamable_http_server::{
        StreamableHttpServerConfig, StreamableHttpService, session::never::NeverSessionManager,
    },
};
use tokio_util::sync::CancellationToken;

use super::{
    handler::{Arrival, Handler, Transport},
    plain::PlainCall,
};
use crate::{
    http::{MALFORMED_REQUEST, Visit},
    streams::StreamLimit,
};

const CANCELLED: &str = "notifications/cancelled";
const MAX_COMPLAINT_BYTES: usize = 4096;

pub(crate) struct Streamable {
    service: StreamableHttpService<Handler, NeverSessionManager>,
    handler: Handler,

    running: Running,
}

impl Streamable {
    pub(crate) fn new(engine: Engine, streams: StreamLimit) -> Self {
        let running = Running::default();
        let calls = running.clone();
        let handler = Handler {
            engine,
            transport: Transport::Http(streams),
            identify: Arc::new(move |context| {
                let visit = context.extensions.get::<Parts>()?.extensions.get::<Visit>()?;
                calls.arrival(visit, &context.id, &context.ct)
            }),
        };
        // Hosts, origins and sizes have been checked for every route alike.
        let config = StreamableHttpServerConfig::default()
            .with_legacy_session_mode(false)
            .with_json_response(true)
            .disable_allowed_hosts()
            .with_max_request_body_bytes(usize::MAX);
        let for_each_message = handler.clone();
        Self {
            service: StreamableHttpService::new(move || Ok(for_each_message.clone()), Arc::default(), config),

            handler,
            running,
        }
    }

    /// A balancer may send a cancellation to another replica than its call.
    pub(crate) async fn heed_other_replicas(&self) {
        let mut cancellations = self.handler.engine.ledger().signals(CANCELLED);
        while let Some(key) = cancellations.next().await {
            self.running.cancel(&key);
        }
    }

    pub(crate) async fn answer(&self, visit: &Visit, head: Parts, body: Bytes) -> Result<Response, Error> {
        let (caller, cancel) = (visit.caller()?, CancellationToken::new());
        let body = if let Cow::Owned(marked) = long_numbers::mark(&body) { marked.into() } else { body };
        let plain = PlainCall::read(&self.handler.engine.snapshot(), &head.headers, &body);
        if let Some(call) = plain
            && let Some(arrival) = self.running.arrival(visit, &call.id, &cancel)
        {
            return Ok(call.answer(&self.handler, arrival, cancel).await);
        }
        Box::pin(self.answer_any(caller, head, body)).await
    }

    async fn answer_any(&self, caller: &Caller, mut head: Parts, body: Bytes) -> Result<Response, Error> {
        if let Some(key) = cancelled_request(&body).map(|id| key(caller, id))
            && !self.running.cancel(&key)
        {
            self.handler.engine.ledger().signal(CANCELLED, &[key]).await;
        }
        // The reply is JSON unless the client asks for progress, so a client need not accept a stream.
        head.headers.insert(header::ACCEPT, HeaderValue::from_static("application/json, text/event-stream"));
        let response = self.service.handle(Request::from_parts(head, Body::from(body))).await.map(Body::new);
        let is_json = response
            .headers()
            .get(header::CONTENT_TYPE)
            .is_some_and(|kind| kind.as_bytes().starts_with(b"application/json"));
        if is_json || response.status().is_success() {
            return Ok(response);
        }
        let status = response.status();
        let complaint = to_bytes(response.into_body(), MAX_COMPLAINT_BYTES).await.unwrap_or_default();
        let complaint = String::from_utf8_lossy(&complaint);
        Err(if status.is_server_error() {
            Error::internal(complaint)
        } else {
            Error::new(MALFORMED_REQUEST, complaint)
        })
    }
}

fn cancelled_request(body: &[u8]) -> Option<RequestId> {
    let text = str::from_utf8(body).ok().filter(|text| text.contains(CANCELLED))?;
    let ClientJsonRpcMessage::Notification(message) = serde_json::from_str(text).ok()? else { return None };
    let ClientNotification::CancelledNotification(cancelled) = message.notification else { return None };
    cancelled.params.request_id
}

type Key = (Option<TenantId>, UserId, RequestId);

fn key(caller: &Caller, id: RequestId) -> Key {
    (caller.tenant().cloned(), caller.user().clone(), id)
}

/// The calls of this replica, by their caller and JSON-RPC id.
#[derive(Clone, Default)]
struct Running(Arc<Mutex<HashMap<Key, Vec<CancellationToken>>>>);

struct Listed(Running, Key, CancellationToken);

impl Running {
    fn arrival(&self, visit: &Visit, id: &RequestId, cancel: &CancellationToken) -> Option<Arrival> {
        let Visit { caller, request_id, span, refusal, .. } = visit.clone();
        let caller = caller?;
        let key = key(&caller, id.clone());
        self.0.lock().entry(key.clone()).or_default().push(cancel.clone());
        Some(Arrival {
            caller,
            request_id,
            span,
            refusal,
            _guard: Some(Box::new(Listed(self.clone(), key, cancel.clone()))),
        })
    }

    /// Two clients of one user may use the same id, and then nothing says whose call is meant.
    /// Returns whether any call has this key.
    fn cancel(&self, key: &Key) -> bool {
        let running = self.0.lock();
        if let Some([only]) = running.get(key).map(Vec::as_slice) {
            only.cancel();
        }
        running.contains_key(key)
    }
}

impl Drop for Listed {
    fn drop(&mut self) {
        let Self(Running(running), key, call) = self;
        let mut running = running.lock();
        let Some(calls) = running.get_mut(key) else { return };
        calls.retain(|other| other != call);
        if calls.is_empty() {
            running.remove(key);
        }
    }
}
