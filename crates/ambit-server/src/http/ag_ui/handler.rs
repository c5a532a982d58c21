//! `POST /agents/{name}/ag-ui`: applies the input's decisions, tool results and message, and starts the event stream.

use std::collections::VecDeque;

use ambit_core::{
    Caller, Error, ErrorCode, IdempotencyKey, Reason, RequestId, RunId,
    run::{ApprovalId, Status},
};
use ambit_engine::{CallView, ClientContext, Engine, Exchange, UserMessage};
use axum::{Router, extract::State, http::HeaderMap, response::sse::Event, routing::post};
use futures_util::{StreamExt, stream};
use serde_json::Value;

use super::{
    input::RunAgentInput,
    stream::EventStream,
    thread::{RunCursor, Thread, call_id, error_event},
};
use crate::http::{
    error::HttpResult,
    request::{NoQuery, PathParameter, RequestBody, RequestInfo, headers::idempotency_key},
    sse::sse_response,
    state::AppState,
};

const STREAM_CLOSED: Reason = Reason::new(ErrorCode::NotReady, "stream_closed");
const MESSAGE_EDITED: Reason = Reason::new(ErrorCode::Conflict, "message_edited");
const SNAPSHOT_EXCHANGES: usize = 50;

pub(in crate::http) fn router() -> Router<AppState> {
    Router::new().route("/agents/{name}/ag-ui", post(run_agent))
}

async fn run_agent(
    State(state): State<AppState>,
    PathParameter(agent): PathParameter,
    request: RequestInfo,
    _: NoQuery,
    headers: HeaderMap,
    body: RequestBody,
) -> HttpResult {
    let input = body.json()?;
    let caller = request.caller()?;
    state.engine().snapshot().agent_for(caller, &agent)?;
    let permit = state.streams.open(caller).await?;
    let request = AgUiRequest {
        engine: state.engine(),
        caller,
        input: &input,
        agent,
        id: request.id.clone(),
        idempotency_key: idempotency_key(&headers)?,
    };
    let events = stream::try_unfold(Box::pin(request.apply()).await?, |events| Box::pin(events.next_batch()))
        .flat_map(|batch| stream::iter(batch.unwrap_or_else(|error| vec![error_event(&error)])));
    let to_sse = |event: Value| Event::default().data(event.to_string());
    let closed =
        Error::new(STREAM_CLOSED, "The stream was closed, and the run goes on. Send the same input again.");
    Ok(sse_response(permit, events.map(to_sse), Some(to_sse(error_event(&closed)))))
}

struct AgUiRequest<'a> {
    engine: &'a Engine,
    caller: &'a Caller,
    input: &'a RunAgentInput,
    agent: String,
    id: RequestId,
    idempotency_key: Option<IdempotencyKey>,
}

#[derive(Default)]
struct Decisions {
    continued_runs: Vec<RunId>,
    dismissed_approvals: Vec<String>,
}

