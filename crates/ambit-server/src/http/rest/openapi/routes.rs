//! The OpenAPI operations for runs, approvals, conversations and usage.

use serde_json::{Map, Value, json};

use super::schemas::{error_responses, object, one_of, or_null, reference, status, text};

pub(super) struct Operation {
    pub(super) method: &'static str,
    pub(super) path: &'static str,
    id: &'static str,
    summary: &'static str,
    parameters: Vec<Value>,
    body: Option<Value>,
    statuses: &'static [&'static str],
    media_type: &'static str,
    reply: Value,
}

impl Operation {
    /// `line` is the method and the path. The response is a run, unless `returns` says otherwise.
    fn new(line: &'static str, id: &'static str, summary: &'static str) -> Self {
        let (method, path) = line.split_once(' ').unwrap_or_default();
        let in_path = path
            .contains("{id}")
            .then(|| json!({ "name": "id", "in": "path", "required": true, "schema": text() }));
        let parameters = Vec::from_iter(in_path);
        Self {
            method,
            path,
            id,
            summary,
            parameters,
            body: None,
            statuses: &["200"],
            media_type: "application/json",
            reply: reference("Run"),
        }
    }

    fn parameter(mut self, location: &str, name: &str, schema: Value) -> Self {
        self.parameters.push(json!({ "name": name, "in": location, "schema": schema }));
        self
    }

    fn paged(self) -> Self {
        let limit = json!({ "type": "integer", "minimum": 1 });
        self.parameter("query", "limit", limit).parameter("query", "cursor", text())
    }

    fn idempotent(self) -> Self {
        self.parameter(
            "header",
            "Idempotency-Key",
            json!({ "type": "string", "minLength": 1, "maxLength": 256 }),
        )
    }

    fn body(self, members: Value) -> Self {
        let mut schema = object(members);
        schema["additionalProperties"] = false.into();
        Self { body: Some(schema), ..self.idempotent() }
    }

    fn returns(self, reply: Value) -> Self {
        Self { reply, ..self }
    }

    fn statuses(self, statuses: &'static [&'static str]) -> Self {
        Self { statuses, ..self }
    }

    pub(super) fn to_json(&self) -> Value {
        let reply = json!({ "description": "It succeeded.", "content": { self.media_type: { "schema": self.reply } } });
        let replies = self.statuses.iter().map(|status| ((*status).into(), reply.clone()));
        let mut operation = json!({
            "operationId": self.id,
            "tags": self.path.split('/').nth(1).as_slice(),
            "summary": self.summary,
            "x-openai-isConsequential": self.method != "get",
            "parameters": self.parameters,
            "responses": Map::from_iter(replies.chain(error_responses())),
        });
        if let Some(schema) = &self.body {
            let is_required = schema["required"] != json!([]);
            operation["requestBody"] =
                json!({ "required": is_required, "content": { "application/json": { "schema": schema } } });
        }
        operation
    }
}

pub(super) fn all() -> impl Iterator<Item = Operation> {
    runs().into_iter().chain(approvals()).chain(conversations()).chain([usage()])
}

