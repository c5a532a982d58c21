//! AG-UI: one request does what is new in the client's input, and streams what follows until the run ends or waits.

mod input;
mod thread;

use std::collections::VecDeque;

use ambit_core::{
    Caller, ConversationId, Error, ErrorCode, IdempotencyKey, Reason, RequestId, RunId,
    run::{ApprovalId, Status},
};
use ambit_engine::{CallView, ClientContext, Engine, Exchange, FollowOptions, Update, UserMessage, Viewer};
use axum::{Extension, extract::State, http::request::Parts, response::sse::Event};
use futures_util::{
    StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};
use serde_json::Value;

use self::{
    input::Input,
    thread::{Place, Thread, call_id, failure},
};
use super::{
    headers::idempotency_key,
    input::{Query, segments},
    routes::{At, Body, Reply, Who},
};

const STREAM_CLOSED: Reason = Reason::new(ErrorCode::NotReady, "stream_closed");
const MESSAGE_EDITED: Reason = Reason::new(ErrorCode::Conflict, "message_edited");
const SNAPSHOT_EXCHANGES: usize = 50;

pub(super) async fn run(State(site): At, Extension(visit): Who, Extension(body): Body, head: Parts) -> Reply {
    Query::of(&head.uri, &[])?;
    let (input, caller, engine) = (body.json::<Input>()?, visit.caller()?, site.service.engine());
    let agent = segments(&head.uri).into_iter().nth(1).unwrap_or_default();
    engine.snapshot().agent_for(caller, &agent)?;
    let outlet = site.streams.open(caller).await?;
    let request = Request {
        engine,
        caller,
        input: &input,
        agent,
        id: visit.request_id.clone(),
        once: idempotency_key(&head.headers)?,
    };
    let telling = Box::pin(request.take_in()).await?;

    let event = |event: &Value| Event::default().data(event.to_string());
    let batches = stream::try_unfold(telling, |telling| Box::pin(telling.next()))
        .map(|batch| batch.unwrap_or_else(|error| vec![failure(&error)]));
    let closed =
        Error::new(STREAM_CLOSED, "The stream was closed, and the run goes on. Send the same input again.");
    Ok(outlet
        .send(batches.flat_map(stream::iter).map(move |next| event(&next)), Some(event(&failure(&closed)))))
}

struct Request<'a> {
    engine: &'a Engine,
    caller: &'a Caller,
    input: &'a Input,
    agent: String,
    id: RequestId,
    once: Option<IdempotencyKey>,
}

