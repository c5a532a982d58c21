//! One connection to an upstream server.

use std::{
    collections::BTreeSet,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use ambit_core::json_size;
use parking_lot::Mutex;
use rmcp::{
    ClientHandler, Peer, RoleClient, ServiceError,
    model::{
        ClientConfig, ClientRequest, Implementation, ListToolsRequest, PaginatedRequestParams,
        ProtocolVersion, ServerResult,
    },
    service::{ClientLifecycleMode, NotificationContext, RunningService, serve_client_with_lifecycle},
    transport::{
        StreamableHttpClientTransport, async_rw::AsyncRwTransport,
        streamable_http_client::StreamableHttpClientTransportConfig,
    },
};
use serde_json::{Value, json};
use tokio::{io::AsyncReadExt, process::ChildStderr, task::JoinHandle, time::timeout};

use super::{
    exact_numbers::quote_in_lines,
    http_client::HttpClient,
    spec::{Destination, Transport},
};
use crate::{
    egress::header_map,
    lock::Definitions,
    process::{Child, Environment, Pipes, Process},
    source::text_of,
};

const MAX_MESSAGE_BYTES: usize = 8 * 1024 * 1024;
const MAX_PAGES: usize = 1000;
const MAX_TOOLS: usize = 2000;
const MAX_STDERR_BYTES: usize = 4096;
const PINNED: [&str; 5] = ["title", "description", "inputSchema", "outputSchema", "annotations"];
const CLOSE_TIME: Duration = Duration::from_secs(1);

/// An MCP client without sampling, roots or elicitation.
#[derive(Default)]
struct Client {
    has_list_changed: AtomicBool,
}

impl ClientHandler for Client {
    fn get_info(&self) -> ClientConfig {
        let mut info = ClientConfig::default();
        info.client_info = Implementation::new("ambit", env!("CARGO_PKG_VERSION"));
        info.protocol_version = ProtocolVersion::LATEST_WITH_INITIALIZE;
        info
    }

    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.has_list_changed.store(true, Ordering::Relaxed);
    }
}

/// Dropping a connection kills its child process and all descendants. Its errors are for the operator, and may
/// contain secrets.
pub(super) struct Connection {
    service: RunningService<RoleClient, Arc<Client>>,
    child: Mutex<Option<Child>>,
}

impl Connection {
    pub(super) async fn open(
        transport: &Transport,
        to: &Destination,
        call_time: Duration,
    ) -> Result<Self, String> {
        // Try the `initialize` handshake first: most servers use it, and some old ones exit on any other first
        // message.
        let first = Box::pin(Self::open_as(ClientLifecycleMode::Initialize, transport, to, call_time)).await;
        let Err(cause) = first else { return first };
        let stateless = ClientLifecycleMode::Discover { preferred_versions: vec![ProtocolVersion::LATEST] };
        Box::pin(Self::open_as(stateless, transport, to, call_time)).await.map_err(|_| cause)
    }

    async fn open_as(
        mode: ClientLifecycleMode,
        transport: &Transport,
        to: &Destination,
        call_time: Duration,
    ) -> Result<Self, String> {
        let (service, child) = match transport {
            Transport::Stdio { executable, folder, hidden } => {
                let environment =
                    to.settings.iter().fold(Environment::for_executable(executable), |all, (name, value)| {
                        all.with(name, value)
                    });
                let process = Process::new(executable)
                    .arguments(&to.arguments)
                    .environment(environment)
                    .folder(folder)
                    .hiding(hidden)
                    .with_any_memory();
                let (child, Pipes { stdin, stdout, stderr }) =
                    process.spawn().map_err(|cause| format!("it did not start: {cause}"))?;
                let stdout = quote_in_lines(stdout, MAX_MESSAGE_BYTES);
                let pipes =
                    AsyncRwTransport::new_client(stdout, stdin).with_max_line_length(MAX_MESSAGE_BYTES);
                let stderr_summary = stderr_summary(stderr);
                match serve_client_with_lifecycle(Arc::default(), pipes, mode).await {
                    Ok(service) => (service, Some(child)),
                    Err(cause) => {
                        let said =
                            timeout(CLOSE_TIME, stderr_summary).await.ok().and_then(Result::ok).flatten();
                        return Err(said
                            .map_or_else(|| cause.to_string(), |line| format!("it ended, saying: {line}")));
                    }
                }
            }
            Transport::Http(_, network) => {
                let client = network
                    .client(call_time)
                    .pool_max_idle_per_host(0)
                    .build()
                    .map_err(|cause| cause.to_string())?;
                let headers = header_map(&to.settings).map_err(|cause| cause.to_string())?;
                let config = StreamableHttpClientTransportConfig::with_uri(
                    to.url.as_ref().map_or("", |url| url.as_str()),
                )
                .custom_headers(headers.iter().map(|(name, value)| (name.clone(), value.clone())).collect());
                let client = HttpClient { client, max_response_bytes: MAX_MESSAGE_BYTES };
                let service = serve_client_with_lifecycle(
                    Arc::default(),
                    StreamableHttpClientTransport::with_client(client, config),
                    mode,
                )
                .await;
                (service.map_err(|cause| root_cause(&cause))?, None)
            }
        };
        Ok(Self { service, child: child.into() })
    }

