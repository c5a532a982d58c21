//! The `/runs` routes.

use ambit_core::{Error, ErrorEnvelope, RunId, refusal::unknown_run, run::Rating};
use ambit_engine::{
    Engine, FollowOptions, Resolution, RunListRequest, RunPage, RunQuery, RunRequest, RunView, Update,
};
use axum::{
    Json,
    extract::{FromRequestParts, State},
    http::{HeaderMap, StatusCode, header, request::Parts},
    response::{IntoResponse, sse::Event},
};
use futures_util::StreamExt;
use serde::Deserialize;
use serde_json::{Value, json, to_string};

use crate::http::{
    error::{HttpError, HttpResult, MALFORMED_REQUEST},
    request::{
        NoQuery, PathParameter, Query, RequestBody, RequestInfo,
        headers::{idempotency_key, preferred_wait},
    },
    sse::sse_response,
    state::AppState,
};

/// Extracts what every `/runs/{id}` route without a query needs.
pub(super) struct RunTarget {
    engine: Engine,
    request: RequestInfo,
    id: RunId,
}

impl FromRequestParts<AppState> for RunTarget {
    type Rejection = HttpError;

    async fn from_request_parts(parts: &mut Parts, state: &AppState) -> HttpResult<Self> {
        NoQuery::from_request_parts(parts, state).await?;
        let Ok(path) = PathParameter::from_request_parts(parts, state).await;
        let request = RequestInfo::from_request_parts(parts, state).await?;
        Ok(Self { engine: state.engine().clone(), request, id: run_id(path)? })
    }
}

fn run_id(PathParameter(id): PathParameter) -> Result<RunId, Error> {
    id.parse().map_err(|_| unknown_run())
}

pub(super) async fn start(
    State(state): State<AppState>,
    request: RequestInfo,
    _: NoQuery,
    headers: HeaderMap,
    body: RequestBody,
) -> HttpResult {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields, expecting = "an object with `agent` and `goal`")]
    struct StartBody {
        agent: String,
        goal: String,
        input: Option<Value>,
    }

    let StartBody { agent, goal, input } = body.json()?;
    let request =
        RunRequest { caller: request.caller()?.clone(), agent, goal, input, request_id: request.id };
    let key = idempotency_key(&headers)?;
    let run = match preferred_wait(&headers) {
        Some(wait) => {
            let deadline = state.streams.open(&request.caller).await?.expired_after(wait);
            state.engine().runs().start_and_wait(request, key.as_ref(), deadline).await?
        }
        None => state.engine().runs().start(request, key.as_ref()).await?,
    };
    Ok((StatusCode::ACCEPTED, [(header::LOCATION, format!("runs/{}", run.run_id))], Json(run))
        .into_response())
}

pub(in crate::http) fn parse_run_list_request(query: &Query) -> Result<RunListRequest, Error> {
    query.allow_only(&["limit", "cursor", "status", "agent", "tool", "user", "day", "rating", "match"])?;
    let filter = RunQuery {
        status: query.get("status")?,
        agent: query.get("agent")?,
        tool: query.get("tool")?,
        user: query.get("user")?,
        day: query.get("day")?,
        rating: query.get("rating")?,
        matching: query.get("match")?.unwrap_or_default(),
    };
    Ok(RunListRequest { limit: query.get("limit")?, cursor: query.get("cursor")?, query: filter })
}

pub(super) async fn list(
    State(engine): State<Engine>,
    request: RequestInfo,
    query: Query,
) -> HttpResult<Json<RunPage>> {
    Ok(Json(engine.runs().list(request.viewer()?, parse_run_list_request(&query)?).await?))
}

pub(super) async fn show(RunTarget { engine, request, id }: RunTarget) -> HttpResult<Json<RunView>> {
    Ok(Json(engine.runs().get(request.viewer()?, &id).await?))
}

pub(super) async fn artifacts(RunTarget { engine, request, id }: RunTarget) -> HttpResult<Json<Value>> {
    Ok(Json(json!({ "artifacts": engine.runs().artifacts(request.viewer()?, &id).await? })))
}

pub(super) async fn evidence(RunTarget { engine, request, id }: RunTarget) -> HttpResult {
    Ok(Json(engine.runs().evidence(request.viewer()?, &id).await?).into_response())
}

