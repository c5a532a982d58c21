//! The routes. A handler is reached only through the front.

use std::{collections::BTreeSet, sync::Arc};

use ambit_core::{Caller, Error, ErrorCode, Issuer, Reason};
use ambit_engine::{CallReply, CallRequest, Health, Refusal, RouteInput};
use axum::{
    Extension, Json, Router,
    extract::State,
    http::{HeaderMap, Method, StatusCode, Uri, header, request::Parts},
    middleware,
    response::{IntoResponse, Response},
    routing::{any, get, post},
};
use serde_json::{Value, json};

use super::{
    MALFORMED_REQUEST, Site, Visit, ag_ui, approvals, console, conversations,
    front::{self, Payload, unauthorized},
    headers::idempotency_key,
    input::{Query, parameters, segments},
    openapi,
    reply::{METHOD_NOT_ALLOWED, Rejection},
    runs, whatsapp,
};

const METADATA: &str = "/.well-known/oauth-protected-resource";
pub(super) const MCP_METADATA: &str = "/.well-known/oauth-protected-resource/mcp";
const UNKNOWN_ROUTE: Reason = Reason::new(ErrorCode::NotFound, "unknown_route");
const OPERATOR_ONLY: Reason = Reason::new(ErrorCode::Forbidden, "operator_only");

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
        .route("/ready", get(ready))
        .route("/version", get(version))
        .route("/metrics", get(metrics))
        .merge(if routes == Routes::All { for_callers(&site) } else { Router::new() })
        .fallback(async || unknown_route())
        .method_not_allowed_fallback(async || wrong_method())
        .layer(middleware::from_fn_with_state(site.clone(), front::pass))
        .with_state(site)
}

fn for_callers(site: &Arc<Site>) -> Router<Arc<Site>> {
    Router::new()
        .route("/openapi.json", get(describe))
        .route(METADATA, get(resource_metadata))
        .route(MCP_METADATA, get(resource_metadata))
        .route("/tools", get(list))
        .route("/tools/{name}", post(call))
        .route("/mcp", post(mcp))
        .route("/capabilities/{name}/{*path}", any(capability_route))
        .merge(runs::router())
        .merge(approvals::router())
        .merge(conversations::router())
        .route("/agents/{name}/ag-ui", post(ag_ui::run))
        .merge(whatsapp::router(site))
        .merge(console::router(site))
}

impl Visit {
    pub(super) fn caller(&self) -> Result<&Caller, Error> {
        self.caller.as_ref().ok_or_else(unauthorized)
    }

    fn request(&self, tool: &str, arguments: Value) -> Result<CallRequest, Error> {
        Ok(CallRequest {
            request_id: self.request_id.clone(),
            ..CallRequest::new(self.caller()?.clone(), tool, arguments)
        })
    }
}

async fn ready(State(site): At) -> Response {
    let readiness = site.service.readiness().await;
    let status =
        if readiness.status == Health::NotReady { StatusCode::SERVICE_UNAVAILABLE } else { StatusCode::OK };
    (status, Json(readiness)).into_response()
}

async fn version(State(site): At) -> Json<Value> {
    let capabilities: Vec<_> = site.service.capabilities().map(|(manifest, _)| manifest).collect();
    Json(json!({ "name": "ambit", "version": env!("CARGO_PKG_VERSION"), "capabilities": capabilities }))
}

async fn describe(State(site): At, Extension(visit): Extension<Visit>) -> Json<Value> {
    let gate = site.service.engine().gate();
    let tools = match &visit.caller {
        Some(caller) => gate.catalog(caller).tools,
        None => gate.registry().served().map(|tool| tool.listing()).collect(),
    };
    let server = site.settings.public_url.as_ref().map(|url| url.0.as_str().trim_end_matches('/'));
    Json(openapi::document(&tools, gate.instructions(), server, &site.authentication, visit.may_delegate))
}

/// RFC 9728.
async fn resource_metadata(State(site): At, uri: Uri, headers: HeaderMap) -> Json<Value> {
    let tools = site.service.engine().gate().registry().served();
    let scopes: BTreeSet<_> = tools.flat_map(|tool| &tool.spec.security.required_scopes).collect();
    let resource = site.base_url(&headers) + uri.path().trim_start_matches(METADATA);
    let mut metadata = json!({ "resource": resource, "bearer_methods_supported": ["header"] });
    let lists = [
        ("authorization_servers", json!(site.authentication.authorization_servers)),
        ("scopes_supported", json!(scopes)),
    ];
    for (name, list) in lists.into_iter().filter(|(_, list)| *list != json!([])) {
        metadata[name] = list;
    }
    Json(metadata)
}

