//! The common message over HTTP: a well-formed call that needs nothing but its reply.
//!
//! For each message, `rmcp` starts a whole service, with three tasks. This one is answered without that, and whatever
//! is in any way unusual or wrong is left to it.

use ambit_engine::{CancellationToken, Snapshot};
use axum::{
    Json,
    http::{HeaderMap, header},
    response::{IntoResponse, Response},
};
use rmcp::model::{
    CallToolResult, JsonObject, JsonRpcVersion2_0, ProtocolVersion, RequestId, RequestMetaObject,
    ServerJsonRpcMessage,
};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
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

#[derive(Serialize)]
struct PlainResponse<'a> {
    jsonrpc: JsonRpcVersion2_0,
    id: RequestId,
    result: PlainResult<'a>,
}

/// Copies the tool's JSON into the response, in place of serializing it again.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct PlainResult<'a> {
    #[serde(flatten)]
    rest: CallToolResult,
    #[serde(skip_serializing_if = "Option::is_none")]
    structured_content: Option<&'a RawValue>,
}

impl<'a> PlainCall<'a> {
    pub(super) fn read(snapshot: &Snapshot, headers: &HeaderMap, body: &'a [u8]) -> Option<Self> {
        let call: Self = serde_json::from_slice(body).ok().filter(|_| body.starts_with(b"{"))?;
        let Parameters { name, meta, .. } = &call.params;
        let says = |header: &str, value: &str| headers.get_all(header).iter().eq([value]);
        let is_in = |revision: &ProtocolVersion| says("mcp-protocol-version", revision.as_str());
        let fits_its_revision = match meta.protocol_version() {
            None => [ProtocolVersion::V_2025_11_25, ProtocolVersion::V_2025_06_18].iter().any(is_in),
            Some(revision) => {
                let may_be_asked =
                    meta.client_capabilities()?.elicitation.is_some() && snapshot.asks_for_approvals();
                revision == ProtocolVersion::V_2026_07_28
                    && is_in(&revision)
                    && says("mcp-method", METHOD)
                    && says("mcp-name", name)
                    && !may_be_asked
            }
        };
        let is_plain = call.method == METHOD
            && snapshot.registry.get(name).is_some_and(|tool| !tool.mirrors_headers)
            && !meta.contains_key("progressToken")
            && says(header::CONTENT_TYPE.as_str(), "application/json")
            && !headers.contains_key("mcp-session-id");
        (is_plain && fits_its_revision).then_some(call)
    }
    pub(super) async fn answer(
        self,
        handler: &Handler,
        arrival: Arrival,
        cancel: CancellationToken,
    ) -> Response {
        let Parameters { name, arguments, meta } = self.params;
        let mut json = None;
        let answer = match handler.request(&arrival, (name, Some(arguments)), &meta, cancel) {
            Ok((request, span)) => {
                let outcome = handler.engine.calls().call(request).instrument(span).await;
                json = outcome
                    .as_ref()
                    .ok()
                    .filter(|reply| !reply.result.is_null())
                    .map(|reply| reply.result.json().to_owned());
                handler.answer(&arrival, outcome)
            }
            Err(error) => Err(error),
        };
        match answer {
            Ok(mut rest) => {
                rest.result_type.take_if(|_| meta.protocol_version().is_none());
                rest.structured_content.take_if(|_| json.is_some());
                let result = PlainResult { rest, structured_content: json.as_deref() };
                Json(PlainResponse { jsonrpc: JsonRpcVersion2_0, id: self.id, result }).into_response()
            }
            Err(error) => Json(ServerJsonRpcMessage::error(error, Some(self.id))).into_response(),
        }
    }
}
