//! Earlier messages, as the model is shown them. They are read anew each time, so they show how an approval has ended.

use ambit_core::{Caller, Error, json_size, run::Status};
use serde_json::{Value, json};

use super::{CallView, Exchange, Remark};
use crate::{
    Agent, History, Message, Offer, Reply, ToolCall, ToolResult,
    drive::{BYTES_A_TOKEN, from_client},
};

const MAX_EXCHANGES: usize = 200;

#[derive(Default)]
pub(crate) struct Recalled {
    pub(crate) messages: Vec<Message>,
    pub(crate) bytes: usize,
    pub(crate) is_cut: bool,
}

impl History {
    /// Newest first, each exchange is taken whole, or else without its calls, until the budget is used.
    pub(crate) async fn recall(
        &self,
        remark: &Remark,
        caller: &Caller,
        agent: &Agent,
        offers: &[Offer],
    ) -> Result<Recalled, Error> {
        let budget = usize::try_from(agent.spec.budget.max_history_tokens)
            .unwrap_or(usize::MAX)
            .saturating_mul(BYTES_A_TOKEN);
        let seats =
            self.ledger().conversation(caller, &remark.conversation, remark.position, MAX_EXCHANGES).await?;
        let mut recalled = Recalled { is_cut: remark.position > seats.len() as u64, ..Recalled::default() };
        let mut first_replaced = remark.surface.replaces_from.unwrap_or(u64::MAX);
        for (position, run) in seats {
            if position >= first_replaced {
                continue;
            }
            let Some(exchange) = self.exchange(caller, &remark.conversation, &run).await? else { continue };
            first_replaced = exchange.replaces_from.unwrap_or(first_replaced);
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
                is_offered.then(|| exchange.with_calls(position)).into_iter().chain([exchange.in_short()]);
            let Some((messages, bytes)) = forms
                .map(|form| {
                    let bytes = form.iter().map(size).sum::<usize>();
                    (form, bytes)
                })
                .find(|(_, bytes)| recalled.bytes + bytes <= budget)
            else {
                recalled.is_cut = true;
                break;
            };
            recalled.messages.splice(..0, messages);
            recalled.bytes += bytes;
        }
        Ok(recalled)
    }
}

fn size(message: &Message) -> usize {
    match message {
        Message::User(text) => text.len(),
        Message::Assistant(reply) => reply.text.len() + json_size(&reply.calls),
        Message::Results(results) => results.iter().map(|result| result.content.len()).sum(),
    }
}

impl Exchange {
    fn in_short(&self) -> Vec<Message> {
        vec![Message::User(self.text.clone()), self.last_word()]
    }

    /// Every call has a result, also one that still waits.
    fn with_calls(&self, position: u64) -> Vec<Message> {
        let (mut messages, id) = (vec![Message::User(self.text.clone())], |call: &CallView| {
            format!("earlier_{position}_{}", call.id.0)
        });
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
        messages.push(self.last_word());
        messages
    }

    fn outcome(&self, call: &CallView) -> Value {
        match &call.outcome {
            Some(Ok(result)) if call.is_clients => from_client(result),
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
    fn last_word(&self) -> Message {
        let answer = self.turns.last().map(|turn| turn.text.clone()).filter(|text| !text.trim().is_empty());
        Message::Assistant(Reply::text(match (self.run.status, answer, &self.run.error) {
            (Status::Completed, Some(answer), _) => answer,
            (Status::WaitingForApproval, ..) => "[This request waits for a person's approval.]".into(),
            (_, _, Some(body)) => format!("[This request has no answer: {}]", body.error.message()),
            (status, ..) => format!("[This request has no answer. Its status is {status}.]"),
        }))
    }
}
