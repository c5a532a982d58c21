//! The OpenAPI operations for runs, approvals and conversations.

use serde_json::{Map, Value, json};

use super::schemas::{error_responses, object, one_of, reference, status, text};

pub(super) struct Route {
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

impl Route {
    /// `line` is its method and its path.
    fn new(line: &'static str, id: &'static str, summary: &'static str, reply: Value) -> Self {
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
            reply,
        }
    }

    fn takes(mut self, pointer: &str, name: &str, schema: Value) -> Self {
        self.parameters.push(json!({ "name": name, "in": pointer, "schema": schema }));
        self
    }

    fn paged(self) -> Self {
        self.takes("query", "limit", json!({ "type": "integer", "minimum": 1 })).takes(
            "query",
            "cursor",
            text(),
        )
    }

    fn idempotent(self) -> Self {
        self.takes("header", "Idempotency-Key", json!({ "type": "string", "minLength": 1, "maxLength": 256 }))
    }

    fn body(self, members: Value) -> Self {
        let mut schema = object(members);
        schema["additionalProperties"] = false.into();
        Self { body: Some(schema), ..self.idempotent() }
    }

    fn answers(self, statuses: &'static [&'static str]) -> Self {
        Self { statuses, ..self }
    }

    pub(super) fn operation(&self) -> Value {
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

pub(super) fn all() -> impl Iterator<Item = Route> {
    runs().into_iter().chain(approvals()).chain(conversations())
}

fn runs() -> [Route; 11] {
    let of_a_run = |line, id, summary| Route::new(line, id, summary, reference("Run"));
    let event = object(json!({ "event": text(), "data": text(), "id?": text() }));
    let events =
        Route::new("get /runs/{id}/events", "followRun", "Stream a run's events, whose data is JSON.", event)
            .takes("query", "text", json!({ "type": "boolean" }))
            .takes("header", "Last-Event-ID", text());
    [
        Route::new("get /runs", "listRuns", "List runs, newest first.", reference("RunPage"))
            .paged()
            .takes("query", "status", status())
            .takes("query", "agent", text())
            .takes("query", "tool", text())
            .takes("query", "user", text()),
        of_a_run("post /runs", "startRun", "Start an agent. `Prefer: wait=30` waits for it.")
            .body(json!({ "agent": text(), "goal": text(), "input?": {} }))
            .takes("header", "Prefer", text())
            .answers(&["202"]),
        of_a_run("get /runs/{id}", "getRun", "Show a run."),
        Route { media_type: "text/event-stream", ..events },
        Route::new(
            "get /runs/{id}/artifacts",
            "getArtifacts",
            "Show a run's output, with its digests.",
            reference("Artifacts"),
        ),
        Route::new(
            "get /runs/{id}/evidence",
            "getEvidence",
            "Get an ended run's signed evidence.",
            reference("Evidence"),
        ),
        of_a_run("post /runs/{id}/cancel", "cancelRun", "Stop a run."),
        of_a_run("post /runs/{id}/answer", "answerRun", "Answer a run's question.")
            .body(json!({ "answer": {}, "questionId?": { "type": "integer", "minimum": 0 } })),
        of_a_run(
            "post /runs/{id}/resolve",
            "resolveRun",
            "Say what became of a write whose outcome is unknown.",
        )
        .body(json!({ "outcome": one_of("happened failed retry") })),
        of_a_run("post /runs/{id}/undo", "undoRun", "Undo a run's writes, in a new run.")
            .idempotent()
            .answers(&["200", "202"]),
        of_a_run("post /runs/{id}/erase", "eraseRun", "Erase a run's payloads."),
    ]
}

fn approvals() -> [Route; 3] {
    let comment = json!({ "comment?": text() });
    let outcome = json!({ "anyOf": [reference("Run"), reference("CallReply")] });
    [
        Route::new(
            "get /approvals",
            "listApprovals",
            "List what the caller may decide.",
            reference("ApprovalPage"),
        )
        .paged(),
        Route::new(
            "post /approvals/{id}/approve",
            "approveCall",
            "Approve a call, as a person has decided.",
            outcome,
        )
        .body(comment.clone())
        .answers(&["200", "202"]),
        Route::new("post /approvals/{id}/reject", "rejectCall", "Reject a call.", reference("Run"))
            .body(comment),
    ]
}

fn conversations() -> [Route; 4] {
    let history = |line, id| {
        Route::new(line, id, "Show a conversation's last messages.", reference("MessagePage")).paged()
    };
    [
        history("get /conversations/{id}", "getConversation"),
        history("get /conversations/{id}/messages", "listMessages"),
        Route::new(
            "post /conversations/{id}/messages",
            "sendMessage",
            "Send a message, which starts a run.",
            reference("Run"),
        )
        .body(json!({ "agent": text(), "messageId": text(), "text": text() }))
        .answers(&["202"]),
        Route::new(
            "post /conversations/{id}/erase",
            "eraseConversation",
            "Erase a conversation's payloads.",
            reference("Erasure"),
        ),
    ]
}
