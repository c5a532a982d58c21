//! A host on a loopback port, and a client for it.

use std::{net::SocketAddr, ops::Deref, sync::Arc};

use ambit::{Ambit, Host, HostError, Risk, Rule};
use reqwest::{Client, Method, RequestBuilder, header::HeaderMap};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    sync::oneshot,
    task::JoinHandle,
};

use super::{BACKEND_KEY, KEY, Probe, allow_all, with_keys};

pub(crate) struct Served {
    web: Web,
    pub(crate) probe: Probe,
    stop: oneshot::Sender<()>,
    serving: JoinHandle<Result<(), HostError>>,
}

impl Served {
    /// With both keys, and these further settings.
    pub(crate) async fn with(toml: &str) -> Self {
        Self::new(with_keys(toml)).await
    }

    /// Adds the probe. Anyone may read, and writers may also write.
    pub(crate) async fn new(ambit: Ambit) -> Self {
        let probe = Probe::new();
        let ambit = ambit.capability(probe.capability()).rule(Rule::allow().risks([Risk::R0, Risk::R1]));
        let host: Arc<Host> = ambit.rule(allow_all().roles(["writer"])).assemble().await.unwrap().into();
        host.start().await.unwrap();
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (web, (stop, stopped)) = (Web::at(listener.local_addr().unwrap()), oneshot::channel());
        let serving =
            tokio::spawn(async move { host.serve_http(listener, async { _ = stopped.await }).await });
        Self { web, probe, stop, serving }
    }

    /// The shutdown begins at once, and the handle gives its outcome.
    pub(crate) fn shut_down(self) -> (Web, Probe, JoinHandle<Result<(), HostError>>) {
        self.stop.send(()).unwrap();
        (self.web, self.probe, self.serving)
    }
}

impl Deref for Served {
    type Target = Web;

    fn deref(&self) -> &Web {
        &self.web
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Revision {
    Handshake,
    Stateless,
}

impl Revision {
    pub(crate) const BOTH: [Self; 2] = [Self::Handshake, Self::Stateless];
}

pub(crate) struct Web {
    pub(crate) address: SocketAddr,
    client: Client,
}

impl Web {
    pub(crate) fn at(address: SocketAddr) -> Self {
        Self { address, client: Client::builder().no_proxy().build().unwrap() }
    }

    pub(crate) fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.client.request(method, format!("http://{}{path}", self.address))
    }

    pub(crate) fn get(&self, path: &str) -> RequestBuilder {
        self.request(Method::GET, path)
    }

    /// With no credential.
    pub(crate) fn post(&self, tool: &str) -> RequestBuilder {
        self.request(Method::POST, &format!("/tools/{tool}"))
    }

    pub(crate) fn call(&self, tool: &str) -> RequestBuilder {
        self.post(tool).bearer_auth(KEY)
    }

    pub(crate) fn call_for(&self, tenant: &str, tool: &str) -> RequestBuilder {
        self.post(tool).bearer_auth(BACKEND_KEY).header("ambit-tenant", tenant)
    }

    /// A request with the id 1, or a notification, with no credential and no session.
    pub(crate) fn mcp(&self, revision: Revision, method: &str, mut params: Value) -> RequestBuilder {
        let mut request = self.request(Method::POST, "/mcp").header("content-type", "application/json");
        if let Revision::Stateless = revision {
            params["_meta"]["io.modelcontextprotocol/protocolVersion"] = "2026-07-28".into();
            params["_meta"]
                .as_object_mut()
                .unwrap()
                .entry("io.modelcontextprotocol/clientCapabilities")
                .or_insert(json!({}));
            request = request.header("mcp-protocol-version", "2026-07-28").header("mcp-method", method);
            request =
                params["name"].as_str().into_iter().fold(request, |to, name| to.header("mcp-name", name));
        } else {
            request = request.header("mcp-protocol-version", "2025-11-25");
        }
        let mut message = json!({ "jsonrpc": "2.0", "method": method, "params": params });
        if !method.starts_with("notifications/") {
            message["id"] = 1.into();
        }
        request.body(message.to_string())
    }

    pub(crate) fn mcp_call(&self, revision: Revision, tool: &str) -> RequestBuilder {
        self.mcp(revision, "tools/call", json!({ "name": tool })).bearer_auth(KEY)
    }

    pub(crate) async fn open(&self, bytes: &str) -> TcpStream {
        let mut stream = TcpStream::connect(self.address).await.unwrap();
        stream.write_all(bytes.as_bytes()).await.unwrap();
        stream
    }

    /// What comes back for these bytes, up to the end of the connection.
    pub(crate) async fn raw(&self, bytes: &str) -> Reply {
        let mut text = String::new();
        self.open(bytes).await.read_to_string(&mut text).await.unwrap();
        let (head, body) = text.split_once("\r\n\r\n").unwrap_or_else(|| panic!("no reply: {text:?}"));
        let headers = head.lines().skip(1).filter_map(|line| line.split_once(": "));
        let headers = headers.map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect();
        Reply::new(head[9..12].parse().unwrap(), headers, body.into())
    }
}

#[derive(Debug)]
pub(crate) struct Reply {
    pub(crate) status: u16,
    headers: HeaderMap,
    pub(crate) text: String,
    /// Null if the text is none.
    pub(crate) json: Value,
}

impl Reply {
    fn new(status: u16, headers: HeaderMap, text: String) -> Self {
        Self { status, headers, json: serde_json::from_str(&text).unwrap_or_default(), text }
    }

    pub(crate) async fn to(request: RequestBuilder) -> Self {
        let response = request.send().await.unwrap();
        Self::new(response.status().as_u16(), response.headers().clone(), response.text().await.unwrap())
    }

    #[track_caller]
    pub(crate) fn header(&self, name: &str) -> &str {
        self.headers.get(name).unwrap_or_else(|| panic!("no {name}: {self:#?}")).to_str().unwrap()
    }

    #[track_caller]
    pub(crate) fn ok(self) -> Value {
        assert_eq!((self.status, self.header("cache-control")), (200, "no-store"), "{self:#?}");
        self.json
    }

    /// The result of a tool that returns a bare value.
    #[track_caller]
    pub(crate) fn value(self) -> Value {
        self.ok()["result"]["value"].take()
    }

    /// It must be the one envelope.
    #[track_caller]
    pub(crate) fn refused(self, status: u16, reason: &str) -> Self {
        let error = &self.json["error"];
        assert_eq!((self.status, &error["reason"]), (status, &json!(reason)), "{self:#?}");
        assert!(error["code"].is_string() && error["message"].is_string(), "{self:#?}");
        assert_eq!(error["retryable"], [429, 502, 503, 504].contains(&status), "{self:#?}");
        assert_eq!(error["requestId"], self.header("x-request-id"));
        assert_eq!(self.header("cache-control"), "no-store");
        self
    }
}
