//! The `/conversations` routes.

use std::sync::Arc;

use ambit_core::{ConversationId, Error, IdempotencyKey, run::Status};
use ambit_engine::{ClientContext, Exchange, UserMessage};
use axum::{
    Extension, Json, Router,
    extract::State,
    http::{StatusCode, Uri, request::Parts},
    response::IntoResponse,
    routing::{get, post},
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    Site,
    headers::idempotency_key,
    input::{Query, segments},
    routes::{At, Body, Reply, Who},
};

pub(super) fn router() -> Router<Arc<Site>> {
    Router::new()
        .route("/conversations/{id}", get(history))
        .route("/conversations/{id}/messages", get(history).post(send))
        .route("/conversations/{id}/erase", post(erase))
}

fn conversation(uri: &Uri) -> Result<ConversationId, Error> {
    segments(uri)
        .get(1)
        .map_or("", String::as_str)
        .parse()
        .map_err(|why| Error::invalid_arguments(format!("In the path: {why}.")))
}

async fn send(State(site): At, Extension(visit): Who, Extension(body): Body, head: Parts) -> Reply {
    #[derive(Deserialize)]
    #[serde(
        deny_unknown_fields,
        rename_all = "camelCase",
        expecting = "an object with `agent`, `messageId` and `text`"
    )]
    struct Message {
        agent: String,
        message_id: IdempotencyKey,
        text: String,
    }

    Query::of(&head.uri, &[])?;
    let (Message { agent, message_id: id, text }, conversation) = (body.json()?, conversation(&head.uri)?);
    let said = UserMessage {
        caller: visit.caller()?.clone(),
        agent,
        conversation,
        id,
        text,
        client: ClientContext::default(),
        request_id: visit.request_id,
    };
    let run =
        site.service.engine().conversations().send(said, idempotency_key(&head.headers)?.as_ref()).await?;
    Ok((StatusCode::ACCEPTED, Json(run)).into_response())
}

async fn history(State(site): At, Extension(visit): Who, uri: Uri) -> Reply {
    let (query, history) = (Query::of(&uri, &["limit", "cursor"])?, site.service.engine().conversations());
    let page = history
        .history(visit.caller()?, &conversation(&uri)?, query.get("limit")?, query.get("cursor")?)
        .await?;
    let messages = Vec::from_iter(page.exchanges.into_iter().flat_map(messages));
    Ok(Json(json!({ "messages": messages, "erased": page.erased, "nextCursor": page.earlier.map(|position| position.to_string()) })).into_response())
}

/// The person's, and the reply as far as there is one.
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

async fn erase(State(site): At, Extension(visit): Who, uri: Uri) -> Reply {
    Query::of(&uri, &[])?;
    Ok(Json(site.service.engine().conversations().erase(visit.caller()?, &conversation(&uri)?).await?)
        .into_response())
}
