//! The wire format of Anthropic's Messages API.

use std::num::NonZeroU32;

use ambit_core::{portable, run::Finish};
use ambit_engine::{Message, Prompt, Reply};
use serde_json::{Value, json};

use super::{
    RequestError, WireFormat, bearer, items, non_empty,
    partial_reply::{PartialReply, PartialToolCall, extend, provider_state},
    sanitized_arguments, sanitized_name,
};
use crate::spec::ModelSpec;

/// This provider requires a limit, and counts thinking towards it. Every current model allows this much.
const DEFAULT_OUTPUT_TOKENS: u32 = 32_000;

pub(super) struct Anthropic;

impl WireFormat for Anthropic {
    fn default_url(&self) -> &'static str {
        "https://api.anthropic.com/v1"
    }

    fn route(&self, spec: &ModelSpec) -> (Vec<String>, Option<&'static str>) {
        if !spec.is_on_vertex() {
            return (vec!["messages".into()], None);
        }
        let method = if spec.streams() { "streamRawPredict" } else { "rawPredict" };
        (vec!["models".into(), format!("{}:{method}", spec.model.as_deref().unwrap_or_default())], None)
    }

    fn headers(&self, spec: &ModelSpec, key: Option<&str>) -> Vec<(&'static str, String)> {
        let uses_bearer = spec.is_on_vertex() || spec.is_on_bedrock_mantle();
        let key = key.map(|key| if uses_bearer { bearer(key) } else { ("x-api-key", key.into()) });
        [("anthropic-version", "2023-06-01".into())].into_iter().chain(key).collect()
    }

    fn body(&self, spec: &ModelSpec, prompt: Prompt<'_>) -> Value {
        let tools = prompt.tools.iter().map(|tool| {
            json!({ "name": tool.name, "description": tool.description, "input_schema": portable::object(&tool.input_schema) })
        });
        json!({
            "model": spec.model.as_ref().filter(|_| !spec.is_on_vertex()),
            "anthropic_version": spec.is_on_vertex().then_some("vertex-2023-10-16"),
            "max_tokens": spec.max_output_tokens.map_or(DEFAULT_OUTPUT_TOKENS, NonZeroU32::get),
            "system": [{ "type": "text", "text": prompt.instructions, "cache_control": cache_mark() }],
            "messages": with_cache_marks(prompt.messages),
            "output_config": spec.reasoning_effort.as_ref().map(|effort| json!({ "effort": effort })),
            "tools": non_empty(tools),
            "stream": spec.streams(),
            "temperature": spec.temperature,
        })
    }

    fn read_chunk(&self, chunk: &Value, partial: &mut PartialReply<'_>) -> Result<(), RequestError> {
        let index = chunk["index"].as_u64();
        let delta = &chunk["delta"];
        match chunk["type"].as_str() {
            Some("message") => items(&chunk["content"]).iter().for_each(|block| begin(block, None, partial)),
            Some("content_block_start") => begin(&chunk["content_block"], index, partial),
            Some("content_block_delta") => {
                partial.push_text(&delta["text"]);
                if let Some(call) = partial.calls.iter_mut().rfind(|call| call.index == index) {
                    extend(&mut call.arguments, &delta["partial_json"]);
                }
                let thought = partial.reasoning.as_array_mut().and_then(|blocks| blocks.last_mut());
                if let Some((thought, part)) =
                    thought.zip(["thinking", "signature"].into_iter().find(|part| delta[part].is_string()))
                {
                    extend(&mut thought["block"][part], &delta[part]);
                }
            }
            _ => {}
        }
        let usage = chunk.get("usage").unwrap_or(&chunk["message"]["usage"]);
        let cached = ["cache_creation_input_tokens", "cache_read_input_tokens"]
            .map(|kind| usage[kind].as_u64().unwrap_or(0));
        let input =
            usage["input_tokens"].as_u64().map(|fresh| cached.into_iter().fold(fresh, u64::saturating_add));
        partial.count(input.filter(|count| *count > 0), usage["output_tokens"].as_u64());
        partial.count_cached(&usage["cache_read_input_tokens"], &usage["cache_creation_input_tokens"]);
        match chunk["stop_reason"].as_str().or(delta["stop_reason"].as_str()) {
            Some("max_tokens") => partial.end(Finish::Length),
            Some("refusal") => partial.end(Finish::Refusal),
            Some(reason @ "model_context_window_exceeded") => {
                return Err(RequestError::Overflow(reason.into()));
            }
            Some("end_turn" | "tool_use" | "stop_sequence") => partial.end(Finish::Whole),
            Some(reason) => return Err(RequestError::Malformed(reason.into())),
            None => {}
        }
        Ok(())
    }

    /// A thinking block's signature covers everything before it, so editing a tool's description invalidates it.
    /// Drop those blocks.
    fn amend(&self, body: &mut Value, error_text: &str) -> bool {
        let contents = body["messages"]
            .as_array_mut()
            .into_iter()
            .flatten()
            .filter_map(|message| message["content"].as_array_mut());
        let thoughts = contents.map(|blocks| blocks.extract_if(.., |block| is_thinking_block(block)).count());
        error_text.contains("`signature` in `thinking`") && thoughts.sum::<usize>() > 0
    }
}

