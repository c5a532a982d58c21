//! The wire format of Chat Completions, for OpenAI and compatible servers.

use ambit_core::{portable, run::Finish};
use ambit_engine::{Message, Offer, Prompt};
use serde_json::{Value, json};
use url::Url;

use super::{
    RequestError, WireFormat, items, non_empty,
    partial_reply::{PartialReply, PartialToolCall, extend, provider_state},
    sanitized_arguments, sanitized_name, without_nulls,
};
use crate::spec::ModelSpec;

pub(super) struct OpenAi;

impl WireFormat for OpenAi {
    fn default_url(&self) -> &'static str {
        "https://api.openai.com/v1"
    }

    fn route(&self, _: &ModelSpec) -> (Vec<String>, Option<&'static str>) {
        (vec!["chat".into(), "completions".into()], None)
    }

    fn body(&self, spec: &ModelSpec, prompt: Prompt<'_>) -> Value {
        // OpenAI's newer models refuse `max_tokens`, and many compatible servers ignore `max_completion_tokens`.
        let is_openai_host = |url: &Url| url.domain().is_some_and(|host| host.contains("openai."));
        let is_openai = spec.base_url.as_ref().is_none_or(is_openai_host) || spec.is_on_azure();
        let limit = if is_openai { "max_completion_tokens" } else { "max_tokens" };
        let system = json!({ "role": "system", "content": prompt.instructions });
        json!({
            "model": spec.model,
            "messages": Vec::from_iter([system].into_iter().chain(prompt.messages.iter().flat_map(messages))),
            "tools": non_empty(prompt.tools.iter().map(function)),
            "stream": spec.streams(),
            "stream_options": spec.streams().then(|| json!({ "include_usage": true })),
            "temperature": spec.temperature,
            "reasoning_effort": spec.reasoning_effort,
            limit: spec.max_output_tokens,
        })
    }

    fn read_chunk(&self, chunk: &Value, partial: &mut PartialReply<'_>) -> Result<(), RequestError> {
        let choice = &chunk["choices"][0];
        let usage = &chunk["usage"];
        let delta = choice.get("delta").unwrap_or(&choice["message"]);
        partial.push_text(&delta["content"]);
        items(&delta["content"]).iter().for_each(|part| partial.push_text(&part["text"]));
        if delta["reasoning_content"].is_string() {
            extend(&mut partial.reasoning["content"], &delta["reasoning_content"]);
        }
        for piece in items(&delta["reasoning_details"]).iter().filter(|piece| piece.is_object()) {
            add_detail(piece, &mut partial.reasoning["details"]);
        }
        if delta["refusal"].as_str().is_some_and(|refusal| !refusal.is_empty()) {
            partial.push_text(&delta["refusal"]);
            partial.end(Finish::Refusal);
        }
        items(&delta["tool_calls"]).iter().for_each(|piece| add_piece(piece, &mut partial.calls));
        partial.count(usage["prompt_tokens"].as_u64(), usage["completion_tokens"].as_u64());
        let cache = &usage["prompt_tokens_details"];
        // DeepSeek reports `prompt_cache_hit_tokens` instead.
        partial.count_cached(
            cache.get("cached_tokens").unwrap_or(&usage["prompt_cache_hit_tokens"]),
            &cache["cache_write_tokens"],
        );
        match choice["finish_reason"].as_str().filter(|reason| !reason.is_empty()) {
            Some("length" | "model_length" | "max_tokens") => partial.end(Finish::Length),
            Some("content_filter") => partial.end(Finish::Refusal),
            Some("tool_calls") if partial.calls.is_empty() => {
                return Err(RequestError::Malformed("it announced calls, and has none".into()));
            }
            Some("stop" | "tool_calls" | "eos" | "eos_token" | "stop_sequence" | "end_turn") => {
                partial.end(Finish::Whole)
            }
            // Any other reason, such as `abort`, means that the server gave up.
            Some(_) => return Err(RequestError::Interrupted),
            // Null stands for `[DONE]`.
            None if (chunk.is_null() || choice["message"].is_object()) && !partial.is_empty() => {
                partial.end(Finish::Whole)
            }
            None => {}
        }
        Ok(())
    }

    /// DeepSeek requires `reasoning_content` on every assistant turn, including those of earlier runs, whose
    /// reasoning is not kept.
    fn amend(&self, body: &mut Value, error_text: &str) -> bool {
        let Some(messages) = body["messages"].as_array_mut() else { return false };
        let lacking = |turn: &&mut Value| turn["role"] == "assistant" && turn["reasoning_content"].is_null();
        let filled = messages.iter_mut().filter(lacking).map(|turn| turn["reasoning_content"] = "".into());
        error_text.contains("reasoning_content") && filled.count() > 0
    }
}

