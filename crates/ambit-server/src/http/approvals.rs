//! The `/approvals` routes.

use std::sync::Arc;

use ambit_core::Error;
use ambit_engine::{ApprovalDecision, Decided, Viewer};
use axum::{
    Extension, Json, Router,
    extract::State,
    http::request::Parts,
    response::IntoResponse,
    routing::{get, post},
};
use serde::Deserialize;

use super::{
    Site, Visit,
    calls::replied,
    front::Payload,
    headers::idempotency_key,
    input::{Query, segments},
    routes::{At, Body, Reply, Who},
};

pub(super) fn router() -> Router<Arc<Site>> {
    Router::new()
        .route("/approvals", get(list))
        .route("/approvals/{id}/approve", post(approve))
        .route("/approvals/{id}/reject", post(reject))
}

async fn list(State(site): At, Extension(visit): Who, head: Parts) -> Reply {
    let (viewer, query) = (Viewer::Caller(visit.caller()?), Query::of(&head.uri, &["limit", "cursor"])?);
    let cursor: Option<String> = query.get("cursor")?;
    Ok(Json(site.service.engine().approvals().list(viewer, query.get("limit")?, cursor.as_deref()).await?)
        .into_response())
}

async fn approve(State(site): At, Extension(visit): Who, Extension(body): Body, head: Parts) -> Reply {
    let Decided { run, reply } = decide(&site, &visit, &head, &body, true).await?;
    reply.map_or_else(|| Ok(Json(run).into_response()), replied)
}

async fn reject(State(site): At, Extension(visit): Who, Extension(body): Body, head: Parts) -> Reply {
    Ok(Json(decide(&site, &visit, &head, &body, false).await?.run).into_response())
}

async fn decide(
    site: &Site,
    visit: &Visit,
    head: &Parts,
    body: &Payload,
    approved: bool,
) -> Result<Decided, Error> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields, expecting = "nothing, or an object with `comment`")]
    struct Remark {
        comment: Option<String>,
    }
    Query::of(&head.uri, &[])?;
    let (engine, caller) = (site.service.engine(), visit.caller()?);
    let decision = ApprovalDecision {
        approved,
        comment: body.json::<Option<Remark>>()?.and_then(|remark| remark.comment),
    };
    let typed = segments(&head.uri).into_iter().nth(1).unwrap_or_default();
    let id = engine
        .approvals()
        .decide(caller, &typed, &decision, idempotency_key(&head.headers)?.as_ref())
        .await?;
    engine.approvals().wait_after_decision(caller, &id).await
}