fn cache_mark() -> Value {
    json!({ "type": "ephemeral" })
}

/// Adds two prompt-cache breakpoints: one after the latest tool results, for the next turn, and one before the
/// user's last message, for their next message.
///
/// Marks go on blocks, which every cloud accepts. The user's text stays a plain string, because the chat templates
/// of some compatible servers require that.
fn with_cache_marks(history: &[Message]) -> Vec<Value> {
    let mut messages = Vec::from_iter(history.iter().filter_map(message));
    let last_said = history.iter().rposition(|message| matches!(message, Message::User(_))).unwrap_or(0);
    for end in [last_said, messages.len()].into_iter().filter_map(|end| end.checked_sub(1)) {
        let block = messages.get_mut(end).and_then(|message| message["content"].as_array_mut()?.last_mut());
        block
            .filter(|block| !is_thinking_block(block))
            .into_iter()
            .for_each(|block| block["cache_control"] = cache_mark());
    }
    messages
}

fn begin(block: &Value, index: Option<u64>, partial: &mut PartialReply<'_>) {
    match block["type"].as_str() {
        Some("text") => partial.push_text(&block["text"]),
        Some("tool_use") => {
            partial.calls.push(PartialToolCall {
                index,
                arguments: block["input"].clone(),
                ..PartialToolCall::new(&block["id"], &block["name"])
            });
        }
        _ if is_thinking_block(block) => {
            let thought = json!({ "block": block, "afterBytes": partial.text.len(), "afterCalls": partial.calls.len() });
            match &mut partial.reasoning {
                Value::Array(thoughts) => thoughts.push(thought),
                none => *none = json!([thought]),
            }
        }
        _ => {}
    }
}

fn is_thinking_block(block: &Value) -> bool {
    block["type"] == "thinking" || block["type"] == "redacted_thinking"
}

/// Rebuilds a reply's content. Each thinking block must return to its original position among the text and the
/// calls.
fn blocks(reply: &Reply) -> Value {
    let mut blocks = Vec::new();
    let mut text_end = 0;
    let mut called = 0;
    for thought in items(provider_state(reply).0).iter().chain([&Value::Null]) {
        let place = |name: &str, all: usize| thought[name].as_u64().map_or(all, |count| count as usize);
        let bytes = place("afterBytes", reply.text.len());
        let calls = place("afterCalls", reply.calls.len());
        // The API refuses a blank text block.
        let text = reply.text.get(text_end..bytes).filter(|text| !text.trim().is_empty());
        blocks.extend(text.map(|text| json!({ "type": "text", "text": text })));
        blocks.extend(reply.calls.iter().take(calls).skip(called).map(|call| {
            json!({ "type": "tool_use", "id": call.id, "name": sanitized_name(&call.tool), "input": sanitized_arguments(call) })
        }));
        blocks.extend(thought.get("block").cloned());
        (text_end, called) = (bytes, calls);
    }
    blocks.into()
}

fn message(message: &Message) -> Option<Value> {
    let (role, content) = match message {
        Message::User(text) => ("user", json!(text)),
        Message::Assistant(reply) => ("assistant", blocks(reply)),
        Message::Results(results) => {
            let blocks = results.iter().map(|result| {
                json!({ "type": "tool_result", "tool_use_id": result.id, "content": result.content, "is_error": result.is_error })
            });
            ("user", blocks.collect())
        }
        _ => return None,
    };
    Some(json!({ "role": role, "content": content }))
}
