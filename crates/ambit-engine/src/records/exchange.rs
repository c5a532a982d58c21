//! An exchange is one message of a conversation, with the model's turns and calls that answered it.

use ambit_core::{
    ConversationId, IdempotencyKey, Seen,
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
    /// The last undo of its run.
    pub undo: Option<RunView>,
    pub seen: Seen,
}

/// What an exchange holds that its run alone does not say.
pub(super) struct ExchangeContext {
    pub(super) view: RunView,
    pub(super) undo: Option<RunView>,
    pub(super) reversed: Vec<CallId>,
    pub(super) seen: Seen,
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
    /// It has written, and left what an undo needs.
    pub is_undoable: bool,
    pub is_undone: bool,
    /// Its result or its error, once it has one.
    pub outcome: Option<Result<Value, Value>>,
}

impl Exchange {
    /// `None` for a run that was erased, or that belongs to another conversation.
    pub(super) fn of(run: &Run, context: ExchangeContext, conversation: &ConversationId) -> Option<Self> {
        let ExchangeContext { view, undo, reversed, seen } = context;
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
                is_undoable: call.undo.is_some(),
                is_undone: reversed.contains(&CallId(id)),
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
        Some(Self { message_id, position, text, client_request, replaces_from, turns, run: view, undo, seen })
    }

    /// Whether a new answer may take its place. That must not hide or repeat a write.
    pub fn is_replaceable(&self) -> bool {
        self.run.status.has_ended() && !self.calls().any(|call| call.is_write)
    }

    pub fn calls(&self) -> impl Iterator<Item = &CallView> {
        self.turns.iter().flat_map(|turn| &turn.calls)
    }
}
