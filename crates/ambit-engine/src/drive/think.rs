//! One turn of the model.

use std::panic::AssertUnwindSafe;

use ambit_core::{
    Error, ErrorCode, Reason, json_size,
    run::{EventKind, Finish, Tokens},
};
use ambit_store::StoreError;
use futures_util::FutureExt;
use tokio_util::sync::CancellationToken;
use tracing::{Instrument, field::Empty};

use super::{Driver, Setback, Transcript, request, unreadable};
use crate::{Agent, Prompt, Reply};

const REPLY_TOO_LARGE: Reason = Reason::new(ErrorCode::LimitExceeded, "model_reply_too_large");
const MAX_CALLS: u16 = 128;
const MAX_REPLY_BYTES: usize = 4 * 1024 * 1024;
pub(crate) const BYTES_A_TOKEN: usize = 4;

impl Driver {
    pub(super) async fn think(
        &self,
        agent: &Agent,
        stop: &CancellationToken,
        transcript: &mut Option<Transcript>,
    ) -> Result<(), Setback> {
        let caller = self.engine.gate().api_keys().confirm(&self.caller)?;
        agent.check_admits(&caller)?;
        let run = self.run.lock().await;
        if transcript.is_none() {
            let draft = self.engine.drafts().of(&run.id);
            *transcript = Transcript::new(&run, agent, self.engine.gate(), &caller, draft);
            if let Some(new) = transcript
                && let Some(remark) = &new.remark
            {
                // A journal that is down is no reason to end the run.
                let recalled = self.engine.history().recall(remark, &self.caller, agent, &new.tools).await;
                new.recall(recalled.map_err(|error| {
                    StoreError::Unavailable(error.cause().unwrap_or(error.message()).into())
                })?);
            }
        }
        let transcript = transcript.as_mut().ok_or_else(unreadable)?;
        transcript.catch_up(&run).ok_or_else(unreadable)?;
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
        let reply = self.until_draining(stop, replying).await.ok_or(Setback::Stopped)?;
        let reply = reply.map_err(|_| Error::internal("the model panicked"))??;

        let tokens = self.record_reply(agent, reply, transcript).await?;
        span.record("gen_ai.usage.input_tokens", tokens.input.cast_signed());
        span.record("gen_ai.usage.output_tokens", tokens.output.cast_signed());
        self.engine.metrics().count_tokens(agent.name.as_str(), tokens);
        Ok(())
    }

    async fn record_reply(
        &self,
        agent: &Agent,
        reply: Reply,
        transcript: &mut Transcript,
    ) -> Result<Tokens, Setback> {
        let Reply { text, mut calls, opaque, finish, tokens } = reply;
        // The calls of a reply that was cut may be cut too.
        calls.retain(|_| finish == Finish::Whole);
        let bytes = json_size(&(&text, &calls, &opaque));
        let count =
            u16::try_from(calls.len()).ok().filter(|count| *count <= MAX_CALLS && bytes <= MAX_REPLY_BYTES);
        let count = count.ok_or_else(|| {
            Error::new(REPLY_TOO_LARGE, format!("A model's reply holds at most {MAX_CALLS} calls and 4 MiB."))
        })?;
        let estimate = |bytes: usize| bytes.div_ceil(BYTES_A_TOKEN) as u64;
        let tokens = tokens.unwrap_or(Tokens {
            input: estimate(transcript.bytes),
            output: estimate(bytes),
            estimated: true,
            ..Tokens::default()
        });

        let mut run = self.run.lock().await;
        let (text, opaque) = (run.keep(&text)?, opaque.map(|opaque| run.keep(&opaque)).transpose()?);
        let cost = agent.card.price.map(|price| price.of(tokens));
        let revision = run.state.pins().and_then(|pins| agent.revision(pins));
        run.record(EventKind::ModelReplied { text, opaque, calls: count, finish, tokens, cost, revision })?;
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
            let special = transcript.special_kind(&call.tool, agent);
            request(&mut run, call, pinned.map(AsRef::as_ref), special)?;
        }
        Ok(tokens)
    }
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
