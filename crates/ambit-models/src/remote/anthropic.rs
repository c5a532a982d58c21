//! Anthropic's Messages.

use std::num::NonZeroU32;

use ambit_core::{portable, run::Finish};
use ambit_engine::{Message, Prompt, Reply};
use serde_json::{Value, json};

use super::{
    Fault, Wire, bearer,
    heard::{Call, Heard, extend, set_aside},
    items, legal_arguments, legal_name, some,
};
use crate::ModelSpec;

/// This provider requires a limit, and counts thinking towards it. Every current model allows this much.
const DEFAULT_OUTPUT_TOKENS: u32 = 32_000;

pub(super) struct Anthropic;

impl Wire for Anthropic {
    fn home(&self) -> &'static str {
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
        let is_bearers = spec.is_on_vertex() || spec.is_on_bedrock_mantle();
        let key = key.map(|key| if is_bearers { bearer(key) } else { ("x-api-key", key.into()) });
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
            "tools": some(tools),
            "stream": spec.streams(),
            "temperature": spec.temperature,
        })
    }

    fn hear(&self, chunk: &Value, heard: &mut Heard<'_>) -> Result<(), Fault> {
        let (index, delta) = (chunk["index"].as_u64(), &chunk["delta"]);
        match chunk["type"].as_str() {
            Some("message") => items(&chunk["content"]).iter().for_each(|block| begin(block, None, heard)),
            Some("content_block_start") => begin(&chunk["content_block"], index, heard),
            Some("content_block_delta") => {
                heard.say(&delta["text"]);
                if let Some(call) = heard.calls.iter_mut().rfind(|call| call.index == index) {
                    extend(&mut call.arguments, &delta["partial_json"]);
                }
                let thought = heard.reasoning.as_array_mut().and_then(|blocks| blocks.last_mut());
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
        heard.count(input.filter(|count| *count > 0), usage["output_tokens"].as_u64());
        heard.count_cached(&usage["cache_read_input_tokens"], &usage["cache_creation_input_tokens"]);
        match chunk["stop_reason"].as_str().or(delta["stop_reason"].as_str()) {
            Some("max_tokens") => heard.end(Finish::Length),
            Some("refusal") => heard.end(Finish::Refusal),
            Some(reason @ "model_context_window_exceeded") => return Err(Fault::Overflow(reason.into())),
            Some("end_turn" | "tool_use" | "stop_sequence") => heard.end(Finish::Whole),
            Some(reason) => return Err(Fault::Malformed(reason.into())),
            None => {}
        }
        Ok(())
    }

    /// A thought is bound to everything before it, and so is void once a tool's description has changed.
    fn amend(&self, body: &mut Value, complaint: &str) -> bool {
        let contents = body["messages"]
            .as_array_mut()
            .into_iter()
            .flatten()
            .filter_map(|message| message["content"].as_array_mut());
        let thoughts = contents.map(|blocks| blocks.extract_if(.., |block| is_thought(block)).count());
        complaint.contains("`signature` in `thinking`") && thoughts.sum::<usize>() > 0
    }
}

fn cache_mark() -> Value {
    json!({ "type": "ephemeral" })
}

/// Only what is marked gets cached, and every cloud takes a mark on a block. The next turn reuses the results so far.
/// The person's next message reuses what came before their last one. Their own text is no block, because the chat
/// templates of some compatible servers take only a string.
fn with_cache_marks(history: &[Message]) -> Vec<Value> {
    let mut messages = Vec::from_iter(history.iter().filter_map(message));
    let last_said = history.iter().rposition(|message| matches!(message, Message::User(_))).unwrap_or(0);
    for end in [last_said, messages.len()].into_iter().filter_map(|end| end.checked_sub(1)) {
        let block = messages.get_mut(end).and_then(|message| message["content"].as_array_mut()?.last_mut());
        block
            .filter(|block| !is_thought(block))
            .into_iter()
            .for_each(|block| block["cache_control"] = cache_mark());
    }
    messages
}

fn begin(block: &Value, index: Option<u64>, heard: &mut Heard<'_>) {
    match block["type"].as_str() {
        Some("text") => heard.say(&block["text"]),
        Some("tool_use") => {
            heard.calls.push(Call {
                index,
                arguments: block["input"].clone(),
                ..Call::new(&block["id"], &block["name"])
            });
        }
        _ if is_thought(block) => {
            let thought =
                json!({ "block": block, "afterBytes": heard.text.len(), "afterCalls": heard.calls.len() });
            match &mut heard.reasoning {
                Value::Array(thoughts) => thoughts.push(thought),
                none => *none = json!([thought]),
            }
        }
        _ => {}
    }
}

fn is_thought(block: &Value) -> bool {
    block["type"] == "thinking" || block["type"] == "redacted_thinking"
}

/// Each thought must go back in its place among the text and the calls.
fn blocks(reply: &Reply) -> Value {
    let (mut blocks, mut said, mut called) = (Vec::new(), 0, 0);
    for thought in items(set_aside(reply).0).iter().chain([&Value::Null]) {
        let place = |name: &str, all: usize| thought[name].as_u64().map_or(all, |count| count as usize);
        let (bytes, calls) = (place("afterBytes", reply.text.len()), place("afterCalls", reply.calls.len()));
        // A block of blank text is refused.
        let text = reply.text.get(said..bytes).filter(|text| !text.trim().is_empty());
        blocks.extend(text.map(|text| json!({ "type": "text", "text": text })));
        blocks.extend(reply.calls.iter().take(calls).skip(called).map(|call| {
            json!({ "type": "tool_use", "id": call.id, "name": legal_name(&call.tool), "input": legal_arguments(call) })
        }));
        blocks.extend(thought.get("block").cloned());
        (said, called) = (bytes, calls);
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
