//! A conversation in AG-UI's terms: its messages so far, and the events that add to them.

use ambit_core::{
    Caller, ConversationId, Error, RunId,
    run::{CallId, EventKind, Status},
};
use ambit_engine::{ApprovalView, EventView, Exchange, Update};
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

/// Tracks the messages that the client should have, so that a snapshot can retract a reply that broke off.
pub(super) struct Thread {
    pub(super) id: ConversationId,
    /// The client's id for this request. It is not the id of an Ambit run.
    run_id: String,
    messages: Vec<Value>,
    /// The text streamed so far of the reply in progress.
    draft: String,
    /// The events that are ready to go out.
    pub(super) events: Vec<Value>,
}

/// How many of a run's events and turns the client has been sent.
pub(super) struct RunCursor {
    pub(super) run: RunId,
    pub(super) events: usize,
    pub(super) turns: usize,
}

impl RunCursor {
    pub(super) fn at_end_of(Exchange { run, turns, .. }: &Exchange) -> Self {
        Self { run: run.run_id.clone(), events: run.event_types.len(), turns: turns.len() }
    }
}

impl Thread {
    /// The history is sent as one snapshot, and not as the events that built it.
    pub(super) fn start(id: ConversationId, run_id: String, history: &[Exchange]) -> Self {
        let mut thread = Self { id, run_id, messages: Vec::new(), draft: String::new(), events: Vec::new() };
        history.iter().for_each(|exchange| thread.add_exchange(exchange));
        thread.events = vec![json!({ "type": "RUN_STARTED", "threadId": thread.id, "runId": thread.run_id })];
        thread.send_snapshot();
        thread
    }

    fn add_exchange(&mut self, exchange: &Exchange) {
        let run = &exchange.run.run_id;
        self.messages.push(json!({ "id": exchange.message_id, "role": "user", "content": exchange.text }));
        for (number, turn) in exchange.turns.iter().enumerate() {
            self.add_reply(&turn_id(run, number), &turn.text);
            turn.calls
                .iter()
                .for_each(|call| self.add_call(&call_id(run, call.id), &call.tool, &call.arguments));
            for (call, outcome) in turn.calls.iter().filter_map(|call| Some((call, call.outcome.clone()?))) {
                let content = outcome.unwrap_or_else(|error| json!({ "error": error }));
                self.add_result(&call_id(run, call.id), &content);
            }
        }
    }

    fn send_snapshot(&mut self) {
        self.events.push(json!({ "type": "MESSAGES_SNAPSHOT", "messages": self.messages }));
    }

    pub(super) fn apply_update(&mut self, update: Update, cursor: &mut RunCursor) {
        let message = turn_id(&cursor.run, cursor.turns);
        let EventView { event, payload, .. } = match update {
            Update::Text { offset, text } => {
                if offset == 0 {
                    self.retract_draft(&message);
                }
                return self.append_to_draft(&message, &text);
            }
            Update::Event(view) => *view,
        };
        cursor.events += 1;
        let payload = payload.unwrap_or_default();
        let id = event.kind.call().map(|call| call_id(&cursor.run, call)).unwrap_or_default();
        match event.kind {
            EventKind::ModelReplied { .. } => {
                cursor.turns += 1;
                self.add_reply(&message, payload.as_str().unwrap_or_default());
            }
            EventKind::ToolCallRequested { .. } => {
                self.add_call(&id, payload["tool"].as_str().unwrap_or_default(), &payload["arguments"])
            }
            EventKind::ToolCallCompleted { .. } | EventKind::InputProvided { .. } => {
                self.add_result(&id, &payload)
            }
            EventKind::ToolCallDenied { .. } | EventKind::ToolCallFailed { .. } => {
                self.add_result(&id, &json!({ "error": payload }))
            }
            // Any other event during a draft means that the model's request was interrupted.
            _ => self.retract_draft(&message),
        }
    }

    fn append_to_draft(&mut self, message: &str, text: &str) {
        if !text.is_empty() {
            if self.draft.is_empty() {
                self.events
                    .push(json!({ "type": "TEXT_MESSAGE_START", "messageId": message, "role": "assistant" }));
            }
            self.events.push(json!({ "type": "TEXT_MESSAGE_CONTENT", "messageId": message, "delta": text }));
            self.draft += text;
        }
    }

    /// Returns whether a text message was open.
    fn end_text(&mut self, message: &str) -> bool {
        let was_open = !std::mem::take(&mut self.draft).is_empty();
        self.events.extend(was_open.then(|| json!({ "type": "TEXT_MESSAGE_END", "messageId": message })));
        was_open
    }

    fn retract_draft(&mut self, message: &str) {
        if self.end_text(message) {
            self.send_snapshot();
        }
    }

    fn add_reply(&mut self, message: &str, text: &str) {
        if !text.starts_with(&self.draft) {
            self.retract_draft(message);
        }
        self.append_to_draft(message, &text[self.draft.len()..]);
        self.end_text(message);
        self.messages.push(json!({ "id": message, "role": "assistant", "content": text }));
    }

    /// Adds the call to the last reply.
    fn add_call(&mut self, id: &str, tool: &str, arguments: &Value) {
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

    fn add_result(&mut self, call: &str, content: &Value) {
        let id = format!("{call}_result");
        let content = text_of(content);
        self.events.push(json!({ "type": "TOOL_CALL_RESULT", "messageId": id, "toolCallId": call, "content": content, "role": "tool" }));
        self.messages.push(json!({ "id": id, "role": "tool", "toolCallId": call, "content": content }));
    }

    /// Only an approval that the caller may decide becomes an interrupt, because a client sends nothing more until it
    /// has answered its interrupts.
    pub(super) fn finish(&mut self, followed: &[Exchange], caller: &Caller, dismissed: &[String]) {
        let Some(Exchange { run, .. }) = followed.last() else {
            return self.end(json!({ "type": "success" }));
        };
        if let Some(body) = &run.error {
            return self.events.push(error_event(&body.error));
        }
        let (own, others): (Vec<_>, Vec<_>) = followed
            .iter()
            .flat_map(|exchange| &exchange.run.approvals)
            .partition(|approval| approval.is_wanted_from(caller));
        for approval in others {
            self.events.push(json!({ "type": "CUSTOM", "name": "ambit.approval", "value": approval }));
            let text =
                format!("Nothing has been changed yet. This waits for {} to approve it.", approval.awaited());
            self.add_reply(&approval.id.to_string(), &text);
        }
        let interrupts = Vec::from_iter(
            own.into_iter().filter(|approval| !dismissed.contains(&approval.id.to_string())).map(interrupt),
        );
        let pending =
            followed.iter().filter(|exchange| !exchange.run.status.has_ended()).flat_map(|exchange| {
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

pub(super) fn error_event(error: &Error) -> Value {
    json!({ "type": "RUN_ERROR", "message": error.message_for_people(), "code": error.reason().as_str() })
}

fn interrupt(approval: &ApprovalView) -> Value {
    let properties = json!({ "approved": { "type": "boolean" }, "comment": { "type": "string" } });
    json!({
        "id": approval.id,
        "reason": "tool_call",
        "toolCallId": call_id(&approval.run_id, approval.id.call),
        "message": approval.lines().join("\n"),
        "responseSchema": { "type": "object", "properties": properties, "required": ["approved"] },
        "expiresAt": approval.expires_at,
        "metadata": { "ambit": approval },
    })
}
