//! The step that asks the model for its next turn, and records the calls that it proposes.

use std::panic::AssertUnwindSafe;

use ambit_core::{
    Caller, Error, ErrorCode, Reason, Seen, json_size,
    run::{EventKind, Finish, Tokens},
    text::prefix,
};
use ambit_store::{Run, StoreError};
use futures_util::FutureExt;
use tracing::{Instrument, field::Empty};

use super::{
    recall::{BYTES_PER_TOKEN, recall},
    spending::check_spending,
    state::{Step, StepError},
    transcript::Transcript,
};
use crate::{
    definitions::{
        agent::Agent,
        model::{Prompt, Reply},
    },
    records::{append::record_request, payloads::unreadable_payload, seen::seen_in},
};

const REPLY_TOO_LARGE: Reason = Reason::new(ErrorCode::LimitExceeded, "model_reply_too_large");
const MAX_CALLS: usize = 128;
const MAX_REPLY_BYTES: usize = 4 * 1024 * 1024;

impl Step<'_> {
    pub(super) async fn take_model_turn(
        &self,
        agent: &Agent,
        cached: &mut Option<Transcript>,
    ) -> Result<(), StepError> {
        let caller = self.snapshot.api_keys.confirm(&self.driver.caller)?;
        // `agent` may be from an earlier snapshot, but who may use it and with which tools is decided by this one.
        let current = self.snapshot.agents.get(&agent.name).map_or(agent, AsRef::as_ref);
        current.check_admits(&caller)?;
        check_spending(&self.driver.runtime.ledger, &self.snapshot.spending, &caller).await?;
        let run = self.driver.run.lock().await;
        let transcript = match cached {
            Some(transcript) => transcript,
            None => cached.insert(self.build_transcript(&run, agent, current, &caller).await?),
        };
        transcript.catch_up(&run).ok_or_else(unreadable_payload)?;
        transcript.draft.begin(run.state.length());
        drop(run);

        let span = tracing::info_span!(
            "chat",
            otel.name = format!("chat {}", agent.spec.model),
            gen_ai.operation.name = "chat",
            gen_ai.usage.input_tokens = Empty,
            gen_ai.usage.output_tokens = Empty,
        );
        let Transcript { instructions, time, tools, messages, draft, .. } = &*transcript;
        let replying = ask(agent, || Prompt { instructions, time, messages, tools, draft });
        let replying = AssertUnwindSafe(replying).catch_unwind().instrument(span.clone());
        let reply = match self.driver.until_draining(self.stop, replying).await {
            Some(reply) => reply.map_err(|_| Error::internal("the model panicked"))?,
            None if self.driver.run.lock().await.state.is_cancelling() => {
                Ok(Reply { finish: Finish::Stopped, ..Reply::text(draft.text()) })
            }
            None => return Err(StepError::Stopped),
        };
        // However a reply ends, the person keeps what they have read, and the turn counts as spent.
        let broken = |tokens| Reply {
            finish: Finish::Broken,
            tokens,
            ..Reply::text(prefix(&draft.text(), MAX_REPLY_BYTES))
        };
        let (reply, failure) = match reply {
            Ok(reply) if is_too_large(&reply) => {
                let message = format!("A model's reply holds at most {MAX_CALLS} calls and 4 MiB.");
                (broken(reply.tokens), Some(Error::new(REPLY_TOO_LARGE, message)))
            }
            Ok(reply) => (reply, None),
            Err(error) if draft.text().is_empty() => return Err(error.into()),
            Err(error) => (broken(None), Some(error)),
        };

        let tokens = self.record_reply(agent, reply, transcript).await?;
        span.record("gen_ai.usage.input_tokens", tokens.input.cast_signed());
        span.record("gen_ai.usage.output_tokens", tokens.output.cast_signed());
        self.driver.runtime.metrics.count_tokens(agent.name.as_str(), tokens);
        failure.map_or(Ok(()), |error| Err(error.into()))
    }

    async fn build_transcript(
        &self,
        run: &Run,
        agent: &Agent,
        current: &Agent,
        caller: &Caller,
    ) -> Result<Transcript, StepError> {
        let runtime = &self.driver.runtime;
        let tools =
            self.snapshot.offered(caller).filter(|tool| agent.has_tool(tool) && current.has_tool(tool));
        let tools = Vec::from_iter(tools);
        let instructions = self.snapshot.instructions_for(caller, &tools, run.state.acceptance().at);
        let draft = runtime.drafts.of(&run.id);
        let transcript = Transcript::new(run, agent, tools.into_iter(), &instructions, caller, draft);
        let mut transcript = transcript.ok_or_else(unreadable_payload)?;
        if let Some(message) = &transcript.message {
            let earlier = recall(runtime, message, &self.driver.caller, agent, &transcript.tools).await;
            // An outage of the journal must not end the run.
            let outage =
                |error: Error| StoreError::Unavailable(error.cause().unwrap_or(error.message()).into());
            transcript.prepend(earlier.map_err(outage)?);
        }
        Ok(transcript)
    }

    async fn record_reply(
        &self,
        agent: &Agent,
        reply: Reply,
        transcript: &mut Transcript,
    ) -> Result<Tokens, StepError> {
        let Reply { text, mut calls, opaque, finish, tokens } = reply;
        // If the reply was truncated, its calls may be incomplete.
        calls.retain(|_| finish == Finish::Whole);
        let bytes = json_size(&(&text, &calls, &opaque));
        let count = u16::try_from(calls.len()).map_err(Error::internal)?;
        let estimate = |bytes: usize| bytes.div_ceil(BYTES_PER_TOKEN) as u64;
        let tokens = tokens.unwrap_or(Tokens {
            input: estimate(transcript.bytes),
            output: estimate(bytes),
            estimated: true,
            ..Tokens::default()
        });

        let mut run = self.driver.run.lock().await;
        let text = run.keep(&text)?;
        let opaque = opaque.map(|opaque| run.keep(&opaque)).transpose()?;
        let cost = agent.card.price.map(|price| price.of(tokens));
        let revision = run.state.pins().and_then(|pins| agent.revision(pins));
        let seen = Seen::union([&transcript.seen_earlier, &seen_in(&run, self.snapshot)]);
        run.record(EventKind::ModelReplied {
            text,
            opaque,
            calls: count,
            finish,
            tokens,
            cost,
            revision,
            seen,
        })?;
        for mut call in calls {
            call.id = transcript.unique_id(&call.id, run.state.next_call().0);
            let digest = call.tool.parse().ok();
            let named = agent
                .tools
                .iter()
                .find(|tool| tool.spec.name() == call.tool || Some(tool.reference.digest) == digest);
            let pinned = named.filter(|_| !transcript.is_for_the_client_alone()).filter(|tool| {
                run.state.pins().is_some_and(|pins| pins.tools.iter().any(|pinned| tool.matches(pinned)))
            });
            let pinned = pinned.map(AsRef::as_ref);
            let special = transcript.special_kind(&call.tool, pinned, agent);
            record_request(&mut run, call, pinned, special, None)?;
        }
        Ok(tokens)
    }
}

fn is_too_large(Reply { text, calls, opaque, finish, .. }: &Reply) -> bool {
    let calls = if *finish == Finish::Whole { &calls[..] } else { &[] };
    calls.len() > MAX_CALLS || json_size(&(text, calls, opaque)) > MAX_REPLY_BYTES
}

/// Models sometimes end a turn with nothing, so an empty reply is asked for once more. Both count as spent.
async fn ask<'a>(agent: &Agent, prompt: impl Fn() -> Prompt<'a>) -> Result<Reply, Error> {
    let first = agent.model.reply(prompt()).await?;
    if first.finish != Finish::Whole || !first.calls.is_empty() || !first.text.trim().is_empty() {
        return Ok(first);
    }
    prompt().draft.restart();
    let mut second = agent.model.reply(prompt()).await?;
    if let (Some(first), Some(second)) = (first.tokens, &mut second.tokens) {
        *second = second.plus(first);
    }
    Ok(second)
}
