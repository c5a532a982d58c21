//! Sending a conversation's messages, and reading them.

use std::sync::Arc;

use ambit_core::{
    Caller, ConversationId, Digest, Error, ErrorCode, IdempotencyKey, Reason, RequestId, RunId,
    check_argument_size,
    run::{CallId, CallKind, EventKind, Status},
};
use serde_json::{Value, json};

use crate::{
    api::{
        idempotency::{IdempotencyCheck, check_idempotency},
        runs::start::begin_agent_run,
    },
    records::{
        append::{AppendError, retry_on_conflict},
        client_context::ClientContext,
        exchange::Exchange,
        payloads::{ConversationMessage, Goal},
        reader::page_size,
        run_view::RunView,
        viewer::{Permission, Viewer},
    },
    run::{
        placement::place_new,
        scheduler::{MAX_UNANSWERED, launch, resume, wait_until_idle},
    },
    runtime::Runtime,
};

const CONVERSATION_BUSY: Reason = Reason::new(ErrorCode::Busy, "conversation_busy");

/// A conversation belongs to one user, so every method takes the caller.
#[derive(Clone, Copy)]
pub struct Conversations<'a>(pub(crate) &'a Arc<Runtime>);

pub struct UserMessage {
    pub caller: Caller,
    pub agent: String,
    pub conversation: ConversationId,
    /// A message whose id was sent before starts no new run.
    pub id: IdempotencyKey,
    pub text: String,
    pub client: ClientContext,
    pub request_id: RequestId,
}

#[derive(Debug, Default)]
pub struct ExchangePage {
    /// Oldest first, without those that were erased or replaced.
    pub exchanges: Vec<Exchange>,
    pub erased: usize,
    /// The `before` of the previous page, if there is one.
    pub earlier: Option<u64>,
}