impl AgUiRequest<'_> {
    async fn apply(self) -> Result<EventStream, Error> {
        let Self { engine, caller, input, .. } = self;
        let user_message = input.last_user_message()?;
        let conversations = engine.conversations();
        // The history is read before anything changes, so that the stream misses none of the changes.
        let mut history =
            conversations.history(caller, &input.thread_id, Some(SNAPSHOT_EXCHANGES), None).await?.exchanges;
        if let Some((id, text)) = &user_message
            && history.iter().any(|earlier| earlier.message_id == *id && earlier.text != *text)
        {
            let message = "A message cannot be edited. Send the new text under a new id.";
            return Err(Error::new(MESSAGE_EDITED, message));
        }
        let Decisions { mut continued_runs, dismissed_approvals } = self.decide_approvals().await?;
        continued_runs.extend(self.supply_tool_results(&history).await?);
        // If an earlier stream was cut, the client may also have missed part of an older run.
        let needs_following = |exchange: &&Exchange| {
            let run = &exchange.run;
            let is_unseen =
                |call: &CallView| call.outcome.is_none() && !input.has_seen(&call_id(&run.run_id, call.id));
            continued_runs.contains(&run.run_id)
                || run.status == Status::Running
                || (!run.status.has_ended() && exchange.calls().any(is_unseen))
        };
        let mut cursors =
            VecDeque::from_iter(history.iter().filter(needs_following).map(RunCursor::at_end_of));

        if let Some((id, text)) = user_message {
            let is_new = history.iter().all(|exchange| exchange.message_id != id);
            // A known message with nothing else to do is a retry after a cut stream, so its run is streamed again.
            if is_new || continued_runs.is_empty() {
                let replaces_from = self.position_to_regenerate(&history, &id);
                let earlier =
                    history.iter().find(|exchange| exchange.message_id == id && replaces_from.is_none());
                let run = match earlier {
                    Some(exchange) => exchange.run.run_id.clone(),
                    None => {
                        self.send(id, text, ClientContext { replaces_from, ..input.client_context() }).await?
                    }
                };
                history.retain(|exchange| replaces_from.is_none_or(|first| exchange.position < first));
                history.retain(|exchange| exchange.run.run_id != run);
                cursors.retain(|cursor| cursor.run != run);
                if let Some(exchange) = conversations.exchange(caller, &input.thread_id, &run).await? {
                    cursors.push_back(RunCursor { run, events: 0, turns: 0 });
                    history.push(Exchange { turns: Vec::new(), ..exchange });
                }
            }
        } else if cursors.is_empty() {
            cursors.extend(history.last().map(RunCursor::at_end_of));
        }
        Ok(EventStream {
            engine: engine.clone(),
            caller: caller.clone(),
            thread: Thread::start(input.thread_id.clone(), input.run_id.clone(), &history),
            cursors,
            updates: None,
            followed: Vec::new(),
            dismissed_approvals,
            expects_no_results: input.demanded_tool().is_some(),
            is_finished: false,
        })
    }

    async fn send(&self, id: IdempotencyKey, text: String, client: ClientContext) -> Result<RunId, Error> {
        let message = UserMessage {
            caller: self.caller.clone(),
            agent: self.agent.clone(),
            conversation: self.input.thread_id.clone(),
            id,
            text,
            client,
            request_id: self.id.clone(),
        };
        Ok(self.engine.conversations().send(message, self.idempotency_key.as_ref()).await?.run_id)
    }

    /// The position of the message, if the client wants a new answer to it. Only a new `runId` distinguishes that
    /// from a retry, so an exchange that asked for a write is never regenerated: the write could be repeated or hidden.
    fn position_to_regenerate(&self, history: &[Exchange], message: &IdempotencyKey) -> Option<u64> {
        let replaced = &history[history.iter().position(|exchange| exchange.message_id == *message)?..];
        let first = replaced.first()?;
        let is_new_request = first.client_request.as_ref() != Some(&self.input.run_id);
        (is_new_request
            && self.input.ends_with_user_message()
            && replaced.iter().all(Exchange::is_replaceable))
        .then_some(first.position)
    }

    async fn decide_approvals(&self) -> Result<Decisions, Error> {
        let mut decisions = Decisions::default();
        let key = "ag-ui".parse().ok();
        let entries =
            self.input.resume.iter().flatten().map(|entry| Ok((&entry.interrupt_id, entry.decision()?)));
        for (approval, decision) in entries.collect::<Result<Vec<_>, Error>>()? {
            let Some(decision) = decision else {
                decisions.dismissed_approvals.push(approval.clone());
                continue;
            };
            // A conflict means that the approval was decided elsewhere or has expired. The stream shows how, and an
            // error would leave the client stuck on the interrupt.
            if let Err(error) =
                self.engine.approvals().decide(self.caller, approval, &decision, key.as_ref()).await
                && error.code() != ErrorCode::Conflict
            {
                return Err(error);
            }
            decisions.continued_runs.extend(approval.parse().map(|id: ApprovalId| id.run));
        }
        Ok(decisions)
    }

    /// Gives waiting runs the results of the client's own tools, and returns those runs.
    async fn supply_tool_results(&self, history: &[Exchange]) -> Result<Vec<RunId>, Error> {
        let conversations = self.engine.conversations();
        let mut continued = Vec::new();
        for exchange in history.iter().filter(|exchange| !exchange.run.status.has_ended()) {
            let run = &exchange.run.run_id;
            for call in exchange.calls().filter(|call| call.is_clients && call.outcome.is_none()) {
                if let Some(result) = self.input.result_of(&call_id(run, call.id))? {
                    conversations.supply_client_result(self.caller, run, call.id, &result).await?;
                    continued.push(run.clone());
                }
            }
        }
        Ok(continued)
    }
}
