//! MCP's Streamable HTTP transport. It keeps no session, so that any replica can handle any message.

use std::{borrow::Cow, sync::Arc};

use ambit_core::long_numbers;
use ambit_engine::Engine;
use axum::{
    body::{Body, Bytes},
    http::{HeaderValue, Request, header, request::Parts},
    response::Response,
};
use futures_util::StreamExt;
use rmcp::{
    model::{ClientJsonRpcMessage, ClientNotification, RequestId},
    transport::streamable_http_server::{
        StreamableHttpServerConfig, StreamableHttpService, session::never::NeverSessionManager,
    },
};
use tokio_util::sync::CancellationToken;

use super::{
    fast_path::SimpleCall,
    handler::{Handler, Transport},
    message_context::MessageContext,
    running_calls::{RunningCalls, call_key},
};
use crate::streams::StreamLimit;

const CANCELLED: &str = "notifications/cancelled";

pub(crate) struct StreamableHttp {
    service: StreamableHttpService<Handler, NeverSessionManager>,
    handler: Handler,
    running: RunningCalls,
}

impl StreamableHttp {
    pub(crate) fn new(engine: Engine, streams: StreamLimit) -> Self {
        let running = RunningCalls::default();
        let calls = running.clone();
        let handler = Handler {
            engine,
            transport: Transport::Http(streams),
            identify: Arc::new(move |request| {
                let context = request.extensions.get::<Parts>()?.extensions.get::<MessageContext>()?;
                Some(calls.register(context.clone(), &request.id, &request.ct))
            }),
        };
        // The HTTP middleware has already checked the host, the origin and the body's size.
        let config = StreamableHttpServerConfig::default()
            .with_legacy_session_mode(false)
            .with_json_response(true)
            .disable_allowed_hosts()
            .with_max_request_body_bytes(usize::MAX);
        let prototype = handler.clone();
        let service = StreamableHttpService::new(move || Ok(prototype.clone()), Arc::default(), config);
        Self { service, handler, running }
    }

    /// A load balancer may send a cancellation to a replica other than the one that runs the call.
    pub(crate) async fn apply_cancellations_from_replicas(&self) {
        let mut cancellations = self.handler.engine.ledger().signals(CANCELLED);
        while let Some(key) = cancellations.next().await {
            self.running.cancel(&key);
        }
    }

    pub(crate) async fn handle(&self, context: MessageContext, parts: Parts, body: Bytes) -> Response {
        let body = if let Cow::Owned(marked) = long_numbers::mark(&body) { marked.into() } else { body };
        let simple = SimpleCall::parse(&self.handler.engine.snapshot(), &parts.headers, &body);
        if let Some(call) = simple {
            let cancel = CancellationToken::new();
            let context = self.running.register(context, &call.id, &cancel);
            return call.respond(&self.handler, context, cancel).await;
        }
        Box::pin(self.handle_with_rmcp(context, parts, body)).await
    }

    async fn handle_with_rmcp(&self, context: MessageContext, mut parts: Parts, body: Bytes) -> Response {
        if let Some(key) = cancelled_request(&body).map(|id| call_key(&context.caller, id))
            && !self.running.cancel(&key)
        {
            self.handler.engine.ledger().signal(CANCELLED, &[key]).await;
        }
        parts.extensions.insert(context);
        // The response is JSON unless the client asks for progress, so a client need not accept a stream.
        parts.headers.insert(header::ACCEPT, HeaderValue::from_static("application/json, text/event-stream"));
        self.service.handle(Request::from_parts(parts, Body::from(body))).await.map(Body::new)
    }
}

fn cancelled_request(body: &[u8]) -> Option<RequestId> {
    let text = str::from_utf8(body).ok().filter(|text| text.contains(CANCELLED))?;
    let ClientJsonRpcMessage::Notification(message) = serde_json::from_str(text).ok()? else { return None };
    let ClientNotification::CancelledNotification(cancelled) = message.notification else { return None };
    cancelled.params.request_id
}
