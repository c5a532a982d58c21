//! Answers MCP requests, on either transport.

use std::{borrow::Cow, sync::Arc};

use ambit_core::Caller;
use ambit_engine::{CallReply, CallRequest, CancellationToken, Engine, Progress, Refusal, STATUS_TOOL};
use rmcp::{
    ErrorData, RoleServer, ServerHandler,
    model::{
        CacheScope, CallToolRequestParams, CallToolResponse, CallToolResult, Implementation,
        InitializeRequestParams, InitializeResult, JsonObject, ListToolsResult, PaginatedRequestParams,
        ProgressNotificationParam, ProtocolVersion, RequestMetaObject, ServerCapabilities, ServerConfig,
        SubscriptionFilter, Tool,
    },
    service::{NotificationContext, RequestContext, SubscriptionContext},
};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;
use tokio::sync::mpsc;
use tracing::{Instrument, Span};

use super::{
    agent::{self, AgentCall},
    confirm::{self, ConfirmationMode},
    content,
    message_context::MessageContext,
    tool_list::{self, ToolListWatcher, tool},
};
use crate::{observe::follow_trace, streams::StreamLimit};

const LIST_TTL_MS: u64 = 60_000;
const UNSENT_REPORTS: usize = 16;

type Identify = dyn Fn(&RequestContext<RoleServer>) -> Option<MessageContext> + Send + Sync;

#[derive(Clone)]
pub(super) struct Handler {
    pub(super) engine: Engine,
    pub(super) identify: Arc<Identify>,
    pub(super) transport: Transport,
}

#[derive(Clone)]
pub(super) enum Transport {
    /// One session with one caller, on which the server can send requests and notifications at any time.
    Stdio(Caller),
    /// No session. The server can only answer, though an answer may be a stream.
    #[cfg_attr(not(feature = "http"), expect(dead_code, reason = "only the HTTP server creates it"))]
    Http(StreamLimit),
}

impl Handler {
    pub(super) fn request(
        &self,
        message: &MessageContext,
        (tool, arguments): (String, Option<JsonObject>),
        meta: &RequestMetaObject,
        cancel: CancellationToken,
    ) -> Result<(CallRequest, Span), ErrorData> {
        let span = tracing::info_span!(
            parent: &message.span,
            "tools/call",
            otel.name = format!("tools/call {}", self.engine.snapshot().registry.label(&tool)),
            otel.kind = "server",
            mcp.method.name = "tools/call"
        );
        follow_trace(&span, meta.get_traceparent());
        let request = CallRequest {
            caller: message.caller.clone(),
            tool,
            arguments: arguments.map_or(Value::Null, Value::Object),
            request_id: message.request_id.clone(),
            dry_run: option(meta, "ambit/dryRun")?.unwrap_or(false),
            idempotency_key: option(meta, "ambit/idempotencyKey")?,
            cancel,
            progress: None,
        };
        Ok((request, span))
    }

    pub(super) fn answer(
        &self,
        MessageContext { caller, refusal, approval_link, .. }: &MessageContext,
        outcome: Result<CallReply, Refusal>,
    ) -> Result<CallToolResult, ErrorData> {
        let reply = match outcome {
            Ok(reply) => reply,
            Err(refused) => return content::refused(refusal.get_or_init(|| refused)),
        };
        // A reload may have removed the tool during the call.
        let snapshot = self.engine.snapshot();
        let output = snapshot.registry.get(&reply.tool).map(|tool| &tool.output);
        if reply.approval.is_none() && reply.preview.is_none() {
            return Ok(content::completed(reply.result, output));
        }
        let may_check = snapshot.catalog(caller).tools.iter().any(|tool| tool.name == STATUS_TOOL);
        Ok(content::not_executed(&reply, output, may_check, approval_link.as_ref()))
    }

    fn message_context(&self, context: &RequestContext<RoleServer>) -> Result<MessageContext, ErrorData> {
        (self.identify)(context).ok_or_else(|| ErrorData::internal_error("The request has no caller.", None))
    }
}

impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().enable_tool_list_changed().build())
            .with_server_info(Implementation::new("ambit", env!("CARGO_PKG_VERSION")))
            .with_instructions(&self.engine.snapshot().instructions)
    }

    /// Before revision 2026-07-28, only a session can carry `tools/list_changed`.
    async fn initialize(
        &self,
        request: InitializeRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<InitializeResult, ErrorData> {
        context.peer.set_peer_info(request.clone());
        let mut result = self.negotiate_initialize(&request)?;
        if let (Transport::Http(_), Some(tools)) = (&self.transport, &mut result.capabilities.tools) {
            tools.list_changed = None;
        }
        Ok(result)
    }

    async fn on_initialized(&self, context: NotificationContext<RoleServer>) {
        let Transport::Stdio(caller) = &self.transport else { return };
        let mut tools = ToolListWatcher::new(&self.engine, caller.clone());
        tokio::spawn(async move {
            while tools.changed().await && context.peer.notify_tool_list_changed().await.is_ok() {}
        });
    }

    fn accepted_subscription_filter(&self, _: &SubscriptionFilter) -> Option<SubscriptionFilter> {
        Some(SubscriptionFilter::builder().tools_list_changed().build())
    }

    async fn listen(&self, subscription: SubscriptionContext) -> Result<(), ErrorData> {
        let message = self.message_context(subscription.request_context())?;
        let mut tools = ToolListWatcher::new(&self.engine, message.caller.clone());
        let time_is_up = async {
            let Transport::Http(streams) = &self.transport else { return std::future::pending().await };
            let stream = streams.open(&message.caller).await;
            stream
                .map_err(|error| ErrorData::internal_error(error.message().to_owned(), None))?
                .expired()
                .await;
            Ok(())
        };
        let notifying = async {
            while tools.changed().await {
                // This fails if the client did not subscribe to tools, or has left.
                let _ = subscription.sink().notify_tool_list_changed().await;
            }
        };
        tokio::select! {
            ended = time_is_up => ended,
            () = notifying => Ok(()),
            () = subscription.cancelled() => Ok(()),
        }
    }

    /// 2025-03-26 alone obliges a server to take batches, so its clients are offered another.
    fn supported_protocol_versions(&self) -> Cow<'static, [ProtocolVersion]> {
        ProtocolVersion::KNOWN_VERSIONS
            .iter()
            .filter(|known| **known != ProtocolVersion::V_2025_03_26)
            .cloned()
            .collect()
    }

    fn get_tool(&self, name: &str) -> Option<Tool> {
        let snapshot = self.engine.snapshot();
        let registered = snapshot.registry.get(name).map(|registration| tool(&registration.listing()));
        registered.or_else(|| agent::find_by_tool_name(&snapshot, name)?.as_tool().map(agent::listing))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        context: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let tools = tool_list::list(&self.engine.snapshot(), &self.message_context(&context)?.caller);
        Ok(ListToolsResult {
            ttl_ms: Some(LIST_TTL_MS),
            cache_scope: Some(CacheScope::Private),
            ..ListToolsResult::with_all_items(tools)
        })
    }

    async fn call_tool(
        &self,
        call: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let message = self.message_context(&context)?;
        let (reports, unsent) = mpsc::channel(UNSENT_REPORTS);
        let caller = &message.caller;
        let named = (call.name.into(), call.arguments);
        let (mut request, span) = self.request(&message, named, &context.meta, context.ct.clone())?;
        request.progress = context.meta.get_progress_token().map(|_| reports);
        let confirmation = ConfirmationMode::of(&context, matches!(self.transport, Transport::Stdio(_)));
        let agent =
            agent::find_by_tool_name(&self.engine.snapshot(), &request.tool).map(|agent| agent.name.clone());
        if let Some(agent) = agent {
            let agent_call = AgentCall {
                engine: &self.engine,
                agent,
                request,
                confirmation,
                approval_link: message.approval_link.as_ref(),
                context: &context,
            };
            return Box::pin(agent_call.run(call.request_state, call.input_responses)).instrument(span).await;
        }
        // Only an agent's call can wait without a rule that says so, once it has read untrusted text.
        let confirmation = confirmation.filter(|_| self.engine.snapshot().asks_for_approvals());
        let subject =
            (confirmation.is_some() || call.request_state.is_some()).then(|| confirm::call_digest(&request));
        let (approval, answer) = match call.request_state.zip(subject) {
            Some((state, subject)) => {
                confirm::verify_retry(&self.engine, subject, &state, call.input_responses)?
            }
            None => {
                let outcome =
                    reporting(self.engine.calls().call(request).instrument(span), unsent, &context).await;
                let own = outcome
                    .as_ref()
                    .ok()
                    .and_then(|reply| reply.approval.as_ref())
                    .filter(|approval| approval.needs_only_requester());
                match (own, confirmation.zip(subject)) {
                    // A call that is sent again may have been decided since.
                    (Some(approval), Some(_)) if !confirm::is_open(&self.engine, caller, approval).await => {
                        (approval.id.clone(), None)
                    }
                    (Some(approval), Some((ConfirmationMode::ByRetry, subject))) => {
                        return Ok(confirm::ask_by_retry(&self.engine, subject, approval).into());
                    }
                    (Some(approval), Some((ConfirmationMode::Directly, _))) => {
                        (approval.id.clone(), confirm::ask(approval, &context).await)
                    }
                    _ => return self.answer(&message, outcome).map(Into::into),
                }
            }
        };
        let deciding = confirm::decide_and_wait(&self.engine, caller, &approval, answer, &message.request_id);
        self.answer(&message, Box::pin(deciding).await).map(Into::into)
    }
}

/// One that cannot be read is refused, and not passed over.
fn option<T: DeserializeOwned>(meta: &RequestMetaObject, name: &str) -> Result<Option<T>, ErrorData> {
    let value = Option::deserialize(meta.get(name).unwrap_or(&Value::Null));
    value.map_err(|why| ErrorData::invalid_params(format!("In `_meta`, `{name}`: {why}."), None))
}

/// Passes the tool's reports on while it runs. MCP wants each to be greater than the last.
async fn reporting<T>(
    call: impl Future<Output = T>,
    mut unsent: mpsc::Receiver<Progress>,
    context: &RequestContext<RoleServer>,
) -> T {
    let Some(token) = context.meta.get_progress_token() else { return call.await };
    let ended = CancellationToken::new();
    let mut last = None;
    let relay = async {
        while let Some(Progress { done, total }) = tokio::select! {
            biased;
            report = unsent.recv() => report,
            () = ended.cancelled() => None,
        } {
            if last < Some(done) {
                last = Some(done);
                let mut report = ProgressNotificationParam::new(token.clone(), done as f64);
                report.total = total.map(|total| total as f64);
                // A client that has gone needs no report.
                let _ = context.ct.run_until_cancelled(context.peer.notify_progress(report)).await;
            }
        }
    };
    let call = async {
        let _ended = ended.drop_guard_ref();
        call.await
    };
    tokio::join!(call, relay).0
}