impl Conversations<'_> {
    /// Returns once the message's run is durable. The run starts when the earlier ones have ended or wait for a person.
    pub async fn send(self, message: UserMessage, key: Option<&IdempotencyKey>) -> Result<RunView, Error> {
        let UserMessage { caller, agent, conversation, id, text, client, request_id } = message;
        let Runtime { ledger, reader, .. } = &**self.0;
        let viewer = Viewer::Caller(&caller);
        let snapshot = self.0.snapshot();
        let agent = snapshot.agent_for(&caller, &agent)?;
        let goal = Goal::new(agent, text, None)?;
        let client = client.validated(&snapshot.registry)?;
        let route = format!("/conversations/{conversation}");
        let body = json!([agent.name, id, goal]);
        // A message that is asked again keeps its id, so the client's request tells the attempts apart.
        let unique_id = match client.replaces_from {
            Some(_) => {
                Digest::of_json(json!([id, client.request])).to_string().parse().map_err(Error::internal)?
            }
            None => id.clone(),
        };
        retry_on_conflict(|| async {
            let checks = [
                check_idempotency(ledger, viewer, &format!("{route}/messages"), key, &body).await?,
                check_idempotency(ledger, viewer, &format!("{route}/ids"), Some(&unique_id), &Value::Null)
                    .await?,
            ];
            let keys = match checks {
                [IdempotencyCheck::Repeated(run), _] | [_, IdempotencyCheck::Repeated(run)] => {
                    return Ok(reader.view(viewer, &run));
                }
                [IdempotencyCheck::New(request), IdempotencyCheck::New(message)] => [request, message],
            };
            let position = self.next_position(&caller, &conversation).await?;
            let message = ConversationMessage {
                conversation: conversation.clone(),
                message_id: id.clone(),
                position,
                client: client.clone(),
            };
            let goal = Goal { message: Some(message), ..goal.clone() };
            let mut run = begin_agent_run(self.0, agent, &caller, &request_id, &goal)?;
            let placement = place_new(self.0, &run, &caller).await?;
            keys.into_iter().for_each(|key| run.bind(key));
            run.set_conversation_position(&caller, &conversation, position);
            Ok(launch(self.0, run, caller.clone(), placement, None).await?)
        })
        .await
    }

    async fn next_position(self, caller: &Caller, conversation: &ConversationId) -> Result<u64, Error> {
        let latest = self.0.ledger.conversations(caller).runs(conversation, u64::MAX, MAX_UNANSWERED).await?;
        if let Some((_, oldest)) = latest.get(MAX_UNANSWERED - 1)
            && self.0.ledger.status(oldest).await? == Some(Status::Running)
        {
            let message = "Too many messages of this conversation await their answers. Try again shortly.";
            return Err(Error::new(CONVERSATION_BUSY, message));
        }
        Ok(latest.first().map_or(0, |(last, _)| last + 1))
    }

    /// Records the result of a tool that the client ran, and resumes the run. If the call awaits none, it does nothing.
    pub async fn supply_client_result(
        self,
        caller: &Caller,
        id: &RunId,
        call: CallId,
        result: &Value,
    ) -> Result<(), Error> {
        check_argument_size(result)?;
        let viewer = Viewer::Caller(caller);
        retry_on_conflict(|| async {
            let run = self.0.reader.open(viewer, id, Permission::Answer).await?;
            let is_awaited = run
                .state
                .calls()
                .get(call.0)
                .is_some_and(|call| call.kind == CallKind::Client && call.outcome().is_none());
            let Some(due_at) = run.state.due_at().filter(|_| is_awaited) else { return Ok(()) };
            // Its driver is still making earlier calls, or has an expiry to record.
            if due_at <= run.now() {
                wait_until_idle(self.0, Viewer::Host, id).await?;
                return Err(AppendError::Conflict);
            }
            let mut run = self.0.ledger.edit(run);
            let provided =
                EventKind::InputProvided { call, result: run.keep(result)?, by: run.keep(&viewer)? };
            run.record(provided)?;
            resume(self.0, run, None, None).await.map(drop)
        })
        .await
    }

    /// The last exchanges before a position. A conversation that nobody has written to is empty.
    pub async fn history(
        self,
        caller: &Caller,
        id: &ConversationId,
        limit: Option<usize>,
        before: Option<u64>,
    ) -> Result<ExchangePage, Error> {
        let _permit = self.0.reader.permit(Viewer::Caller(caller)).await;
        let newest_first = self
            .0
            .ledger
            .conversations(caller)
            .runs(id, before.unwrap_or(u64::MAX), page_size(limit))
            .await?;
        let earlier = newest_first.last().map(|(first, _)| *first).filter(|first| *first > 0);
        let mut page = ExchangePage { earlier, ..ExchangePage::default() };
        for (_, run) in newest_first.iter().rev() {
            let Some(exchange) = self.exchange(caller, id, run).await? else {
                page.erased += 1;
                continue;
            };
            let first_replaced = exchange.replaces_from.unwrap_or(u64::MAX);
            page.exchanges.retain(|earlier| earlier.position < first_replaced);
            page.earlier = page.earlier.map(|end| end.min(first_replaced)).filter(|end| *end > 0);
            page.exchanges.push(exchange);
        }
        Ok(page)
    }

    /// `None` if the run was erased, or is not a message of this caller's conversation.
    pub async fn exchange(
        self,
        caller: &Caller,
        conversation: &ConversationId,
        run: &RunId,
    ) -> Result<Option<Exchange>, Error> {
        self.0.reader.exchange(caller, conversation, run).await
    }

    /// The position from which a new answer replaces the exchanges, when the message `retry` asks again for `original`.
    /// `None` if it must be added instead, because the original asked for a write or is no longer the last.
    pub async fn position_to_replace(
        self,
        caller: &Caller,
        id: &ConversationId,
        original: &RunId,
        retry: &IdempotencyKey,
    ) -> Result<Option<u64>, Error> {
        let last = self.history(caller, id, Some(1), None).await?.exchanges.pop();
        Ok(last.and_then(|last| match last.message_id == *retry {
            true => last.replaces_from,
            false => (last.run.run_id == *original && last.is_replaceable()).then_some(last.position),
        }))
    }
}
