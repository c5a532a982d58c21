//! Chat Completions, as OpenAI and its many imitators speak it.

use ambit_core::{portable, run::Finish};
use ambit_engine::{Message, Offer, Prompt};
use serde_json::{Value, json};
use url::Url;

use super::{
    Fault, Wire,
    heard::{Call, Heard, extend, set_aside},
    items, legal_arguments, legal_name, some, without_nulls,
};
use crate::ModelSpec;

pub(super) struct OpenAi;

impl Wire for OpenAi {
    fn home(&self) -> &'static str {
        "https://api.openai.com/v1"
    }

    fn route(&self, _: &ModelSpec) -> (Vec<String>, Option<&'static str>) {
        (vec!["chat".into(), "completions".into()], None)
    }

    fn body(&self, spec: &ModelSpec, prompt: Prompt<'_>) -> Value {
        // OpenAI's newer models refuse the old name, and many imitators pass over the new one.
        let is_their_host = |url: &Url| url.domain().is_some_and(|host| host.contains("openai."));
        let is_theirs = spec.base_url.as_ref().is_none_or(is_their_host) || spec.is_on_azure();
        let limit = if is_theirs { "max_completion_tokens" } else { "max_tokens" };
        let system = json!({ "role": "system", "content": prompt.instructions });
        json!({
            "model": spec.model,
            "messages": Vec::from_iter([system].into_iter().chain(prompt.messages.iter().flat_map(messages))),
            "tools": some(prompt.tools.iter().map(function)),
            "stream": spec.streams(),
            "stream_options": spec.streams().then(|| json!({ "include_usage": true })),
            "temperature": spec.temperature,
            "reasoning_effort": spec.reasoning_effort,
            limit: spec.max_output_tokens,
        })
    }

    fn hear(&self, chunk: &Value, heard: &mut Heard<'_>) -> Result<(), Fault> {
        let (choice, usage) = (&chunk["choices"][0], &chunk["usage"]);
        let delta = choice.get("delta").unwrap_or(&choice["message"]);
        heard.say(&delta["content"]);
        items(&delta["content"]).iter().for_each(|part| heard.say(&part["text"]));
        if delta["reasoning_content"].is_string() {
            extend(&mut heard.reasoning["content"], &delta["reasoning_content"]);
        }
        for piece in items(&delta["reasoning_details"]).iter().filter(|piece| piece.is_object()) {
            add_detail(piece, &mut heard.reasoning["details"]);
        }
        if delta["refusal"].as_str().is_some_and(|refusal| !refusal.is_empty()) {
            heard.say(&delta["refusal"]);
            heard.end(Finish::Refusal);
        }
        items(&delta["tool_calls"]).iter().for_each(|piece| add_piece(piece, &mut heard.calls));
        heard.count(usage["prompt_tokens"].as_u64(), usage["completion_tokens"].as_u64());
        let cache = &usage["prompt_tokens_details"];
        // The second is DeepSeek's.
        heard.count_cached(
            cache.get("cached_tokens").unwrap_or(&usage["prompt_cache_hit_tokens"]),
            &cache["cache_write_tokens"],
        );
        match choice["finish_reason"].as_str().filter(|reason| !reason.is_empty()) {
            Some("length" | "model_length" | "max_tokens") => heard.end(Finish::Length),
            Some("content_filter") => heard.end(Finish::Refusal),
            Some("tool_calls") if heard.calls.is_empty() => {
                return Err(Fault::Malformed("it announced calls, and has none".into()));
            }
            Some("stop" | "tool_calls" | "eos" | "eos_token" | "stop_sequence" | "end_turn") => {
                heard.end(Finish::Whole)
            }
            // Servers have many words for giving up, such as `abort`.
            Some(_) => return Err(Fault::Cut),
            // Null stands for `[DONE]`.
            None if (chunk.is_null() || choice["message"].is_object()) && !heard.is_empty() => {
                heard.end(Finish::Whole)
            }
            None => {}
        }
        Ok(())
    }

    /// DeepSeek wants the member on every turn, also on those of earlier runs, whose reasoning is not recalled.
    fn amend(&self, body: &mut Value, complaint: &str) -> bool {
        let Some(messages) = body["messages"].as_array_mut() else { return false };
        let lacking = |turn: &&mut Value| turn["role"] == "assistant" && turn["reasoning_content"].is_null();
        let filled = messages.iter_mut().filter(lacking).map(|turn| turn["reasoning_content"] = "".into());
        complaint.contains("reasoning_content") && filled.count() > 0
    }
}

/// OpenRouter streams a thought in pieces, and wants it back whole. One that is encrypted comes whole.
fn add_detail(piece: &Value, details: &mut Value) {
    let Value::Array(details) = details else { return *details = json!([piece]) };
    let goes_on = |last: &&mut Value| {
        last["type"] == piece["type"] && last["index"] == piece["index"] && piece["data"].is_null()
    };
    match details.last_mut().filter(goes_on) {
        Some(last) => ["text", "summary", "signature"]
            .into_iter()
            .filter(|part| piece[part].is_string())
            .for_each(|part| extend(&mut last[part], &piece[part])),
        None => details.push(piece.clone()),
    }
}

/// Some servers give every call the index 0, or none. A name then begins a new call, unless it merely repeats
/// that of a call whose arguments are still coming.
fn add_piece(piece: &Value, calls: &mut Vec<Call>) {
    let function = &piece["function"];
    let new = Call { index: piece["index"].as_u64(), ..Call::new(&piece["id"], &function["name"]) };
    let is_unfinished = |call: &Call| match &call.arguments {
        Value::String(text) => {
            text.parse::<Value>().is_err() || function["arguments"].as_str().is_none_or(str::is_empty)
        }
        other => other.is_null(),
    };
    let goes_on = |call: &&mut Call| {
        let is_same = |own: &str, other: &str| own.is_empty() || other.is_empty() || own == other;
        new.name.is_empty()
            || (is_same(&call.id, &new.id) && is_same(&call.name, &new.name) && is_unfinished(call))
    };
    let by_id = calls.iter().rposition(|call| call.index == new.index && call.id == new.id);
    let latest = by_id
        .filter(|_| !new.id.is_empty())
        .or_else(|| calls.iter().rposition(|call| call.index == new.index));
    match latest.and_then(|position| calls.get_mut(position)).filter(goes_on) {
        Some(call) => {
            extend(&mut call.arguments, &function["arguments"]);
            extend(&mut call.extra, &piece["extra_content"]);
            if call.name.is_empty() {
                call.name = new.name;
            }
        }
        None => {
            let mut call = Call { extra: piece["extra_content"].clone(), ..new };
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
            let (reasoning, extras) = set_aside(reply);
            let calls = reply.calls.iter().enumerate().map(|(position, call)| {
                let function = json!({ "name": legal_name(&call.tool), "arguments": legal_arguments(call).to_string() });
                without_nulls(json!({ "id": call.id, "type": "function", "function": function, "extra_content": extras[position] }))
            });
            let turn = json!({
                "role": "assistant",
                "content": reply.text,
                "tool_calls": some(calls),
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