pub(super) async fn cancel(RunTarget { engine, request, id }: RunTarget) -> HttpResult<Json<RunView>> {
    Ok(Json(engine.runs().cancel_between_writes(request.viewer()?, &id).await?))
}

pub(super) async fn erase(RunTarget { engine, request, id }: RunTarget) -> HttpResult<Json<RunView>> {
    Ok(Json(engine.runs().erase(request.viewer()?, &id).await?))
}

pub(super) async fn rate(
    RunTarget { engine, request, id }: RunTarget,
    body: RequestBody,
) -> HttpResult<Json<RunView>> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields, expecting = "an object whose `rating` is `up`, `down` or null")]
    struct FeedbackBody {
        rating: Option<Rating>,
        comment: Option<String>,
    }

    let FeedbackBody { rating, comment } = body.json()?;
    Ok(Json(engine.runs().rate(request.caller()?, &id, rating, comment.as_deref()).await?))
}

pub(super) async fn answer(
    RunTarget { engine, request, id }: RunTarget,
    headers: HeaderMap,
    body: RequestBody,
) -> HttpResult<Json<RunView>> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields, rename_all = "camelCase", expecting = "an object with `answer`")]
    struct AnswerBody {
        answer: Value,
        question_id: Option<usize>,
    }

    let AnswerBody { answer, question_id } = body.json()?;
    let key = idempotency_key(&headers)?;
    Ok(Json(engine.runs().answer(request.viewer()?, &id, question_id, answer, key.as_ref()).await?))
}

pub(super) async fn resolve(
    RunTarget { engine, request, id }: RunTarget,
    headers: HeaderMap,
    body: RequestBody,
) -> HttpResult<Json<RunView>> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields, expecting = "an object whose `outcome` is `happened`, `failed` or `retry`")]
    struct ResolveBody {
        outcome: Resolution,
    }

    let ResolveBody { outcome } = body.json()?;
    let key = idempotency_key(&headers)?;
    Ok(Json(engine.runs().resolve(request.viewer()?, &id, outcome, key.as_ref()).await?))
}

pub(super) async fn undo(RunTarget { engine, request, id }: RunTarget, headers: HeaderMap) -> HttpResult {
    let key = idempotency_key(&headers)?;
    let undo = engine.runs().undo(request.viewer()?, &id, request.id.clone(), key.as_ref()).await?;
    let status = if undo.status.has_ended() { StatusCode::OK } else { StatusCode::ACCEPTED };
    Ok((status, Json(undo)).into_response())
}

pub(super) async fn events(
    State(state): State<AppState>,
    path: PathParameter,
    request: RequestInfo,
    query: Query,
    headers: HeaderMap,
) -> HttpResult {
    query.allow_only(&["text"])?;
    let from = first_unseen_event(&headers)?;
    let options =
        FollowOptions { from, with_text: query.get("text")?.unwrap_or(false), stops_at_a_wait: false };
    let permit = state.streams.open(request.caller()?).await?;
    let updates = state.engine().runs().follow(request.viewer()?, &run_id(path)?, options).await?;

    let events = updates.map(move |update| {
        let (name, id, data) = match update {
            Ok(Update::Event(view)) => (view.event.kind.name(), Some(view.event.seq), to_string(&view)),
            Ok(Update::Text { offset, text }) => {
                ("Text", None, to_string(&json!({ "type": "Text", "offset": offset, "text": text })))
            }
            Err(error) => ("error", None, to_string(&ErrorEnvelope::new(error, request.id.clone()))),
        };
        let event = id.map_or_else(Event::default, |id| Event::default().id(id.to_string()));
        event.event(name).data(data.unwrap_or_default())
    });
    Ok(sse_response(permit, events, None))
}

fn first_unseen_event(headers: &HeaderMap) -> Result<usize, Error> {
    let Some(last) = headers.get("last-event-id").filter(|last| !last.is_empty()) else { return Ok(0) };
    let next = last.to_str().ok().and_then(|last| Some(last.trim().parse::<usize>().ok()?.saturating_add(1)));
    next.ok_or_else(|| {
        Error::new(MALFORMED_REQUEST, "`Last-Event-ID` is the `id` of an event of this stream.")
    })
}
