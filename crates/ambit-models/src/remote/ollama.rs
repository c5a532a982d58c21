//! The wire format of Ollama's native chat API.

use ambit_core::{json_size, run::Finish};
use ambit_engine::{Message, Prompt};
use serde_json::{Value, json};

use super::{
    RequestError, WireFormat, items, non_empty, openai,
    partial_reply::{PartialReply, PartialToolCall, extend, provider_state},
    sanitized_arguments, without_nulls,
};
use crate::spec::ModelSpec;

/// Ollama's default can be 4,096 tokens, and older versions cut a longer prompt even when `truncate` is false.
const MIN_CONTEXT: usize = 32_768;
const MAX_CONTEXT: usize = 262_144;
const ROOM_FOR_A_REPLY: usize = 4096;
/// A low estimate, so that the context is never too small for ordinary text.
const BYTES_PER_TOKEN: usize = 2;

pub(super) struct Ollama;

impl WireFormat for Ollama {
    fn default_url(&self) -> &'static str {
        "http://127.0.0.1:11434/api"
    }

    fn route(&self, _: &ModelSpec) -> (Vec<String>, Option<&'static str>) {
        (vec!["chat".into()], None)
    }

    fn body(&self, spec: &ModelSpec, prompt: Prompt<'_>) -> Value {
        let system = json!({ "role": "system", "content": prompt.instructions });
        let messages = Vec::from_iter([system].into_iter().chain(prompt.messages.iter().flat_map(messages)));
        let tools = non_empty(prompt.tools.iter().map(openai::function));
        // Ollama reloads the model for each new context size, so the size grows by doubling.
        let reply = spec.max_output_tokens.map_or(ROOM_FOR_A_REPLY, |limit| limit.get() as usize);
        let needed = json_size(&(&messages, &tools)) / BYTES_PER_TOKEN + reply;
        let context = spec
            .num_ctx
            .map_or(needed.clamp(MIN_CONTEXT, MAX_CONTEXT).next_power_of_two(), |size| size.get() as usize);
        json!({
            "model": spec.model,
            "messages": messages,
            "tools": tools,
            "think": spec.reasoning_effort.as_deref().map(|effort| if effort == "none" { json!(false) } else { json!(effort) }),
            "stream": spec.streams(),
            // Without these, Ollama silently drops the oldest messages.
            "truncate": false,
            "shift": false,
            "options": without_nulls(json!({ "num_ctx": context, "num_predict": spec.max_output_tokens, "temperature": spec.temperature })),
        })
    }

    fn read_chunk(&self, chunk: &Value, partial: &mut PartialReply<'_>) -> Result<(), RequestError> {
        let message = &chunk["message"];
        partial.push_text(&message["content"]);
        extend(&mut partial.reasoning, &message["thinking"]);
        partial.calls.extend(items(&message["tool_calls"]).iter().map(|call| PartialToolCall {
            arguments: call["function"]["arguments"].clone(),
            ..PartialToolCall::new(&call["id"], &call["function"]["name"])
        }));
        partial.count(chunk["prompt_eval_count"].as_u64(), chunk["eval_count"].as_u64());
        if chunk["done"] == true {
            partial.end(if chunk["done_reason"] == "length" { Finish::Length } else { Finish::Whole });
        }
        Ok(())
    }
}

fn messages(message: &Message) -> Vec<Value> {
    match message {
        Message::User(text) => vec![json!({ "role": "user", "content": text })],
        Message::Assistant(reply) => {
            let calls = reply.calls.iter().map(
                |call| json!({ "function": { "name": call.tool, "arguments": sanitized_arguments(call) } }),
            );
            let turn = json!({ "role": "assistant", "content": reply.text, "thinking": provider_state(reply).0, "tool_calls": non_empty(calls) });
            vec![without_nulls(turn)]
        }
        Message::Results(results) => results
            .iter()
            .map(|result| json!({ "role": "tool", "tool_name": result.tool, "content": result.content }))
            .collect(),
        _ => Vec::new(),
    }
}