/// OpenRouter streams a reasoning detail in pieces, and requires it back in one. An encrypted detail arrives
/// complete.
fn add_detail(piece: &Value, details: &mut Value) {
    let Value::Array(details) = details else { return *details = json!([piece]) };
    let continues = |last: &&mut Value| {
        last["type"] == piece["type"] && last["index"] == piece["index"] && piece["data"].is_null()
    };
    match details.last_mut().filter(continues) {
        Some(last) => ["text", "summary", "signature"]
            .into_iter()
            .filter(|part| piece[part].is_string())
            .for_each(|part| extend(&mut last[part], &piece[part])),
        None => details.push(piece.clone()),
    }
}

/// Adds a streamed piece of a tool call. Some servers give every call the index 0, or no index. A piece with a name
/// then starts a new call, unless it repeats the name of a call whose arguments are incomplete.
fn add_piece(piece: &Value, calls: &mut Vec<PartialToolCall>) {
    let function = &piece["function"];
    let new = PartialToolCall {
        index: piece["index"].as_u64(),
        ..PartialToolCall::new(&piece["id"], &function["name"])
    };
    let is_unfinished = |call: &PartialToolCall| match &call.arguments {
        Value::String(text) => {
            text.parse::<Value>().is_err() || function["arguments"].as_str().is_none_or(str::is_empty)
        }
        other => other.is_null(),
    };
    let continues = |call: &&mut PartialToolCall| {
        let is_same = |own: &str, other: &str| own.is_empty() || other.is_empty() || own == other;
        new.name.is_empty()
            || (is_same(&call.id, &new.id) && is_same(&call.name, &new.name) && is_unfinished(call))
    };
    let by_id = calls.iter().rposition(|call| call.index == new.index && call.id == new.id);
    let latest = by_id
        .filter(|_| !new.id.is_empty())
        .or_else(|| calls.iter().rposition(|call| call.index == new.index));
    match latest.and_then(|position| calls.get_mut(position)).filter(continues) {
        Some(call) => {
            extend(&mut call.arguments, &function["arguments"]);
            extend(&mut call.extra, &piece["extra_content"]);
            if call.name.is_empty() {
                call.name = new.name;
            }
        }
        None => {
            let mut call = PartialToolCall { extra: piece["extra_content"].clone(), ..new };
            extend(&mut call.arguments, &function["arguments"]);
            calls.push(call);
        }
    }
}

pub(super) fn function(tool: &Offer) -> Value {
    let parameters = portable::object(&tool.input_schema);
    json!({ "type": "function", "function": { "name": tool.name, "description": tool.description, "parameters": parameters } })
}

fn messages(message: &Message) -> Vec<Value> {
    match message {
        Message::User(text) => vec![json!({ "role": "user", "content": text })],
        Message::Assistant(reply) => {
            let (reasoning, extras) = provider_state(reply);
            let calls = reply.calls.iter().enumerate().map(|(position, call)| {
                let function = json!({ "name": sanitized_name(&call.tool), "arguments": sanitized_arguments(call).to_string() });
                without_nulls(json!({ "id": call.id, "type": "function", "function": function, "extra_content": extras[position] }))
            });
            let turn = json!({
                "role": "assistant",
                "content": reply.text,
                "tool_calls": non_empty(calls),
                "reasoning_content": reasoning["content"],
                "reasoning_details": reasoning["details"],
            });
            vec![without_nulls(turn)]
        }
        Message::Results(results) => results
            .iter()
            .map(|result| json!({ "role": "tool", "tool_call_id": result.id, "content": result.content }))
            .collect(),
        _ => Vec::new(),
    }
}
