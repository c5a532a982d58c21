//! The `/runs` routes.

use std::sync::Arc;

use ambit_core::{Error, ErrorEnvelope, RunId, refusal::unknown_run};
use ambit_engine::{FollowOptions, Resolution, RunListRequest, RunQuery, RunRequest, Update, Viewer};
use axum::{
    Extension, Json, Router,
    extract::State,
    http::{HeaderMap, StatusCode, Uri, header},
    response::{IntoResponse, sse::Event},
    routing::{get, post},
};
use futures_util::StreamExt;
use serde::Deserialize;
use serde_json::{Value, json, to_string};

use super::{
    MALFORMED_REQUEST, Site, Visit,
    headers::{idempotency_key, patience},
    input::{Query, segments},
    routes::{At, Body, Reply, Who},
};

pub(super) fn router() -> Router<Arc<Site>> {
    Router::new()
        .route("/runs", get(list).post(start))
        .route("/runs/{id}", get(show))
        .route("/runs/{id}/events", get(events))
        .route("/runs/{id}/artifacts", get(artifacts))
        .route("/runs/{id}/evidence", get(evidence))
        .route("/runs/{id}/cancel", post(cancel))
        .route("/runs/{id}/answer", post(answer))
        .route("/runs/{id}/resolve", post(resolve))
        .route("/runs/{id}/undo", post(undo))
        .route("/runs/{id}/erase", post(erase))
}

fn run_id(uri: &Uri) -> Result<RunId, Error> {
    let id = segments(uri).get(1).and_then(|id| id.parse().ok());
    id.ok_or_else(unknown_run)
}

/// The viewer and the run of a route that takes no query.
fn target<'a>(visit: &'a Visit, uri: &Uri) -> Result<(Viewer<'a>, RunId), Error> {
    Query::of(uri, &[])?;
    Ok((Viewer::Caller(visit.caller()?), run_id(uri)?))
}

async fn start(
    State(site): At,
    Extension(visit): Who,
    Extension(body): Body,
    uri: Uri,
    headers: HeaderMap,
) -> Reply {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields, expecting = "an object with `agent` and `goal`")]
    struct Start {
        agent: String,
        goal: String,
        input: Option<Value>,
    }

    Query::of(&uri, &[])?;
    let Start { agent, goal, input } = body.json()?;
    let request =
        RunRequest { caller: visit.caller()?.clone(), agent, goal, input, request_id: visit.request_id };
    let (engine, once) = (site.service.engine(), idempotency_key(&headers)?);
    let run = match patience(&headers) {
        Some(time) => {
            let patience = site.streams.open(&request.caller).await?.closed_after(time);
            engine.runs().start_and_wait(request, once.as_ref(), patience).await?
        }
        None => engine.runs().start(request, once.as_ref()).await?,
    };
    Ok((StatusCode::ACCEPTED, [(header::LOCATION, format!("runs/{}", run.run_id))], Json(run))
        .into_response())
}

pub(super) fn page(uri: &Uri) -> Result<RunListRequest, Error> {
    let given = Query::of(uri, &["limit", "cursor", "status", "agent", "tool", "user"])?;
    let query = RunQuery {
        status: given.get("status")?,
        agent: given.get("agent")?,
        tool: given.get("tool")?,
        user: given.get("user")?,
    };
    Ok(RunListRequest { limit: given.get("limit")?, cursor: given.get("cursor")?, query })
}

async fn list(State(site): At, Extension(visit): Who, uri: Uri) -> Reply {
    let page = page(&uri)?;
    Ok(Json(site.service.engine().runs().list(Viewer::Caller(visit.caller()?), page).await?).into_response())
}

async fn show(State(site): At, Extension(visit): Who, uri: Uri) -> Reply {
    let (viewer, id) = target(&visit, &uri)?;
    Ok(Json(site.service.engine().runs().get(viewer, &id).await?).into_response())
}

async fn artifacts(State(site): At, Extension(visit): Who, uri: Uri) -> Reply {
    let (viewer, id) = target(&visit, &uri)?;
    Ok(Json(json!({ "artifacts": site.service.engine().runs().artifacts(viewer, &id).await? }))
        .into_response())
}

