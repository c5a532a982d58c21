//! A message, and all that has come of it.

use ambit_core::{
    Caller, ConversationId, Error, IdempotencyKey, RunId,
    run::{CallId, CallKind, CallState, Turn},
};
use ambit_store::{Owner, Run};
use serde_json::Value;

use super::{Remark, Surface};
use crate::{
    Erasure, History, RunView, ToolCall, Viewer,
    drive::Goal,
    history::{page_size, unknown_run},
};

#[derive(Debug, Clone)]
pub struct Exchange {
    pub message_id: IdempotencyKey,
    pub position: u64,
    pub text: String,
    /// See [`Surface::request`] and [`Surface::replaces_from`].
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

#[derive(Debug, Default)]
pub struct ExchangePage {
    /// Oldest first. Those that were erased or replaced are left out.
    pub exchanges: Vec<Exchange>,
    pub erased: usize,
    /// Where the earlier ones end, if there are any.
    pub earlier: Option<u64>,
}

impl Exchange {
    /// `None` for a run that was erased, or is not this conversation's.
    fn of(run: &Run, view: RunView, conversation: &ConversationId) -> Option<Self> {
        let Goal { goal: text, remark, .. } = run.payload(run.state.pins()?.goal)?;
        let Remark { message_id, position, surface, .. } =
            remark.filter(|remark| remark.conversation == *conversation)?;
        let Surface { request: client_request, replaces_from, .. } = surface;
        let call = |(id, call): (usize, &CallState)| {
            let (ToolCall { tool, arguments, .. }, payload) =
                (run.payload(call.request)?, |digest| run.payload(digest).unwrap_or_default());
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

impl History {
    /// The last messages before a position. A conversation that nobody has written to is empty.
    pub async fn conversation(
        &self,
        caller: &Caller,
        id: &ConversationId,
        limit: Option<usize>,
        before: Option<u64>,
    ) -> Result<ExchangePage, Error> {
        let _slot = self.read_slot(Viewer::Caller(caller)).await;
        let seats =
            self.ledger().conversation(caller, id, before.unwrap_or(u64::MAX), page_size(limit)).await?;
        let mut page = ExchangePage {
            earlier: seats.last().map(|(first, _)| *first).filter(|first| *first > 0),
            ..ExchangePage::default()
        };
        for (_, run) in seats.iter().rev() {
            match self.exchange(caller, id, run).await? {
                Some(exchange) => {
                    let first_replaced = exchange.replaces_from.unwrap_or(u64::MAX);
                    page.exchanges.retain(|earlier| earlier.position < first_replaced);
                    page.earlier = page.earlier.map(|end| end.min(first_replaced)).filter(|end| *end > 0);
                    page.exchanges.push(exchange);
                }
                None => page.erased += 1,
            }
        }
        Ok(page)
    }

    /// The table of seats is not authenticated, so the run itself must say whose it is.
    pub async fn exchange(
        &self,
        caller: &Caller,
        conversation: &ConversationId,
        run: &RunId,
    ) -> Result<Option<Exchange>, Error> {
        let is_own = |run: &Run| self.ledger().belongs_to(run, Owner::User(caller.tenant(), caller.user()));
        Ok(self
            .load_or_note(run, &mut Vec::new())
            .await?
            .filter(is_own)
            .and_then(|run| Exchange::of(&run, self.view(Viewer::Caller(caller), &run), conversation)))
    }

    /// As for any run, this takes the role `operator`. Runs that have not ended are left.
    pub async fn erase_conversation(&self, caller: &Caller, id: &ConversationId) -> Result<Erasure, Error> {
        Viewer::Caller(caller).check_is_operator()?;
        let (mut erasure, mut before) = (Erasure::default(), u64::MAX);
        while let seats @ [.., (first, _)] =
            &self.ledger().conversation(caller, id, before, page_size(None)).await?[..]
        {
            for (_, run) in seats {
                let stored = self.ledger().load(run).await?.ok_or_else(|| unknown_run(run))?;
                if !stored.state.status().has_ended() {
                    erasure.left.push(run.clone());
                } else if !stored.state.is_erased() {
                    self.erase(Viewer::Caller(caller), run).await?;
                    erasure.erased += 1;
                }
            }
            before = *first;
        }
        Ok(erasure)
    }
}
