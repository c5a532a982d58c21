//! A conversation in AG-UI's terms: its messages so far, and the events that add to them.

use ambit_core::{
    Caller, ConversationId, Error, RunId,
    run::{CallId, EventKind, Status},
};
use ambit_engine::{ApprovalView, EventView, Exchange, Update, describe};
use serde_json::{Value, json};

pub(super) fn call_id(run: &RunId, CallId(call): CallId) -> String {
    format!("{run}_call_{call}")
}

fn turn_id(run: &RunId, turn: usize) -> String {
    format!("{run}_turn_{turn}")
}

fn text_of(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), Into::into)
}

/// It keeps the messages that the client should have, so that it can take back a reply that broke off.
pub(super) struct Thread {
    id: ConversationId,
    /// The client's name for this request.
    run_id: String,
    messages: Vec<Value>,
    /// What has been streamed of the coming reply.
    draft: String,
    /// The events that are ready to go out.
    pub(super) events: Vec<Value>,
}

/// How far a run has been told.
pub(super) struct Place {
    pub(super) run: RunId,
    pub(super) events: usize,
    pub(super) turns: usize,
}

impl Thread {
    pub(super) fn new(id: ConversationId, run_id: String) -> Self {
        Self { id, run_id, messages: Vec::new(), draft: String::new(), events: Vec::new() }
    }

    /// Adds to the messages, and sends no event.
    pub(super) fn remember(&mut self, exchange: &Exchange) {
        let run = &exchange.run.run_id;
        self.messages.push(json!({ "id": exchange.message_id, "role": "user", "content": exchange.text }));
        for (number, turn) in exchange.turns.iter().enumerate() {
            self.reply(&turn_id(run, number), &turn.text);
            turn.calls.iter().for_each(|call| self.call(&call_id(run, call.id), &call.tool, &call.arguments));
            for (call, outcome) in turn.calls.iter().filter_map(|call| Some((call, call.outcome.clone()?))) {
                self.result(
                    &call_id(run, call.id),
                    &outcome.unwrap_or_else(|error| json!({ "error": error })),
                );
            }
        }
        self.events.clear();
    }

    pub(super) fn start(&mut self) {
        self.events.push(json!({ "type": "RUN_STARTED", "threadId": self.id, "runId": self.run_id }));
        self.snapshot();
    }

    fn snapshot(&mut self) {
        self.events.push(json!({ "type": "MESSAGES_SNAPSHOT", "messages": self.messages }));
    }

    pub(super) fn tell(&mut self, update: Update, place: &mut Place) {
        let message = turn_id(&place.run, place.turns);
        let EventView { event, payload, .. } = match update {
            Update::Text { offset, text } => {
                if offset == 0 {
                    self.take_back(&message);
                }
                return self.stream(&message, &text);
            }
            Update::Event(view) => *view,
        };
        place.events += 1;
        let (payload, id) = (
            payload.unwrap_or_default(),
            event.kind.call().map(|call| call_id(&place.run, call)).unwrap_or_default(),
        );
        match event.kind {
            EventKind::ModelReplied { .. } => {
                place.turns += 1;
                self.reply(&message, payload.as_str().unwrap_or_default());
            }
            EventKind::ToolCallRequested { .. } => {
                self.call(&id, payload["tool"].as_str().unwrap_or_default(), &payload["arguments"])
            }
            EventKind::ToolCallCompleted { .. } | EventKind::InputProvided { .. } => {
                self.result(&id, &payload)
            }
            EventKind::ToolCallDenied { .. } | EventKind::ToolCallFailed { .. } => {
                self.result(&id, &json!({ "error": payload }))
            }
            // A draft does not outlive its driver.
            _ => self.take_back(&message),
        }
    }

    fn stream(&mut self, message: &str, text: &str) {
        if !text.is_empty() {
            self.events.extend(
                self.draft.is_empty().then(
                    || json!({ "type": "TEXT_MESSAGE_START", "messageId": message, "role": "assistant" }),
                ),
            );
            self.events.push(json!({ "type": "TEXT_MESSAGE_CONTENT", "messageId": message, "delta": text }));
            self.draft += text;
        }
    }

    /// Returns whether a text was open.
    fn end_text(&mut self, message: &str) -> bool {
        let was_open = !std::mem::take(&mut self.draft).is_empty();
        self.events.extend(was_open.then(|| json!({ "type": "TEXT_MESSAGE_END", "messageId": message })));
        was_open
    }