async fn evidence(State(site): At, Extension(visit): Who, uri: Uri) -> Reply {
    let (viewer, id) = target(&visit, &uri)?;
    Ok(Json(site.service.engine().runs().evidence(viewer, &id).await?).into_response())
}

async fn cancel(State(site): At, Extension(visit): Who, uri: Uri) -> Reply {
    let (viewer, id) = target(&visit, &uri)?;
    Ok(Json(site.service.engine().runs().cancel(viewer, &id).await?).into_response())
}

async fn erase(State(site): At, Extension(visit): Who, uri: Uri) -> Reply {
    let (viewer, id) = target(&visit, &uri)?;
    Ok(Json(site.service.engine().runs().erase(viewer, &id).await?).into_response())
}

async fn answer(
    State(site): At,
    Extension(visit): Who,
    Extension(body): Body,
    uri: Uri,
    headers: HeaderMap,
) -> Reply {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields, rename_all = "camelCase", expecting = "an object with `answer`")]
    struct Answer {
        answer: Value,
        question_id: Option<usize>,
    }

    let ((viewer, id), Answer { answer, question_id }) = (target(&visit, &uri)?, body.json()?);
    Ok(Json(
        site.service
            .engine()
            .runs()
            .answer(viewer, &id, question_id, answer, idempotency_key(&headers)?.as_ref())
            .await?,
    )
    .into_response())
}

async fn resolve(
    State(site): At,
    Extension(visit): Who,
    Extension(body): Body,
    uri: Uri,
    headers: HeaderMap,
) -> Reply {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields, expecting = "an object whose `outcome` is `happened`, `failed` or `retry`")]
    struct Finding {
        outcome: Resolution,
    }
    let ((viewer, id), Finding { outcome }) = (target(&visit, &uri)?, body.json()?);
    Ok(Json(
        site.service
            .engine()
            .runs()
            .resolve(viewer, &id, outcome, idempotency_key(&headers)?.as_ref())
            .await?,
    )
    .into_response())
}

async fn undo(State(site): At, Extension(visit): Who, uri: Uri, headers: HeaderMap) -> Reply {
    let (viewer, id) = target(&visit, &uri)?;
    let undo = site
        .service
        .engine()
        .runs()
        .undo(viewer, &id, visit.request_id.clone(), idempotency_key(&headers)?.as_ref())
        .await?;
    Ok((if undo.status.has_ended() { StatusCode::OK } else { StatusCode::ACCEPTED }, Json(undo))
        .into_response())
}

async fn events(State(site): At, Extension(visit): Who, uri: Uri, headers: HeaderMap) -> Reply {
    let (caller, query) = (visit.caller()?, Query::of(&uri, &["text"])?);
    let last = headers.get("last-event-id").filter(|last| !last.is_empty()).map(|last| {
        let seq = last.to_str().ok().and_then(|last| last.trim().parse::<usize>().ok());
        seq.ok_or_else(|| {
            Error::new(MALFORMED_REQUEST, "`Last-Event-ID` is the `id` of an event of this stream.")
        })
    });
    let from = last.transpose()?.map_or(0, |last| last.saturating_add(1));
    let following =
        FollowOptions { from, with_text: query.get("text")?.unwrap_or(false), stops_at_a_wait: false };
    let outlet = site.streams.open(caller).await?;
    let updates =
        site.service.engine().runs().follow(Viewer::Caller(caller), &run_id(&uri)?, following).await?;

    let events = updates.map(move |update| {
        let (name, id, data) = match update {
            Ok(Update::Event(view)) => (view.event.kind.name(), Some(view.event.seq), to_string(&view)),
            Ok(Update::Text { offset, text }) => {
                ("Text", None, to_string(&json!({ "type": "Text", "offset": offset, "text": text })))
            }
            Err(error) => ("error", None, to_string(&ErrorEnvelope::new(error, visit.request_id.clone()))),
        };
        let event = id.iter().fold(Event::default(), |event, id| event.id(id.to_string()));
        event.event(name).data(data.unwrap_or_default())
    });
    Ok(outlet.send(events, None))
}
