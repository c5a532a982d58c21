//! The common message over HTTP: a well-formed call that needs nothing but its reply.
//!
//! For each message, `rmcp` starts a whole service, with three tasks. This one is answered without that, and whatever
//! is in any way unusual or wrong is left to it.

use std::collections::HashSet;

use ambit_engine::{CancellationToken, Engine};
use axum::http::{HeaderMap, header};
use rmcp::model::{
    JsonObject, JsonRpcVersion2_0, ProtocolVersion, RequestId, RequestMetaObject, ServerJsonRpcMessage,
    ServerResult,
};
use serde::Deserialize;
use tracing::Instrument;

use super::handler::{Arrival, Handler};

const METHOD: &str = "tools/call";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct PlainCall<'a> {
    #[serde(rename = "jsonrpc")]
    _version: JsonRpcVersion2_0,
    pub(super) id: RequestId,
    method: &'a str,
    params: Parameters,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Parameters {
    name: String,
    #[serde(default)]
    arguments: JsonObject,
    #[serde(rename = "_meta", default)]
    meta: RequestMetaObject,
}

pub(super) struct Recognizer {
    /// Those that have no argument to be compared with a header.
    tools: HashSet<String>,
    asks_for_approvals: bool,
}

impl Recognizer {
    pub(super) fn new(engine: &Engine) -> Self {
        let tools = engine.gate().registry().registered().map(|tool| &tool.spec);
        Self {
            tools: tools
                .clone()
                .filter(|tool| !tool.input_schema.to_string().contains("x-mcp-header"))
                .map(|tool| tool.name().into())
                .collect(),
            asks_for_approvals: engine.gate().policy().asks_for_approvals()
                || tools.clone().any(|tool| tool.security.always_waits),
        }
    }

    pub(super) fn read<'a>(&self, headers: &HeaderMap, body: &'a [u8]) -> Option<PlainCall<'a>> {
        let call: PlainCall<'_> = serde_json::from_slice(body).ok().filter(|_| body.starts_with(b"{"))?;
        let Parameters { name, meta, .. } = &call.params;
        let says = |header: &str, value: &str| headers.get_all(header).iter().eq([value]);
        let is_in = |revision: &ProtocolVersion| says("mcp-protocol-version", revision.as_str());
        let fits_its_revision = match meta.protocol_version() {
            None => [ProtocolVersion::V_2025_11_25, ProtocolVersion::V_2025_06_18].iter().any(is_in),
            Some(revision) => {
                let may_be_asked =
                    meta.client_capabilities()?.elicitation.is_some() && self.asks_for_approvals;
                revision == ProtocolVersion::V_2026_07_28
                    && is_in(&revision)
                    && says("mcp-method", METHOD)
                    && says("mcp-name", name)
                    && !may_be_asked
            }
        };
        let is_plain = call.method == METHOD
            && self.tools.contains(name)
            && !meta.contains_key("progressToken")
            && says(header::CONTENT_TYPE.as_str(), "application/json")
            && !headers.contains_key("mcp-session-id");
        (is_plain && fits_its_revision).then_some(call)
    }
}

impl PlainCall<'_> {
    pub(super) async fn answer(
        self,
        handler: &Handler,
        arrival: Arrival,
        cancel: CancellationToken,
    ) -> ServerJsonRpcMessage {
        let Parameters { name, arguments, meta } = self.params;
        let answer = match handler.request(&arrival, (name, Some(arguments)), &meta, cancel) {
            Ok((request, span)) => {
                handler.answer(&arrival, handler.engine.call(request).instrument(span).await)
            }
            Err(error) => Err(error),
        };
        match answer {
            Ok(mut result) => {
                result.result_type.take_if(|_| meta.protocol_version().is_none());
                ServerJsonRpcMessage::response(ServerResult::CallToolResult(result), self.id)
            }
            Err(error) => ServerJsonRpcMessage::error(error, Some(self.id)),
        }
    }
}