impl Request<'_> {
    async fn take_in(self) -> Result<Telling, Error> {
        let (Self { engine, caller, input, .. }, said) = (&self, self.input.last_said()?);
        let conversations = engine.conversations();
        // Read before anything is done, so that all that follows is streamed.
        let mut known =
            conversations.history(caller, &input.thread_id, Some(SNAPSHOT_EXCHANGES), None).await?.exchanges;
        if said.as_ref().is_some_and(|(id, text)| {
            known.iter().any(|earlier| earlier.message_id == *id && earlier.text != *text)
        }) {
            return Err(Error::new(
                MESSAGE_EDITED,
                "A message cannot be edited. Send the new text under a new id.",
            ));
        }
        let (mut moved, dismissed) = self.decide().await?;
        moved.extend(self.supply(&known).await?);
        let goes_on = |Exchange { run, turns, .. }: &Exchange| Place {
            run: run.run_id.clone(),
            events: run.event_types.len(),
            turns: turns.len(),
        };
        // The client may have missed a part of an earlier run, when its stream was cut.
        let has_news = |exchange: &&Exchange| {
            let run = &exchange.run;
            let is_unseen =
                |call: &CallView| call.outcome.is_none() && !input.has_seen(&call_id(&run.run_id, call.id));
            moved.contains(&run.run_id)
                || run.status == Status::Running
                || (!run.status.has_ended() && exchange.calls().any(is_unseen))
        };
        let mut places = VecDeque::from_iter(known.iter().filter(has_news).map(goes_on));

        if let Some((id, text)) = said {
            let is_new = known.iter().all(|exchange| exchange.message_id != id);
            // With nothing else to tell, a known message is that of a client whose stream was cut, and is told anew.
            if is_new || moved.is_empty() {
                let replaces_from = self.reloaded(&known, &id);
                let earlier =
                    known.iter().find(|exchange| exchange.message_id == id && replaces_from.is_none());
                let run = match earlier {
                    Some(exchange) => exchange.run.run_id.clone(),
                    None => self.send(id, text, ClientContext { replaces_from, ..input.surface() }).await?,
                };
                known.retain(|exchange| replaces_from.is_none_or(|first| exchange.position < first));
                known.retain(|exchange| exchange.run.run_id != run);
                places.retain(|place| place.run != run);
                let exchange = conversations.exchange(caller, &input.thread_id, &run).await?;
                places.extend(exchange.is_some().then_some(Place { run, events: 0, turns: 0 }));
                known.extend(exchange.map(|exchange| Exchange { turns: Vec::new(), ..exchange }));
            }
        } else if places.is_empty() {
            places.extend(known.last().map(goes_on));
        }
        let mut thread = Thread::new(input.thread_id.clone(), input.run_id.clone());
        known.iter().for_each(|exchange| thread.remember(exchange));
        thread.start();
        let (engine, caller, conversation) = ((*engine).clone(), (*caller).clone(), input.thread_id.clone());
        Ok(Telling {
            engine,
            caller,
            conversation,
            thread,
            places,
            updates: None,
            told: Vec::new(),
            dismissed,
            expects_no_results: input.demanded_tool().is_some(),
            is_over: false,
        })
    }

    async fn send(&self, id: IdempotencyKey, text: String, client: ClientContext) -> Result<RunId, Error> {
        let said = UserMessage {
            caller: self.caller.clone(),
            agent: self.agent.clone(),
            conversation: self.input.thread_id.clone(),
            id,
            text,
            client,
            request_id: self.id.clone(),
        };
        Ok(self.engine.conversations().send(said, self.once.as_ref()).await?.run_id)
    }

    /// The position of a message that the client wants answered anew. Only its `runId` tells that from a retry, so
    /// whatever has asked for a write is told again as it was, and never repeated or hidden.
    fn reloaded(&self, known: &[Exchange], message: &IdempotencyKey) -> Option<u64> {
        let replaced = &known[known.iter().position(|exchange| exchange.message_id == *message)?..];
        let first = replaced.first()?;
        let is_replaceable = |exchange: &Exchange| {
            exchange.run.status.has_ended() && !exchange.calls().any(|call| call.is_write)
        };
        let is_new_request = first.client_request.as_ref() != Some(&self.input.run_id);
        (is_new_request && self.input.ends_with_the_person() && replaced.iter().all(is_replaceable))
            .then_some(first.position)
    }

    /// The runs whose approvals were decided, and the approvals that were dismissed.
    async fn decide(&self) -> Result<(Vec<RunId>, Vec<String>), Error> {
        let (mut moved, mut dismissed, once) = (Vec::new(), Vec::new(), "ag-ui".parse().ok());
        let entries =
            self.input.resume.iter().flatten().map(|entry| Ok((&entry.interrupt_id, entry.decision()?)));
        for (approval, decision) in entries.collect::<Result<Vec<_>, Error>>()? {
            let Some(decision) = decision else {
                dismissed.push(approval.clone());
                continue;
            };
            match self.engine.approvals().decide(self.caller, approval, &decision, once.as_ref()).await {
                // It was decided elsewhere, or has expired. The run shows how, and the client must get past its card.
                Err(error) if error.code() == ErrorCode::Conflict => {}
                decided => _ = decided?,
            }
            moved.extend(approval.parse().map(|id: ApprovalId| id.run));
        }
        Ok((moved, dismissed))
    }

    /// The runs that awaited a result which the input has.
    async fn supply(&self, known: &[Exchange]) -> Result<Vec<RunId>, Error> {
        let mut moved = Vec::new();
        for exchange in known.iter().filter(|exchange| !exchange.run.status.has_ended()) {
            let run = &exchange.run.run_id;
            for call in exchange.calls().filter(|call| call.is_clients && call.outcome.is_none()) {
                if let Some(result) = self.input.result_of(&call_id(run, call.id))? {
                    self.engine
                        .conversations()
                        .supply_client_result(self.caller, run, call.id, &result)
                        .await?;
                    moved.push(run.clone());
                }
            }
        }
        Ok(moved)
    }
}

struct Telling {
    engine: Engine,
    caller: Caller,
    conversation: ConversationId,
    thread: Thread,
    /// The runs that are yet to be followed.
    places: VecDeque<Place>,
    /// Those of the first of them.
    updates: Option<BoxStream<'static, Result<Update, Error>>>,
    /// Those that have come to rest.
    told: Vec<Exchange>,
    dismissed: Vec<String>,
    /// So a run that waits for one is ended.
    expects_no_results: bool,
    is_over: bool,
}

impl Telling {
    async fn next(mut self) -> Result<Option<(Vec<Value>, Self)>, Error> {
        let history = self.engine.runs();
        while self.thread.events.is_empty() && !self.is_over {
            match (self.places.front_mut(), &mut self.updates) {
                (None, _) => {
                    self.thread.finish(&self.told, &self.caller, &self.dismissed);
                    for waiting in self
                        .told
                        .iter()
                        .filter(|told| self.expects_no_results && told.run.status == Status::WaitingForInput)
                    {
                        history.cancel(Viewer::Caller(&self.caller), &waiting.run.run_id).await?;
                    }
                    self.is_over = true;
                }
                (Some(place), None) => {
                    let following =
                        FollowOptions { from: place.events, with_text: true, stops_at_a_wait: true };
                    self.updates =
                        Some(history.follow(Viewer::Caller(&self.caller), &place.run, following).await?);
                }
                (Some(place), Some(updates)) => match updates.try_next().await? {
                    Some(update) => self.thread.tell(update, place),
                    None => {
                        let rested = self
                            .engine
                            .conversations()
                            .exchange(&self.caller, &self.conversation, &place.run)
                            .await?;
                        self.updates = None;
                        // Someone may have carried it on since it came to rest.
                        if rested.as_ref().is_none_or(|rested| rested.run.event_types.len() <= place.events) {
                            self.told.extend(rested);
                            self.places.pop_front();
                        }
                    }
                },
            }
        }
        let events = std::mem::take(&mut self.thread.events);
        Ok((!events.is_empty()).then_some((events, self)))
    }
}
