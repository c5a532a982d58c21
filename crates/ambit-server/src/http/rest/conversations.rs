//! The `/conversations` routes.

use ambit_core::{IdempotencyKey, run::Status};
use ambit_engine::{
    ClientContext, ConversationErasure, ConversationPage, Engine, Exchange, RunView, UserMessage,
};
use axum::{
    Json,
    extract::State,
    http::{HeaderMap, StatusCode},
};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::http::{
    error::HttpResult,
    request::{NoQuery, PathParameter, Query, RequestBody, RequestInfo, headers::idempotency_key},
};

#[derive(Deserialize)]
#[serde(
    deny_unknown_fields,
    rename_all = "camelCase",
    expecting = "an object with `agent`, `messageId` and `text`"
)]
struct MessageBody {
    agent: String,
    message_id: IdempotencyKey,
    text: String,
}

pub(super) async fn list(
    State(engine): State<Engine>,
    request: RequestInfo,
    query: Query,
) -> HttpResult<Json<ConversationPage>> {
    query.allow_only(&["limit", "cursor"])?;
    Ok(Json(engine.conversations().list(request.caller()?, query.get("limit")?, query.get("cursor")?).await?))
}

pub(super) async fn rename(
    State(engine): State<Engine>,
    path: PathParameter,
    request: RequestInfo,
    _: NoQuery,
    body: RequestBody,
) -> HttpResult<Json<Value>> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields, expecting = "an object with `title`")]
    struct RenameBody {
        title: String,
    }

    let RenameBody { title } = body.json()?;
    Ok(Json(
        json!({ "title": engine.conversations().rename(request.caller()?, &path.parse()?, &title).await? }),
    ))
}

pub(super) async fn send(
    State(engine): State<Engine>,
    path: PathParameter,
    request: RequestInfo,
    _: NoQuery,
    headers: HeaderMap,
    body: RequestBody,
) -> HttpResult<(StatusCode, Json<RunView>)> {
    let MessageBody { agent, message_id, text } = body.json()?;
    let message = UserMessage {
        caller: request.caller()?.clone(),
        agent,
        conversation: path.parse()?,
        id: message_id,
        text,
        client: ClientContext::default(),
        request_id: request.id,
    };
    let run = engine.conversations().send(message, idempotency_key(&headers)?.as_ref()).await?;
    Ok((StatusCode::ACCEPTED, Json(run)))
}

pub(super) async fn history(
    State(engine): State<Engine>,
    path: PathParameter,
    request: RequestInfo,
    query: Query,
) -> HttpResult<Json<Value>> {
    query.allow_only(&["limit", "cursor"])?;
    let id = path.parse()?;
    let conversations = engine.conversations();
    let page =
        conversations.history(request.caller()?, &id, query.get("limit")?, query.get("cursor")?).await?;
    let messages = Vec::from_iter(page.exchanges.into_iter().flat_map(messages));
    let next_cursor = page.earlier.map(|position| position.to_string());
    Ok(Json(json!({ "messages": messages, "erased": page.erased, "nextCursor": next_cursor })))
}

/// The user's message and the assistant's reply. The reply has no text until its run has completed.
fn messages(Exchange { message_id, text, mut turns, run, .. }: Exchange) -> [Value; 2] {
    let answer = turns.pop().filter(|_| run.status == Status::Completed).map(|turn| turn.text);
    [
        json!({ "role": "user", "text": text, "messageId": message_id, "runId": run.run_id, "at": run.started_at }),
        json!({
            "role": "assistant",
            "text": answer,
            "runId": run.run_id,
            "at": run.ended_at,
            "agent": run.agent,
            "status": run.status,
            "approvals": run.approvals,
            "error": run.error,
        }),
    ]
}

pub(super) async fn erase(
    State(engine): State<Engine>,
    path: PathParameter,
    request: RequestInfo,
    _: NoQuery,
) -> HttpResult<Json<ConversationErasure>> {
    Ok(Json(engine.conversations().erase(request.caller()?, &path.parse()?).await?))
}
