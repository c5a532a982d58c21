//! The wire format of Gemini's `generateContent` API.

use ambit_core::run::Finish;
use ambit_engine::{Message, Prompt};
use serde_json::{Value, json};

use super::{
    RequestError, WireFormat, items, non_empty,
    partial_reply::{PartialReply, PartialToolCall, provider_state},
    sanitized_arguments, sanitized_name, schema, without_nulls,
};
use crate::spec::ModelSpec;

const FILTERED: [&str; 9] = [
    "SAFETY",
    "RECITATION",
    "LANGUAGE",
    "BLOCKLIST",
    "PROHIBITED_CONTENT",
    "SPII",
    "IMAGE_SAFETY",
    "ESCALATION",
    "MODEL_ARMOR",
];
pub(super) struct Gemini;

impl WireFormat for Gemini {
    fn default_url(&self) -> &'static str {
        "https://generativelanguage.googleapis.com/v1beta"
    }

    fn route(&self, spec: &ModelSpec) -> (Vec<String>, Option<&'static str>) {
        let model = spec.model.as_deref().unwrap_or_default().trim_start_matches("models/");
        let method = if spec.streams() { "streamGenerateContent" } else { "generateContent" };
        (vec!["models".into(), format!("{model}:{method}")], spec.streams().then_some("alt=sse"))
    }

    fn headers(&self, _: &ModelSpec, key: Option<&str>) -> Vec<(&'static str, String)> {
        Vec::from_iter(key.map(|key| ("x-goog-api-key", key.into())))
    }

    fn body(&self, spec: &ModelSpec, prompt: Prompt<'_>) -> Value {
        let functions = prompt.tools.iter().map(|tool| {
            let parameters = schema::for_gemini(&tool.input_schema);
            without_nulls(
                json!({ "name": tool.name, "description": tool.description, "parameters": parameters }),
            )
        });
        json!({
            "systemInstruction": { "parts": [{ "text": prompt.instructions }] },
            "contents": contents(prompt.messages),
            "tools": non_empty(functions).map(|functions| json!([{ "functionDeclarations": functions }])),
            "generationConfig": without_nulls(json!({
                "maxOutputTokens": spec.max_output_tokens,
                "temperature": spec.temperature,
                "thinkingConfig": spec.reasoning_effort.as_ref().map(|level| json!({ "thinkingLevel": level.to_uppercase() })),
            })),
        })
    }

    fn read_chunk(&self, chunk: &Value, partial: &mut PartialReply<'_>) -> Result<(), RequestError> {
        let candidate = &chunk["candidates"][0];
        let usage = &chunk["usageMetadata"];
        for part in items(&candidate["content"]["parts"]) {
            let call = &part["functionCall"];
            let signature = &part["thoughtSignature"];
            if call.is_object() {
                let extra = json!({ "id": call["id"], "signature": signature });
                partial.calls.push(PartialToolCall {
                    arguments: call["args"].clone(),
                    extra,
                    ..PartialToolCall::new(&call["id"], &call["name"])
                });
            } else if part["thought"] != true {
                partial.push_text(&part["text"]);
            }
            if signature.is_string() && !call.is_object() {
                partial.reasoning = signature.clone();
            }
        }
        let written = ["candidatesTokenCount", "thoughtsTokenCount"]
            .into_iter()
            .filter_map(|kind| usage[kind].as_u64());
        partial.count(usage["promptTokenCount"].as_u64(), written.reduce(u64::saturating_add));
        partial.count_cached(&usage["cachedContentTokenCount"], &Value::Null);
        if let Some(token) = candidate.get("continuationToken") {
            partial.continuation = Some(("continuationToken", token.clone()));
        }
        let reason = candidate["finishReason"].as_str();
        partial.continuation.take_if(|_| reason.is_some_and(|reason| reason != "CONTINUATION"));
        match reason {
            _ if chunk["promptFeedback"]["blockReason"].is_string() => partial.end(Finish::Refusal),
            Some("STOP") => partial.end(Finish::Whole),
            Some("CONTINUATION") if partial.continuation.is_some() => {}
            Some("MAX_TOKENS" | "CONTINUATION") => partial.end(Finish::Length),
            Some(reason @ "PUP_LIMITED_DISABLED") => {
                return Err(RequestError::Rejected(format!(
                    "{reason}: Google has limited the account under its Prohibited Use Policy"
                )));
            }
            Some(reason) if FILTERED.contains(&reason) => partial.end(Finish::Refusal),
            Some(reason) => return Err(RequestError::Malformed(reason.into())),
            None => {}
        }
        Ok(())
    }
}

/// Results are matched to calls by their order, and by an id only if Gemini gave one.
fn contents(messages: &[Message]) -> Vec<Value> {
    let mut extras = &Value::Null;
    let contents = messages.iter().filter_map(|message| {
        let (role, parts): (_, Vec<_>) = match message {
            Message::User(text) => ("user", vec![json!({ "text": text })]),
            Message::Assistant(reply) => {
                let signature;
                (signature, extras) = provider_state(reply);
                let text = (!reply.text.is_empty() || signature.is_string()).then(|| json!({ "text": reply.text, "thoughtSignature": signature }));
                let calls = reply.calls.iter().enumerate().map(|(position, call)| {
                    let extra = &extras[position];
                    let call = json!({ "id": extra["id"], "name": sanitized_name(&call.tool), "args": sanitized_arguments(call) });
                    json!({ "functionCall": without_nulls(call), "thoughtSignature": extra["signature"] })
                });
                ("model", text.into_iter().chain(calls).map(without_nulls).collect())
            }
            Message::Results(results) => {
                let parts = results.iter().enumerate().map(|(position, result)| {
                    // Gemini reads a `$ref` key as the name of an attached part, so such a result is sent as text.
                    let response = match result.content.parse::<Value>().ok().filter(|content| !has_reference(content)) {
                        Some(error) if result.is_error => error,
                        None if result.is_error => json!({ "error": result.content }),
                        content => json!({ "output": content.unwrap_or_else(|| json!(result.content)) }),
                    };
                    let answer = json!({ "id": extras[position]["id"], "name": sanitized_name(&result.tool), "response": response });
                    json!({ "functionResponse": without_nulls(answer) })
                });
                ("user", parts.collect())
            }
            _ => return None,
        };
        Some(json!({ "role": role, "parts": parts }))
    });
    contents.collect()
}

fn has_reference(value: &Value) -> bool {
    let mut members = value.as_object().into_iter().flatten();
    members.any(|(name, member)| name == "$ref" || has_reference(member))
        || items(value).iter().any(has_reference)
}
