//! A conversation's earlier messages, for the prompt. They are read anew each time, so they show how an approval ended.

use ambit_core::{Caller, Error, Seen, json_size, run::Status};
use serde_json::{Value, json};

use crate::{
    definitions::{
        agent::Agent,
        model::{Message, Offer, Reply, ToolCall, ToolResult},
    },
    records::{
        client_context::mark_as_untrusted,
        exchange::{CallView, Exchange},
        payloads::ConversationMessage,
    },
    runtime::Runtime,
};

const MAX_EXCHANGES: usize = 200;

/// For estimates, where a provider does not count.
pub(super) const BYTES_PER_TOKEN: usize = 4;

#[derive(Default)]
pub(super) struct Recalled {
    pub(super) messages: Vec<Message>,
    pub(super) bytes: usize,
    pub(super) is_cut: bool,
    /// Each model turn also has what those before it had seen, so this covers the exchanges that are left out too.
    pub(super) seen: Seen,
}

/// Takes exchanges from the newest back, until the agent's history budget is used. One that does not fit whole is
/// taken without its tool calls.
pub(super) async fn recall(
    runtime: &Runtime,
    message: &ConversationMessage,
    caller: &Caller,
    agent: &Agent,
    offers: &[Offer],
) -> Result<Recalled, Error> {
    let budget = usize::try_from(agent.spec.budget.max_history_tokens)
        .unwrap_or(usize::MAX)
        .saturating_mul(BYTES_PER_TOKEN);
    let earlier = runtime
        .ledger
        .conversations(caller)
        .runs(&message.conversation, message.position, MAX_EXCHANGES)
        .await?;
    let mut recalled = Recalled { is_cut: message.position > earlier.len() as u64, ..Recalled::default() };
    let mut first_replaced = message.client.replaces_from.unwrap_or(u64::MAX);
    let mut is_full = false;
    let mut has_a_turn = false;
    for (position, run) in earlier {
        if is_full && has_a_turn {
            break;
        }
        if position >= first_replaced {
            continue;
        }
        let Some(exchange) = runtime.reader.exchange(caller, &message.conversation, &run).await? else {
            continue;
        };
        first_replaced = exchange.replaces_from.unwrap_or(first_replaced);
        recalled.seen.add(&exchange.seen);
        has_a_turn |= !exchange.turns.is_empty();
        if is_full {
            continue;
        }
        // Providers refuse calls of tools that they were not offered.
        let is_offered = exchange.calls().all(|call| offers.iter().any(|offer| offer.name == call.tool));
        // Another agent's answer may hold a class of data that this model must not see.
        if !is_offered
            && agent.card.data_classes.is_some()
            && exchange.run.agent.as_ref() != Some(&agent.name)
        {
            recalled.is_cut = true;
            continue;
        }
        let forms =
            is_offered.then(|| exchange.with_calls(position)).into_iter().chain([exchange.without_calls()]);
        let Some((messages, bytes)) = forms
            .map(|form| {
                let bytes = form.iter().map(size).sum::<usize>();
                (form, bytes)
            })
            .find(|(_, bytes)| recalled.bytes + bytes <= budget)
        else {
            recalled.is_cut = true;
            is_full = true;
            continue;
        };
        recalled.messages.splice(..0, messages);
        recalled.bytes += bytes;
    }
    Ok(recalled)
}

fn size(message: &Message) -> usize {
    match message {
        Message::User(text) => text.len(),
        Message::Assistant(reply) => reply.text.len() + json_size(&reply.calls),
        Message::Results(results) => results.iter().map(|result| result.content.len()).sum(),
    }
}

impl Exchange {
    fn without_calls(&self) -> Vec<Message> {
        vec![Message::User(self.text.clone()), self.final_reply()]
    }

    /// Providers want a result for every call, so one that is still waiting gets a placeholder.
    fn with_calls(&self, position: u64) -> Vec<Message> {
        let mut messages = vec![Message::User(self.text.clone())];
        let id = |call: &CallView| format!("earlier_{position}_{}", call.id.0);
        for turn in self.turns.iter().filter(|turn| !turn.calls.is_empty()) {
            let asked = |call: &CallView| ToolCall {
                id: id(call),
                ..ToolCall::new(&call.tool, call.arguments.clone())
            };
            let answered = |call: &CallView| {
                let is_error = matches!(call.outcome, Some(Err(_)));
                ToolResult {
                    id: id(call),
                    tool: call.tool.clone(),
                    content: self.outcome(call).to_string(),
                    is_error,
                }
            };
            let reply = Reply { text: turn.text.clone(), ..Reply::calls(turn.calls.iter().map(asked)) };
            messages.extend([
                Message::Assistant(reply),
                Message::Results(turn.calls.iter().map(answered).collect()),
            ]);
        }
        messages.push(self.final_reply());
        messages
    }

    fn outcome(&self, call: &CallView) -> Value {
        match &call.outcome {
            Some(Ok(result)) if call.is_clients => mark_as_untrusted(result),
            Some(Ok(result)) if call.is_undone => json!({ "status": "undone_since", "result": result }),
            Some(Ok(result)) => result.clone(),
            Some(Err(error)) => json!({ "error": error }),
            None if self.run.approvals.iter().any(|approval| approval.id.call == call.id) => json!({
                "status": "waiting_for_approval",
                "message": "Nothing has been changed yet. No message can approve it. Do not repeat the call.",
            }),
            None => json!({ "status": "no_result" }),
        }
    }

    /// Its answer, or else a note in place of one, since providers want a reply before the person speaks again.
    fn final_reply(&self) -> Message {
        let answer = self.turns.last().map(|turn| turn.text.clone()).filter(|text| !text.trim().is_empty());
        Message::Assistant(Reply::text(match (self.run.status, answer, &self.run.error) {
            (Status::Completed, Some(answer), _) => answer,
            (Status::Cancelled, Some(start), _) => format!("{start}\n\n[The person stopped this answer.]"),
            (Status::WaitingForApproval, ..) => "[This request waits for a person's approval.]".into(),
            (_, _, Some(body)) => format!("[This request has no answer: {}]", body.error.message()),
            (status, ..) => format!("[This request has no answer. Its status is {status}.]"),
        }))
    }
}
