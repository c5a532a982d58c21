//! The wire format of OpenAI's Responses API. Ambit sets `store: false`, so it sends the model's encrypted reasoning
//! back with the history.

use ambit_core::{portable, run::Finish};
use ambit_engine::{Message, Prompt, Reply};
use serde_json::{Value, json};

use super::{
    RequestError, WireFormat, items, non_empty,
    partial_reply::{PartialReply, PartialToolCall, provider_state},
    sanitized_arguments, sanitized_name, without_nulls,
};
use crate::spec::ModelSpec;

const MIN_OUTPUT_TOKENS: u32 = 16;

pub(super) struct Responses;

impl WireFormat for Responses {
    fn default_url(&self) -> &'static str {
        "https://api.openai.com/v1"
    }

    fn route(&self, _: &ModelSpec) -> (Vec<String>, Option<&'static str>) {
        (vec!["responses".into()], None)
    }

    fn body(&self, spec: &ModelSpec, prompt: Prompt<'_>) -> Value {
        // Unless `strict` is false, every optional argument becomes a required one.
        let tools = prompt.tools.iter().map(|tool| {
            let parameters = portable::object(&tool.input_schema);
            json!({ "type": "function", "name": tool.name, "description": tool.description, "parameters": parameters, "strict": false })
        });
        json!({
            "model": spec.model,
            "instructions": prompt.instructions,
            "input": Vec::from_iter(prompt.messages.iter().flat_map(input)),
            "tools": non_empty(tools),
            "store": false,
            "include": ["reasoning.encrypted_content"],
            "stream": spec.streams(),
            "temperature": spec.temperature,
            "reasoning": spec.reasoning_effort.as_ref().map(|effort| json!({ "effort": effort })),
            "max_output_tokens": spec.max_output_tokens.map(|limit| limit.get().max(MIN_OUTPUT_TOKENS)),
        })
    }

    fn read_chunk(&self, chunk: &Value, partial: &mut PartialReply<'_>) -> Result<(), RequestError> {
        match chunk["type"].as_str() {
            Some("response.output_text.delta" | "response.refusal.delta") => {
                partial.push_text(&chunk["delta"])
            }
            Some("response.output_item.done") => add_item(&chunk["item"], partial),
            Some("response.completed" | "response.incomplete" | "response.failed") => {
                return end(&chunk["response"], partial);
            }
            Some("error") => return Err(RequestError::in_stream(chunk)),
            None if chunk["output"].is_array() => return end(chunk, partial),
            _ => {}
        }
        Ok(())
    }

    fn amend(&self, body: &mut Value, error_text: &str) -> bool {
        let error_text = error_text.to_lowercase();
        if !error_text.contains("encrypted") {
            return false;
        }
        // Encrypted reasoning is valid only for one organization and region, and a model without reasoning refuses
        // `include`.
        let input = body["input"].as_array_mut();
        let dropped =
            input.map_or(0, |input| input.extract_if(.., |item| item["type"] == "reasoning").count());
        dropped > 0 || body.as_object_mut().is_some_and(|body| body.shift_remove("include").is_some())
    }
}

/// Records an output item. Items must be sent back in order, so each message notes where its text ends.
fn add_item(item: &Value, partial: &mut PartialReply<'_>) {
    let kept = match item["type"].as_str() {
        Some("message") => {
            let parts = items(&item["content"]);
            let text = String::from_iter(
                parts.iter().filter_map(|part| part["text"].as_str().or(part["refusal"].as_str())),
            );
            let text_end = items(&partial.reasoning)
                .iter()
                .filter_map(|earlier| earlier["untilByte"].as_u64())
                .next_back();
            let streamed = partial.text.len().saturating_sub(text_end.unwrap_or(0) as usize);
            partial.push_text(&text.get(streamed..).into());
            if parts.iter().any(|part| part["type"] == "refusal") {
                partial.end(Finish::Refusal);
            }
            json!({ "type": "message", "phase": item["phase"], "untilByte": partial.text.len() })
        }
        Some("function_call") => {
            partial.calls.push(PartialToolCall {
                arguments: item["arguments"].clone(),
                ..PartialToolCall::new(&item["call_id"], &item["name"])
            });
            json!({ "type": "function_call" })
        }
        // OpenAI would look up a reasoning item without content among stored responses, and fail.
        Some("reasoning") if item["encrypted_content"].is_string() => {
            json!({ "type": "reasoning", "id": item["id"], "summary": items(&item["summary"]), "encrypted_content": item["encrypted_content"] })
        }
        _ => return,
    };
    match &mut partial.reasoning {
        Value::Array(earlier) => earlier.push(kept),
        none => *none = json!([kept]),
    }
}

fn end(response: &Value, partial: &mut PartialReply<'_>) -> Result<(), RequestError> {
    if partial.reasoning.is_null() {
        items(&response["output"]).iter().for_each(|item| add_item(item, partial));
    }
    let usage = &response["usage"];
    let cache = &response["usage"]["input_tokens_details"];
    partial.count(usage["input_tokens"].as_u64(), usage["output_tokens"].as_u64());
    partial.count_cached(&cache["cached_tokens"], &cache["cache_write_tokens"]);
    match (response["status"].as_str(), response["incomplete_details"]["reason"].as_str()) {
        (Some("failed"), _) => return Err(RequestError::in_stream(&response["error"])),
        (Some("incomplete"), Some("content_filter")) => partial.end(Finish::Refusal),
        (Some("incomplete"), _) => partial.end(Finish::Length),
        (Some("completed") | None, _) => partial.end(Finish::Whole),
        (Some(_), _) => return Err(RequestError::Interrupted),
    }
    Ok(())
}

fn input(message: &Message) -> Vec<Value> {
    match message {
        Message::User(text) => vec![json!({ "role": "user", "content": text })],
        Message::Assistant(reply) => output(reply),
        Message::Results(results) => {
            let outputs = results.iter().map(|result| json!({ "type": "function_call_output", "call_id": result.id, "output": result.content }));
            outputs.collect()
        }
        _ => Vec::new(),
    }
}

/// Rebuilds a reply's items. A reply from an earlier run has no recorded order, so its text comes first and then its
/// calls.
fn output(reply: &Reply) -> Vec<Value> {
    let mut calls = reply.calls.iter().map(|call| {
        json!({ "type": "function_call", "call_id": call.id, "name": sanitized_name(&call.tool), "arguments": sanitized_arguments(call).to_string() })
    });
    let mut output = Vec::new();
    let mut text_end = 0;
    for item in items(provider_state(reply).0).iter().chain([&json!({ "type": "message" })]) {
        output.extend(match item["type"].as_str() {
            Some("message") => {
                let end = item["untilByte"].as_u64().map_or(reply.text.len(), |end| end as usize);
                let text = reply
                    .text
                    .get(std::mem::replace(&mut text_end, end)..end)
                    .filter(|text| !text.is_empty());
                text.map(|text| {
                    without_nulls(json!({ "role": "assistant", "content": text, "phase": item["phase"] }))
                })
            }
            Some("function_call") => calls.next(),
            Some("reasoning") => Some(item.clone()),
            _ => None,
        });
    }
    output.extend(calls);
    output
}