    pub(super) fn peer(&self) -> &Peer<RoleClient> {
        self.service.peer()
    }

    /// Whether the server has sent `tools/list_changed` since the last call of this method.
    pub(super) fn has_list_changed(&self) -> bool {
        self.service.service().has_list_changed.swap(false, Ordering::Relaxed)
    }

    pub(super) async fn list(&self) -> Result<Definitions, String> {
        let mut tools = Definitions::new();
        let mut cursors = BTreeSet::new();
        let mut cursor = None;
        let mut bytes = 0;
        loop {
            // `list_tools` would answer from a cache.
            let request = ListToolsRequest::with_param(PaginatedRequestParams::default().with_cursor(cursor));
            let page = match self.peer().send_request(ClientRequest::ListToolsRequest(request)).await {
                Ok(ServerResult::ListToolsResult(page)) => page,
                other => {
                    return Err(format!(
                        "it did not list its tools: {}",
                        other.err().unwrap_or(ServiceError::UnexpectedResponse)
                    ));
                }
            };
            cursor = page.next_cursor.filter(|cursor| !cursor.is_empty());
            if cursor
                .as_ref()
                .is_some_and(|cursor| !cursors.insert(ambit_core::Digest::of(&[cursor.as_bytes()])))
            {
                return Err("its list of tools never ends, because a cursor repeats".into());
            }
            for tool in page.tools.iter().map(|tool| json!(tool)) {
                let definition: Value =
                    PINNED.into_iter().filter_map(|key| Some((key, tool.get(key)?.clone()))).collect();
                bytes += json_size(&tool);
                tools.insert(text_of(&tool["name"]), definition);
            }
            if cursors.len() > MAX_PAGES || tools.len() > MAX_TOOLS || bytes > MAX_MESSAGE_BYTES {
                return Err(format!("its list exceeds {MAX_TOOLS} tools, {MAX_PAGES} pages or 8 MiB"));
            }
            if cursor.is_none() {
                return Ok(tools);
            }
        }
    }

    /// Closes a child's input, and gives it a moment to exit before it is killed.
    pub(super) async fn close(&self) {
        self.service.cancellation_token().cancel();
        let child = self.child.lock().take();
        if let Some(mut child) = child {
            let _ = timeout(CLOSE_TIME, child.process.wait()).await;
        }
    }
}

/// The innermost error's message. The outer ones contain Rust type names and the URL.
fn root_cause(error: &rmcp::service::ClientInitializeError) -> String {
    use rmcp::{service::ClientInitializeError, transport::streamable_http_client::StreamableHttpError};
    let ClientInitializeError::TransportError { error, .. } = error else { return error.to_string() };
    let outermost: &dyn std::error::Error =
        match error.error.downcast_ref::<StreamableHttpError<reqwest::Error>>() {
            Some(StreamableHttpError::Client(cause)) => cause,
            _ => &*error.error,
        };
    std::iter::successors(Some(outermost), |&error| error.source()).last().unwrap_or(outermost).to_string()
}

/// Drains a child's stderr. When the child exits, the task returns the line that most likely says why.
fn stderr_summary(mut stderr: ChildStderr) -> JoinHandle<Option<String>> {
    tokio::spawn(async move {
        let mut tail = Vec::new();
        while (&mut stderr).take(MAX_STDERR_BYTES as u64).read_buf(&mut tail).await.is_ok_and(|read| read > 0)
        {
            tail.drain(..tail.len().saturating_sub(MAX_STDERR_BYTES));
        }
        let tail = String::from_utf8_lossy(&tail);
        let mut lines = tail.lines().map(str::trim).filter(|line| !line.is_empty());
        lines
            .clone()
            .rfind(|line| line.to_lowercase().contains("error"))
            .or(lines.next_back())
            .map(Into::into)
    })
}
