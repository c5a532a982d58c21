//! OpenAI's Responses API. Nothing is stored there, so a model's reasoning comes back encrypted, with the history.

use ambit_core::{portable, run::Finish};
use ambit_engine::{Message, Prompt, Reply};
use serde_json::{Value, json};

use super::{
    Fault, Wire,
    heard::{Call, Heard, set_aside},
    items, legal_arguments, legal_name, some, without_nulls,
};
use crate::ModelSpec;

const LEAST_OUTPUT_TOKENS: u32 = 16;

pub(super) struct Responses;

impl Wire for Responses {
    fn home(&self) -> &'static str {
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
            "tools": some(tools),
            "store": false,
            "include": ["reasoning.encrypted_content"],
            "stream": spec.streams(),
            "temperature": spec.temperature,
            "reasoning": spec.reasoning_effort.as_ref().map(|effort| json!({ "effort": effort })),
            "max_output_tokens": spec.max_output_tokens.map(|limit| limit.get().max(LEAST_OUTPUT_TOKENS)),
        })
    }

    fn hear(&self, chunk: &Value, heard: &mut Heard<'_>) -> Result<(), Fault> {
        match chunk["type"].as_str() {
            Some("response.output_text.delta" | "response.refusal.delta") => heard.say(&chunk["delta"]),
            Some("response.output_item.done") => add_item(&chunk["item"], heard),
            Some("response.completed" | "response.incomplete" | "response.failed") => {
                return end(&chunk["response"], heard);
            }
            Some("error") => return Err(Fault::within(chunk)),
            None if chunk["output"].is_array() => return end(chunk, heard),
            _ => {}
        }
        Ok(())
    }

    fn amend(&self, body: &mut Value, complaint: &str) -> bool {
        let complaint = complaint.to_lowercase();
        if !complaint.contains("encrypted") {
            return false;
        }
        // Reasoning is encrypted for one organization and region. And a model that does not reason refuses to include it.
        let input = body["input"].as_array_mut();
        let dropped =
            input.map_or(0, |input| input.extract_if(.., |item| item["type"] == "reasoning").count());
        dropped > 0 || body.as_object_mut().is_some_and(|body| body.shift_remove("include").is_some())
    }
}

/// Keeps the order of the items, in which they must go back, with the place in the text at which each message ends.
fn add_item(item: &Value, heard: &mut Heard<'_>) {
    let kept = match item["type"].as_str() {
        Some("message") => {
            let parts = items(&item["content"]);
            let text = String::from_iter(
                parts.iter().filter_map(|part| part["text"].as_str().or(part["refusal"].as_str())),
            );
            let said = items(&heard.reasoning)
                .iter()
                .filter_map(|earlier| earlier["untilByte"].as_u64())
                .next_back();
            let streamed = heard.text.len().saturating_sub(said.unwrap_or(0) as usize);
            heard.say(&text.get(streamed..).into());
            if parts.iter().any(|part| part["type"] == "refusal") {
                heard.end(Finish::Refusal);
            }
            json!({ "type": "message", "phase": item["phase"], "untilByte": heard.text.len() })
        }
        Some("function_call") => {
            heard.calls.push(Call {
                arguments: item["arguments"].clone(),
                ..Call::new(&item["call_id"], &item["name"])
            });
            json!({ "type": "function_call" })
        }
        // Without its content, it would be looked for among stored ones.
        Some("reasoning") if item["encrypted_content"].is_string() => {
            json!({ "type": "reasoning", "id": item["id"], "summary": items(&item["summary"]), "encrypted_content": item["encrypted_content"] })
        }
        _ => return,
    };
    match &mut heard.reasoning {
        Value::Array(earlier) => earlier.push(kept),
        none => *none = json!([kept]),
    }
}

fn end(response: &Value, heard: &mut Heard<'_>) -> Result<(), Fault> {
    if heard.reasoning.is_null() {
        items(&response["output"]).iter().for_each(|item| add_item(item, heard));
    }
    let (usage, cache) = (&response["usage"], &response["usage"]["input_tokens_details"]);
    heard.count(usage["input_tokens"].as_u64(), usage["output_tokens"].as_u64());
    heard.count_cached(&cache["cached_tokens"], &cache["cache_write_tokens"]);
    match (response["status"].as_str(), response["incomplete_details"]["reason"].as_str()) {
        (Some("failed"), _) => return Err(Fault::within(&response["error"])),
        (Some("incomplete"), Some("content_filter")) => heard.end(Finish::Refusal),
        (Some("incomplete"), _) => heard.end(Finish::Length),
        (Some("completed") | None, _) => heard.end(Finish::Whole),
        (Some(_), _) => return Err(Fault::Cut),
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

/// A reply of an earlier message has no order of its own, and gives its text and then its calls.
fn output(reply: &Reply) -> Vec<Value> {
    let mut calls = reply.calls.iter().map(|call| {
        json!({ "type": "function_call", "call_id": call.id, "name": legal_name(&call.tool), "arguments": legal_arguments(call).to_string() })
    });
    let (mut output, mut said) = (Vec::new(), 0);
    for item in items(set_aside(reply).0).iter().chain([&json!({ "type": "message" })]) {
        output.extend(match item["type"].as_str() {
            Some("message") => {
                let end = item["untilByte"].as_u64().map_or(reply.text.len(), |end| end as usize);
                let text =
                    reply.text.get(std::mem::replace(&mut said, end)..end).filter(|text| !text.is_empty());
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
