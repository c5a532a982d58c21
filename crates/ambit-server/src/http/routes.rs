//! The routes. A handler is reached only through the front.

use std::sync::Arc;

use ambit_core::{Caller, Error, ErrorCode, Reason};
use axum::{
    Extension, Json, Router,
    extract::State,
    middleware,
    response::Response,
    routing::{any, get, post},
};
use serde_json::json;

use super::{
    Site, Visit, about, ag_ui, approvals, calls, console, conversations,
    front::{self, Payload, unauthorized},
    reply::{METHOD_NOT_ALLOWED, Rejection},
    runs, whatsapp,
};

pub(super) const METADATA: &str = "/.well-known/oauth-protected-resource";
pub(super) const MCP_METADATA: &str = "/.well-known/oauth-protected-resource/mcp";
const UNKNOWN_ROUTE: Reason = Reason::new(ErrorCode::NotFound, "unknown_route");

pub(super) type Reply = Result<Response, Rejection>;
pub(super) type At = State<Arc<Site>>;
pub(super) type Who = Extension<Visit>;
pub(super) type Body = Extension<Payload>;

/// What a route asks of a request.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Entry {
    Open,
    /// A credential is not needed, but one that is sent must be valid.
    Optional,
    SignedIn,
    /// A session's cookie, without which the console asks the visitor to sign in.
    Console,
    /// Its body is signed.
    WhatsApp,
}

impl Entry {
    /// A route that is not named here needs a credential.
    pub(super) fn of(route: Option<&str>) -> Self {
        match route {
            None | Some("/health" | "/ready" | "/version" | METADATA | MCP_METADATA) => Self::Open,
            Some("/openapi.json") => Self::Optional,
            Some(whatsapp::ROUTE) => Self::WhatsApp,
            Some(route) if console::is_page(route) => Self::Console,
            Some(_) => Self::SignedIn,
        }
    }
}

pub(super) fn is_probe(route: &str) -> bool {
    ["/health", "/ready", "/metrics"].contains(&route)
}

/// Which routes a process has.
#[derive(Clone, Copy, PartialEq)]
pub enum Routes {
    All,
    /// Those by which a worker is watched.
    Probes,
}

pub(super) fn router(site: Arc<Site>, routes: Routes) -> Router {
    Router::new()
        .route("/health", get(async || Json(json!({ "status": "ok" }))))
        .route("/ready", get(about::ready))
        .route("/version", get(about::version))
        .route("/metrics", get(about::metrics))
        .merge(if routes == Routes::All { for_callers(&site) } else { Router::new() })
        .fallback(async || unknown_route())
        .method_not_allowed_fallback(async || wrong_method())
        .layer(middleware::from_fn_with_state(site.clone(), front::pass))
        .with_state(site)
}

fn for_callers(site: &Arc<Site>) -> Router<Arc<Site>> {
    Router::new()
        .route("/openapi.json", get(about::describe))
        .route(METADATA, get(about::resource_metadata))
        .route(MCP_METADATA, get(about::resource_metadata))
        .route("/tools", get(calls::list))
        .route("/tools/{name}", post(calls::call))
        .route("/mcp", post(calls::mcp))
        .route("/capabilities/{name}/{*path}", any(calls::capability_route))
        .merge(runs::router())
        .merge(approvals::router())
        .merge(conversations::router())
        .route("/agents/{name}/ag-ui", post(ag_ui::run))
        .merge(whatsapp::router(site))
        .merge(console::router(site))
}

impl Visit {
    pub(crate) fn caller(&self) -> Result<&Caller, Error> {
        self.caller.as_ref().ok_or_else(unauthorized)
    }
}

pub(super) fn unknown_route() -> Rejection {
    Error::new(UNKNOWN_ROUTE, "There is no such route. Start at /tools, /runs, /approvals or /mcp.").into()
}

pub(super) fn wrong_method() -> Rejection {
    Error::new(
        METHOD_NOT_ALLOWED,
        "This route does not take that method. The `Allow` header lists those that it does.",
    )
    .into()
}
