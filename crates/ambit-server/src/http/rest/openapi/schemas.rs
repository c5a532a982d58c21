//! The OpenAPI schemas of the responses for runs, approvals and conversations.

use ambit_core::ErrorCode;
use serde_json::{Value, json};

pub(super) fn reference(name: &str) -> Value {
    json!({ "$ref": format!("#/components/schemas/{name}") })
}

pub(super) fn text() -> Value {
    json!({ "type": "string" })
}

pub(super) fn list(items: Value) -> Value {
    json!({ "type": "array", "items": items })
}

pub(super) fn one_of(words: &str) -> Value {
    json!({ "type": "string", "enum": Vec::from_iter(words.split_whitespace()) })
}

pub(super) fn status() -> Value {
    one_of("running waiting_for_input waiting_for_approval needs_reconciliation completed failed cancelled")
}

/// A member whose name ends in `?` may be absent.
pub(super) fn object(members: Value) -> Value {
    let members = members.as_object().into_iter().flatten();
    let properties =
        Value::from_iter(members.clone().map(|(name, schema)| (name.trim_end_matches('?'), schema.clone())));
    let required = Vec::from_iter(members.map(|(name, _)| name).filter(|name| !name.ends_with('?')));
    json!({ "type": "object", "properties": properties, "required": required })
}

pub(super) fn error_responses() -> impl Iterator<Item = (String, Value)> {
    let response = || json!({ "$ref": "#/components/responses/Error" });
    ErrorCode::ALL.iter().map(move |code| (code.http_status().to_string(), response()))
}

pub(super) fn or_null(schema: Value) -> Value {
    json!({ "anyOf": [schema, { "type": "null" }] })
}

pub(super) fn all() -> impl Iterator<Item = (String, Value)> {
    let count = json!({ "type": "integer", "minimum": 0 });
    let flag = json!({ "type": "boolean" });
    let time = json!({ "type": "string", "format": "date-time" });
    let maybe_text = json!({ "type": ["string", "null"] });
    let error = or_null(reference("Error/properties/error"));
    let tokens = object(
        json!({ "input": count, "output": count, "cachedInput?": count, "cacheWrite?": count, "estimated?": flag }),
    );
    let seen = object(json!({ "untrusted?": list(text()), "sensitive?": list(text()) }));
    let conversation = object(json!({ "id": text(), "title": text(), "agent": text(), "updatedAt": time }));
    let usage = object(json!({
        "tenant": maybe_text, "user": maybe_text, "agent": maybe_text, "day": maybe_text,
        "turns": count, "inputTokens": count, "outputTokens": count, "cost": text(),
    }));
    let run = json!({
        "runId": text(), "status": status(), "kind": one_of("direct agent undo"), "agent": maybe_text, "tool": maybe_text,
        "tenant": maybe_text, "user": maybe_text, "conversationId?": text(), "requestId": text(),
        "startedAt": time, "endedAt": or_null(time.clone()), "output": {}, "error": error,
        "question": or_null(object(json!({ "id": count, "text": text(), "schema": {}, "expiresAt": time }))),
        "approvals": list(reference("Approval")),
        "undoes?": object(json!({ "runId": text(), "irreversible": list(object(json!({ "call": count, "tool": text() }))) })),
        "used": object(json!({ "turns": count, "toolCalls": count, "tokens": tokens, "activeMs": count, "cost": {} })),
        "seen?": seen, "feedback?": object(json!({ "rating": one_of("up down"), "comment?": text() })),
        "erased": flag, "hidden?": flag, "eventTypes": list(text()), "chainHead": text(), "evidenceDigest": maybe_text,
        "events?": list(object(json!({ "seq": count, "type": text(), "payload?": {} }))),
    });
    let approval = json!({
        "id": text(), "runId": text(), "status": one_of("pending approved rejected expired withdrawn"), "tool": text(),
        "undoes?": text(), "tenant": maybe_text, "requester": maybe_text, "preview": {}, "hidden": count, "rowsHidden?": flag,
        "outcome": one_of("waiting executing done stale failed unknown rejected expired withdrawn"), "error?": {},
        "description": text(), "requesterName?": text(), "agent?": text(), "request?": text(), "reason?": text(),
        "reasonHidden?": flag, "undoable?": flag, "writes": flag, "seen?": seen,
        "decisions": list(object(json!({ "user": text(), "name?": text(), "approved": flag, "comment?": text() }))),
        "approvers": list(text()), "rules": list(object(json!({ "name": text(), "approvers": list(text()), "approved": flag }))),
        "requestedAt": time, "expiresAt": time,
    });
    let call = json!({ "tool": text(), "requestId": text(), "runId": text(), "status": status(), "result?": {}, "approval?": reference("Approval") });
    let artifact = json!({
        "name": text(), "digest": maybe_text, "mediaType": maybe_text, "content": {}, "salt": maybe_text, "saltedDigest": text(),
        "verifications": list(object(json!({ "verifier": text(), "passed": flag }))),
    });
    let message = json!({
        "role": one_of("user assistant"), "text": maybe_text, "runId": text(), "at": or_null(time), "messageId?": text(),
        "agent?": maybe_text, "status?": status(), "approvals?": list(reference("Approval")), "error?": error,
    });
    let signature = object(json!({ "keyid?": text(), "sig": text() }));
    let schemas = [
        ("Run", run),
        (
            "RunPage",
            json!({ "runs": list(reference("Run")), "unreadable?": list(text()), "nextCursor": maybe_text }),
        ),
        ("Approval", approval),
        ("ApprovalPage", json!({ "approvals": list(reference("Approval")), "nextCursor": maybe_text })),
        ("CallReply", call),
        ("Artifacts", json!({ "artifacts": list(object(artifact)) })),
        ("Evidence", json!({ "payloadType": text(), "payload": text(), "signatures": list(signature) })),
        ("Message", message),
        (
            "MessagePage",
            json!({ "messages": list(reference("Message")), "erased": count, "nextCursor": maybe_text }),
        ),
        ("Erasure", json!({ "erased": count, "left": list(text()), "kept?": list(text()) })),
        ("ConversationPage", json!({ "conversations": list(conversation), "nextCursor": maybe_text })),
        ("Usage", json!({ "from": text(), "to": text(), "rows": list(usage), "truncated": flag })),
    ];
    schemas.into_iter().map(|(name, members)| (name.into(), object(members)))
}