    fn take_back(&mut self, message: &str) {
        if self.end_text(message) {
            self.snapshot();
        }
    }

    fn reply(&mut self, message: &str, text: &str) {
        if !text.starts_with(&self.draft) {
            self.take_back(message);
        }
        self.stream(message, &text[self.draft.len()..]);
        self.end_text(message);
        self.messages.push(json!({ "id": message, "role": "assistant", "content": text }));
    }

    /// It belongs to the last reply.
    fn call(&mut self, id: &str, tool: &str, arguments: &Value) {
        let arguments = if arguments.is_null() { "{}".into() } else { text_of(arguments) };
        let Some(reply) = self.messages.last_mut() else { return };
        self.events.extend([
            json!({ "type": "TOOL_CALL_START", "toolCallId": id, "toolCallName": tool, "parentMessageId": reply["id"] }),
            json!({ "type": "TOOL_CALL_ARGS", "toolCallId": id, "delta": arguments }),
            json!({ "type": "TOOL_CALL_END", "toolCallId": id }),
        ]);
        let call =
            json!({ "id": id, "type": "function", "function": { "name": tool, "arguments": arguments } });
        match &mut reply["toolCalls"] {
            Value::Array(calls) => calls.push(call),
            none => *none = json!([call]),
        }
    }

    fn result(&mut self, call: &str, content: &Value) {
        let (id, content) = (format!("{call}_result"), text_of(content));
        self.events.push(json!({ "type": "TOOL_CALL_RESULT", "messageId": id, "toolCallId": call, "content": content, "role": "tool" }));
        self.messages.push(json!({ "id": id, "role": "tool", "toolCallId": call, "content": content }));
    }

    /// Only what the caller can decide is an interrupt, since a client sends nothing more until it has answered those.
    pub(super) fn finish(&mut self, told: &[Exchange], caller: &Caller, dismissed: &[String]) {
        let Some(Exchange { run, .. }) = told.last() else {
            return self.end(json!({ "type": "success" }));
        };
        if let Some(body) = &run.error {
            return self.events.push(failure(&body.error));
        }
        let (own, others): (Vec<_>, Vec<_>) = told
            .iter()
            .flat_map(|exchange| &exchange.run.approvals)
            .partition(|approval| approval.is_wanted_from(caller));
        for approval in others {
            self.events.push(json!({ "type": "CUSTOM", "name": "ambit.approval", "value": approval }));
            self.reply(
                &approval.id.to_string(),
                &format!(
                    "Nothing has been changed yet. This waits for {} to approve it.",
                    approval.awaited()
                ),
            );
        }
        let interrupts = Vec::from_iter(
            own.into_iter().filter(|approval| !dismissed.contains(&approval.id.to_string())).map(interrupt),
        );
        let pending = told.iter().filter(|exchange| !exchange.run.status.has_ended()).flat_map(|exchange| {
            let awaited = exchange.calls().filter(|call| call.is_clients && call.outcome.is_none());
            awaited.map(|call| call_id(&exchange.run.run_id, call.id))
        });
        self.end(match (run.status, Vec::from_iter(pending)) {
            (Status::Cancelled, _) => json!({ "type": "cancelled" }),
            _ if !interrupts.is_empty() => json!({ "type": "interrupt", "interrupts": interrupts }),
            (_, pending) if !pending.is_empty() => {
                json!({ "type": "success", "pendingToolCallIds": pending })
            }
            _ => json!({ "type": "success" }),
        });
    }

    fn end(&mut self, outcome: Value) {
        self.events.push(
            json!({ "type": "RUN_FINISHED", "threadId": self.id, "runId": self.run_id, "outcome": outcome }),
        );
    }
}

pub(super) fn failure(error: &Error) -> Value {
    json!({ "type": "RUN_ERROR", "message": error.message(), "code": error.reason().as_str() })
}

fn interrupt(approval: &ApprovalView) -> Value {
    let properties = json!({ "approved": { "type": "boolean" }, "comment": { "type": "string" } });
    json!({
        "id": approval.id,
        "reason": "tool_call",
        "toolCallId": call_id(&approval.run_id, approval.id.call),
        "message": format!("Let {} do this?\n{}", approval.tool, describe(&approval.preview).join("\n")),
        "responseSchema": { "type": "object", "properties": properties, "required": ["approved"] },
        "expiresAt": approval.expires_at,
        "metadata": { "ambit": approval },
    })
}
