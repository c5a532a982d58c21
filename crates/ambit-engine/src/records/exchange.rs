//! An exchange is one message of a conversation, with the model's turns and calls that answered it.

use ambit_core::{
    ConversationId, IdempotencyKey,
    run::{CallId, CallKind, CallState, Turn},
};
use ambit_store::Run;
use serde_json::Value;

use super::{
    client_context::ClientContext,
    payloads::{ConversationMessage, Goal},
    run_view::RunView,
};
use crate::definitions::model::ToolCall;

#[derive(Debug, Clone)]
pub struct Exchange {
    pub message_id: IdempotencyKey,
    pub position: u64,
    pub text: String,
    /// See [`ClientContext::request`] and [`ClientContext::replaces_from`].
    pub client_request: Option<String>,
    pub replaces_from: Option<u64>,
    pub turns: Vec<TurnView>,
    pub run: RunView,
}

#[derive(Debug, Clone)]
pub struct TurnView {
    pub text: String,
    pub calls: Vec<CallView>,
}

#[derive(Debug, Clone)]
pub struct CallView {
    pub id: CallId,
    pub tool: String,
    pub arguments: Value,
    pub is_clients: bool,
    pub is_write: bool,
    /// Its result or its error, once it has one.
    pub outcome: Option<Result<Value, Value>>,
}

impl Exchange {
    /// `None` for a run that was erased, or that belongs to another conversation.
    pub(super) fn of(run: &Run, view: RunView, conversation: &ConversationId) -> Option<Self> {
        let Goal { goal: text, message, .. } = run.payload(run.state.pins()?.goal)?;
        let ConversationMessage { message_id, position, client, .. } =
            message.filter(|message| message.conversation == *conversation)?;
        let ClientContext { request: client_request, replaces_from, .. } = client;
        let payload = |digest| run.payload(digest).unwrap_or_default();
        let call = |(id, call): (usize, &CallState)| {
            let ToolCall { tool, arguments, .. } = run.payload(call.request)?;
            let outcome =
                call.outcome().map(|outcome| outcome.map(payload).map_err(|failure| payload(failure.error)));
            Some(CallView {
                id: CallId(id),
                tool,
                arguments,
                is_clients: call.kind == CallKind::Client,
                is_write: call.kind == CallKind::Write,
                outcome,
            })
        };
        let turn = |turn: &Turn| {
            let calls = turn
                .calls
                .clone()
                .zip(run.state.calls().get(turn.calls.clone())?)
                .map(call)
                .collect::<Option<_>>()?;
            Some(TurnView { text: run.payload(turn.text)?, calls })
        };
        let turns = run.state.turns().iter().map(turn).collect::<Option<_>>()?;
        Some(Self { message_id, position, text, client_request, replaces_from, turns, run: view })
    }

    pub fn calls(&self) -> impl Iterator<Item = &CallView> {
        self.turns.iter().flat_map(|turn| &turn.calls)
    }
}