fn runs() -> [Operation; 12] {
    let event = object(json!({ "event": text(), "data": text(), "id?": text() }));
    let events =
        Operation::new("get /runs/{id}/events", "followRun", "Stream a run's events, whose data is JSON.")
            .returns(event)
            .parameter("query", "text", json!({ "type": "boolean" }))
            .parameter("header", "Last-Event-ID", text());
    [
        Operation::new("get /runs", "listRuns", "List runs, newest first.")
            .returns(reference("RunPage"))
            .paged()
            .parameter("query", "status", status())
            .parameter("query", "agent", text())
            .parameter("query", "tool", text())
            .parameter("query", "user", text())
            .parameter("query", "day", json!({ "type": "string", "format": "date" }))
            .parameter("query", "rating", one_of("up down"))
            .parameter("query", "match", one_of("exact loose")),
        Operation::new("post /runs", "startRun", "Start an agent. `Prefer: wait=30` waits for it.")
            .body(json!({ "agent": text(), "goal": text(), "input?": {} }))
            .parameter("header", "Prefer", text())
            .statuses(&["202"]),
        Operation::new("get /runs/{id}", "getRun", "Show a run."),
        Operation { media_type: "text/event-stream", ..events },
        Operation::new("get /runs/{id}/artifacts", "getArtifacts", "Show a run's output, with its digests.")
            .returns(reference("Artifacts")),
        Operation::new("get /runs/{id}/evidence", "getEvidence", "Get an ended run's signed evidence.")
            .returns(reference("Evidence")),
        Operation::new("post /runs/{id}/cancel", "cancelRun", "Stop a run."),
        Operation::new("post /runs/{id}/answer", "answerRun", "Answer a run's question.")
            .body(json!({ "answer": {}, "questionId?": { "type": "integer", "minimum": 0 } })),
        Operation::new(
            "post /runs/{id}/resolve",
            "resolveRun",
            "Say what became of a write whose outcome is unknown.",
        )
        .body(json!({ "outcome": one_of("happened failed retry") })),
        Operation::new("post /runs/{id}/undo", "undoRun", "Undo a run's writes, in a new run.")
            .idempotent()
            .statuses(&["200", "202"]),
        Operation::new("post /runs/{id}/feedback", "rateRun", "Rate an agent's answer, or take that back.")
            .body(json!({ "rating": or_null(one_of("up down")), "comment?": text() })),
        Operation::new("post /runs/{id}/erase", "eraseRun", "Erase a run's payloads."),
    ]
}

fn approvals() -> [Operation; 5] {
    let comment = json!({ "comment?": text() });
    let outcome = json!({ "anyOf": [reference("Run"), reference("CallReply")] });
    [
        Operation::new("get /approvals", "listApprovals", "List what the caller may decide.")
            .returns(reference("ApprovalPage"))
            .paged(),
        Operation::new(
            "post /approvals/{id}/approve",
            "approveCall",
            "Approve a call, as a person has decided.",
        )
        .returns(outcome)
        .body(comment.clone())
        .statuses(&["200", "202"]),
        Operation::new("post /approvals/{id}/reject", "rejectCall", "Reject a call.").body(comment),
        Operation::new("get /approvals/{id}", "getApproval", "Show an approval, with its outcome.")
            .returns(reference("Approval")),
        Operation::new(
            "post /approvals/{id}/repeat",
            "repeatCall",
            "Ask again for a call that went stale, failed or expired.",
        )
        .returns(reference("CallReply"))
        .statuses(&["200", "202"]),
    ]
}

fn conversations() -> [Operation; 6] {
    let history = |line, id| {
        Operation::new(line, id, "Show a conversation's last messages.")
            .returns(reference("MessagePage"))
            .paged()
    };
    [
        Operation::new(
            "get /conversations",
            "listConversations",
            "List the caller's conversations, newest first.",
        )
        .returns(reference("ConversationPage"))
        .paged(),
        Operation::new(
            "post /conversations/{id}/rename",
            "renameConversation",
            "Give a conversation a title.",
        )
        .body(json!({ "title": text() }))
        .returns(object(json!({ "title": text() }))),
        history("get /conversations/{id}", "getConversation"),
        history("get /conversations/{id}/messages", "listMessages"),
        Operation::new(
            "post /conversations/{id}/messages",
            "sendMessage",
            "Send a message, which starts a run.",
        )
        .body(json!({ "agent": text(), "messageId": text(), "text": text() }))
        .statuses(&["202"]),
        Operation::new(
            "post /conversations/{id}/erase",
            "eraseConversation",
            "Erase a conversation's payloads.",
        )
        .returns(reference("Erasure")),
    ]
}

fn usage() -> Operation {
    let day = json!({ "type": "string", "format": "date" });
    Operation::new("get /usage", "getUsage", "Show tokens and cost by tenant, user, agent and day.")
        .returns(reference("Usage"))
        .parameter("query", "from", day.clone())
        .parameter("query", "to", day)
        .parameter("query", "by", text())
}
