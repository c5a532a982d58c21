//! The chat's script, its tokens, and the routes that only it calls. Those change with the script, and are no public API.

use ambit_core::{ConversationId, Digest, IdempotencyKey, RunId, StoredCaller};
use ambit_engine::{ClientContext, Engine, Section, UserMessage};
use axum::{
    Json, Router,
    extract::State,
    http::{StatusCode, header},
    response::IntoResponse,
    routing::{get, post},
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::view::exchange_json;
use crate::http::{
    error::HttpResult,
    middleware::chat_token::{CHAT_TOKEN_LIFETIME, create_chat_token},
    paths::{CHAT_SCRIPT, CHAT_TOKENS},
    request::{NoQuery, PathParameter, Query, RequestBody, RequestInfo},
    state::AppState,
};

const INSTRUCTIONS: &str = "Your reply is shown as Markdown, without images or HTML. The person can open each of your \
    queries with its rows. To show a result as a chart, write a code block in the language `chart`, such as \
    {\"type\": \"bar\", \"x\": \"month\", \"y\": [\"total\"]}. Its type is bar, line or pie. `x` and `y` name columns, and the chart \
    is drawn from your latest result that has them all, so write no numbers into it. For the one before that, add \
    \"result\": -2, and so on.";
const RETRY_AFTER_A_WRITE: &str = "The person has not asked a second time. They pressed Retry, because your last answer \
    failed. Each write in it that has a result was made, and stands. Do not repeat one; finish the answer.";

pub(in crate::http) fn entry_router() -> Router<AppState> {
    Router::new().route(CHAT_SCRIPT, get(script)).route(CHAT_TOKENS, post(create_token))
}

pub(in crate::http) fn api_router() -> Router<AppState> {
    Router::new()
        .route("/chat/agents/{name}", get(open))
        .route("/chat/conversations/{id}", get(exchanges).post(send))
        .route("/chat/approvals/{id}", get(every_row))
}

async fn script() -> impl IntoResponse {
    let headers = [
        (header::CONTENT_TYPE.as_str(), "text/javascript; charset=utf-8"),
        (header::CACHE_CONTROL.as_str(), "public, max-age=600"),
        ("cross-origin-resource-policy", "cross-origin"),
    ];
    (headers, include_str!("chat.min.js"))
}

async fn create_token(State(engine): State<Engine>, request: RequestInfo, _: NoQuery) -> HttpResult {
    let token = create_chat_token(&engine, &StoredCaller::of(request.delegated_caller()?)).await?;
    let expires_at = engine.ledger().now() + CHAT_TOKEN_LIFETIME;
    Ok((StatusCode::CREATED, Json(json!({ "token": token, "expiresAt": expires_at }))).into_response())
}

/// `user` lets the browser keep each person's drafts apart.
async fn open(
    State(engine): State<Engine>,
    PathParameter(agent): PathParameter,
    request: RequestInfo,
) -> HttpResult<Json<Value>> {
    let caller = request.caller()?;
    engine.snapshot().agent_for(caller, &agent)?;
    Ok(Json(json!({ "user": Digest::of_json(json!([caller.tenant(), caller.user()])) })))
}

async fn exchanges(
    State(engine): State<Engine>,
    path: PathParameter,
    request: RequestInfo,
    query: Query,
) -> HttpResult<Json<Value>> {
    let caller = request.caller()?;
    let id: ConversationId = path.parse()?;
    let page = engine.conversations().history(caller, &id, query.get("limit")?, query.get("before")?).await?;
    let snapshot = engine.snapshot();
    let exchanges =
        Value::from_iter(page.exchanges.iter().map(|exchange| exchange_json(exchange, caller, &snapshot)));
    Ok(Json(json!({ "exchanges": exchanges, "earlier": page.earlier })))
}

async fn send(
    State(engine): State<Engine>,
    path: PathParameter,
    request: RequestInfo,
    body: RequestBody,
) -> HttpResult<Json<Value>> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields, rename_all = "camelCase")]
    struct Message {
        agent: String,
        message_id: IdempotencyKey,
        text: String,
        /// The run whose answer this message asks for again.
        retries: Option<RunId>,
    }

    let Message { agent, message_id: id, text, retries } = body.json()?;
    let caller = request.caller()?.clone();
    let conversation = path.parse()?;
    let replaces_from = match &retries {
        Some(run) => engine.conversations().position_to_replace(&caller, &conversation, run, &id).await?,
        None => None,
    };
    let channel = match retries.is_some() && replaces_from.is_none() {
        true => format!("{INSTRUCTIONS}\n\n{RETRY_AFTER_A_WRITE}"),
        false => INSTRUCTIONS.into(),
    };
    let client = ClientContext { channel: Some(channel), replaces_from, ..ClientContext::default() };
    let message = UserMessage { caller, agent, conversation, id, text, client, request_id: request.id };
    Ok(Json(json!({ "runId": engine.conversations().send(message, None).await?.run_id })))
}

async fn every_row(
    State(engine): State<Engine>,
    PathParameter(id): PathParameter,
    request: RequestInfo,
) -> HttpResult<Json<Vec<Section>>> {
    let approval = engine.approvals().get(request.viewer()?, &id).await?;
    Ok(Json(approval.preview.rows().iter().map(Section::of_row).collect()))
}
