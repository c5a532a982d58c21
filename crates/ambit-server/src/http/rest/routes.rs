//! Every route of the REST API.

use axum::{
    Router,
    routing::{any, get, post},
};

use super::{approvals, capability_routes, conversations, runs, server_info, tools, usage};
use crate::http::{
    paths::{MCP_OAUTH_METADATA, OAUTH_METADATA},
    state::AppState,
};

pub(in crate::http) fn probe_router() -> Router<AppState> {
    Router::new()
        .route("/health", get(server_info::health))
        .route("/ready", get(server_info::ready))
        .route("/version", get(server_info::version))
        .route("/metrics", get(server_info::metrics))
}

pub(in crate::http) fn api_router() -> Router<AppState> {
    Router::new()
        .route("/openapi.json", get(server_info::openapi_document))
        .route(OAUTH_METADATA, get(server_info::oauth_metadata))
        .route(MCP_OAUTH_METADATA, get(server_info::oauth_metadata))
        .route("/tools", get(tools::list))
        .route("/tools/{name}", post(tools::call))
        .route("/capabilities/{name}/{*path}", any(capability_routes::call))
        .route("/runs", get(runs::list).post(runs::start))
        .route("/runs/{id}", get(runs::show))
        .route("/runs/{id}/artifacts", get(runs::artifacts))
        .route("/runs/{id}/evidence", get(runs::evidence))
        .route("/runs/{id}/answer", post(runs::answer))
        .route("/runs/{id}/resolve", post(runs::resolve))
        .route("/runs/{id}/erase", post(runs::erase))
        .route("/approvals", get(approvals::list))
        .route("/usage", get(usage::report))
}

/// The routes that the chat calls too. `RouteKind` lets a chat token reach them.
pub(in crate::http) fn chat_router() -> Router<AppState> {
    Router::new()
        .route("/runs/{id}/events", get(runs::events))
        .route("/runs/{id}/cancel", post(runs::cancel))
        .route("/runs/{id}/undo", post(runs::undo))
        .route("/runs/{id}/feedback", post(runs::rate))
        .route("/conversations", get(conversations::list))
        .route("/conversations/{id}/rename", post(conversations::rename))
        .route("/approvals/{id}", get(approvals::show))
        .route("/approvals/{id}/repeat", post(approvals::repeat))
        .route("/approvals/{id}/approve", post(approvals::decide::<true>))
        .route("/approvals/{id}/reject", post(approvals::decide::<false>))
        .route("/conversations/{id}", get(conversations::history))
        .route("/conversations/{id}/messages", get(conversations::history).post(conversations::send))
        .route("/conversations/{id}/erase", post(conversations::erase))
}
