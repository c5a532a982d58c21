//! A fast path for the most common message over HTTP: a well-formed `tools/call` that needs only its result.
//!
//! For each message, `rmcp` starts a whole service with three tasks. This path avoids that cost, and leaves every
//! unusual or invalid message to `rmcp`.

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

use super::{handler::Handler, message_context::MessageContext};

const METHOD: &str = "tools/call";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct SimpleCall<'a> {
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
struct SimpleResponse<'a> {
    jsonrpc: JsonRpcVersion2_0,
    id: RequestId,
    result: SimpleResult<'a>,
}

/// Copies the tool's JSON into the response, in place of serializing it again.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct SimpleResult<'a> {
    #[serde(flatten)]
    rest: CallToolResult,
    #[serde(skip_serializing_if = "Option::is_none")]
    structured_content: Option<&'a RawValue>,
}

impl<'a> SimpleCall<'a> {
    pub(super) fn parse(snapshot: &Snapshot, headers: &HeaderMap, body: &'a [u8]) -> Option<Self> {
        let call: Self = serde_json::from_slice(body).ok().filter(|_| body.starts_with(b"{"))?;
        let Parameters { name, meta, .. } = &call.params;
        let has_header = |header: &str, value: &str| headers.get_all(header).iter().eq([value]);
        let has_revision = |revision: &ProtocolVersion| has_header("mcp-protocol-version", revision.as_str());
        let fits_its_revision = match meta.protocol_version() {
            None => [ProtocolVersion::V_2025_11_25, ProtocolVersion::V_2025_06_18].iter().any(has_revision),
            Some(revision) => {
                let may_need_confirmation =
                    meta.client_capabilities()?.elicitation.is_some() && snapshot.asks_for_approvals();
                revision == ProtocolVersion::V_2026_07_28
                    && has_revision(&revision)
                    && has_header("mcp-method", METHOD)
                    && has_header("mcp-name", name)
                    && !may_need_confirmation
            }
        };
        let is_simple = call.method == METHOD
            && snapshot.registry.get(name).is_some_and(|tool| !tool.mirrors_headers)
            && !meta.contains_key("progressToken")
            && has_header(header::CONTENT_TYPE.as_str(), "application/json")
            && !headers.contains_key("mcp-session-id");
        (is_simple && fits_its_revision).then_some(call)
    }

    pub(super) async fn respond(
        self,
        handler: &Handler,
        context: MessageContext,
        cancel: CancellationToken,
    ) -> Response {
        let Parameters { name, arguments, meta } = self.params;
        let mut json = None;
        let answer = match handler.request(&context, (name, Some(arguments)), &meta, cancel) {
            Ok((request, span)) => {
                let outcome = handler.engine.calls().call(request).instrument(span).await;
                let completed = outcome.as_ref().ok().filter(|reply| !reply.result.is_null());
                json = completed.map(|reply| reply.result.json().to_owned());
                handler.answer(&context, outcome)
            }
            Err(error) => Err(error),
        };
        match answer {
            Ok(mut rest) => {
                rest.result_type.take_if(|_| meta.protocol_version().is_none());
                rest.structured_content.take_if(|_| json.is_some());
                let result = SimpleResult { rest, structured_content: json.as_deref() };
                Json(SimpleResponse { jsonrpc: JsonRpcVersion2_0, id: self.id, result }).into_response()
            }
            Err(error) => Json(ServerJsonRpcMessage::error(error, Some(self.id))).into_response(),
        }
    }
}