/// Metrics cover every tenant. Anyone with a login may hold a token that names none, so that is not enough.
async fn metrics(State(site): At, Extension(visit): Extension<Visit>) -> Reply {
    let caller = visit.caller()?;
    let is_the_operators =
        matches!(caller.issuer(), Issuer::ApiKey | Issuer::Anonymous) || caller.has_role("operator");
    if caller.tenant().is_some() || !is_the_operators {
        return Err(Error::new(
            OPERATOR_ONLY,
            "Metrics are for the operator. Use an API key that has no tenant.",
        )
        .into());
    }
    let kind = [(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")];
    Ok((kind, site.service.engine().render_metrics().await).into_response())
}

async fn list(State(site): At, Extension(visit): Extension<Visit>) -> Reply {
    Ok(Json(site.service.engine().gate().catalog(visit.caller()?)).into_response())
}

async fn call(
    State(site): At,
    Extension(visit): Extension<Visit>,
    Extension(body): Extension<Payload>,
    uri: Uri,
    headers: HeaderMap,
) -> Reply {
    let query = Query::of(&uri, &["dryRun"])?;
    let dry_run = query.flag("dryRun")?;
    // Text that is no JSON goes to the gate as it is, to be refused and recorded like any bad argument.
    let arguments = body.json().or_else(|_| body.text().map(Value::from))?;
    let request = visit.request(&segments(&uri).pop().unwrap_or_default(), arguments)?;
    replied(
        site.service
            .engine()
            .call(CallRequest { dry_run, once: idempotency_key(&headers)?, ..request })
            .await,
    )
}

pub(super) fn replied(outcome: Result<CallReply, Refusal>) -> Reply {
    let reply = outcome.map_err(|refusal| refusal.error)?;
    Ok((if reply.approval.is_some() { StatusCode::ACCEPTED } else { StatusCode::OK }, Json(reply))
        .into_response())
}

async fn mcp(
    State(site): At,
    Extension(visit): Extension<Visit>,
    Extension(body): Extension<Payload>,
    head: Parts,
) -> Reply {
    let response = site.mcp.answer(visit.caller()?, head, body.0).await?;
    // A call that was not taken is for the balancer or the client to send again, and not for the model to read.
    let was_not_taken = |refusal: &&Refusal| {
        refusal.run_id.is_none() && matches!(refusal.error.code(), ErrorCode::Busy | ErrorCode::NotReady)
    };
    visit
        .refusal
        .get()
        .filter(was_not_taken)
        .map_or(Ok(response), |refusal| Err(refusal.error.clone().into()))
}

async fn capability_route(
    State(site): At,
    Extension(visit): Extension<Visit>,
    Extension(body): Extension<Payload>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
) -> Reply {
    if !method.is_safe() && idempotency_key(&headers)?.is_some() {
        return Err(Error::new(
            MALFORMED_REQUEST,
            "This route leaves no record, so it cannot honour `Idempotency-Key`. Call a tool.",
        )
        .into());
    }
    let segments = segments(&uri);
    let [_, name, path @ ..] = segments.as_slice() else { return Err(unknown_route()) };
    let routes = site
        .service
        .capabilities()
        .filter(|(manifest, _)| manifest.name == *name)
        .flat_map(|(_, routes)| routes);
    let at_path: Vec<_> = routes.filter_map(|route| Some((route, route.bind(path)?))).collect();
    let Some((route, bound)) = at_path.iter().find(|(route, _)| route.method == method.as_str()) else {
        let allowed = at_path.iter().map(|(route, _)| route.method).collect::<Vec<_>>().join(", ");
        return if at_path.is_empty() {
            Err(unknown_route())
        } else {
            Ok(([(header::ALLOW, allowed)], wrong_method()).into_response())
        };
    };
    let parameters = parameters(&uri).into_iter().chain(bound.clone()).collect();
    let input = RouteInput { parameters, body: body.json()? };
    Ok(Json(site.service.engine().call_route(route, input, visit.request(name, Value::Null)?).await?)
        .into_response())
}

fn unknown_route() -> Rejection {
    Error::new(UNKNOWN_ROUTE, "There is no such route. Start at /tools, /runs, /approvals or /mcp.").into()
}

fn wrong_method() -> Rejection {
    Error::new(
        METHOD_NOT_ALLOWED,
        "This route does not take that method. The `Allow` header lists those that it does.",
    )
    .into()
}
