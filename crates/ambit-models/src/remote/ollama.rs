//! Ollama's own chat API.

use ambit_core::{json_size, run::Finish};
use ambit_engine::{Message, Prompt};
use serde_json::{Value, json};

use super::{
    Fault, Wire,
    heard::{Call, Heard, extend, set_aside},
    items, legal_arguments, openai, some, without_nulls,
};
use crate::ModelSpec;

/// Its own default may be 4,096 tokens, and older versions cut a longer prompt whatever `truncate` says.
const LEAST_CONTEXT: usize = 32_768;
const MOST_CONTEXT: usize = 262_144;
const ROOM_FOR_A_REPLY: usize = 4096;
/// Fewer than any common text has.
const BYTES_A_TOKEN: usize = 2;

pub(super) struct Ollama;

impl Wire for Ollama {
    fn home(&self) -> &'static str {
        "http://127.0.0.1:11434/api"
    }

    fn route(&self, _: &ModelSpec) -> (Vec<String>, Option<&'static str>) {
        (vec!["chat".into()], None)
    }

    fn body(&self, spec: &ModelSpec, prompt: Prompt<'_>) -> Value {
        let system = json!({ "role": "system", "content": prompt.instructions });
        let messages = Vec::from_iter([system].into_iter().chain(prompt.messages.iter().flat_map(messages)));
        let tools = some(prompt.tools.iter().map(openai::function));
        // Each new size loads the model again, so it grows by doubling.
        let reply = spec.max_output_tokens.map_or(ROOM_FOR_A_REPLY, |limit| limit.get() as usize);
        let needed = json_size(&(&messages, &tools)) / BYTES_A_TOKEN + reply;
        let context =
            spec.num_ctx.map_or(needed.clamp(LEAST_CONTEXT, MOST_CONTEXT).next_power_of_two(), |size| {
                size.get() as usize
            });
        json!({
            "model": spec.model,
            "messages": messages,
            "tools": tools,
            "think": spec.reasoning_effort.as_deref().map(|effort| if effort == "none" { json!(false) } else { json!(effort) }),
            "stream": spec.streams(),
            // It would otherwise drop the oldest messages, and say nothing.
            "truncate": false,
            "shift": false,
            "options": without_nulls(json!({ "num_ctx": context, "num_predict": spec.max_output_tokens, "temperature": spec.temperature })),
        })
    }

    fn hear(&self, chunk: &Value, heard: &mut Heard<'_>) -> Result<(), Fault> {
        let message = &chunk["message"];
        heard.say(&message["content"]);
        extend(&mut heard.reasoning, &message["thinking"]);
        heard.calls.extend(items(&message["tool_calls"]).iter().map(|call| Call {
            arguments: call["function"]["arguments"].clone(),
            ..Call::new(&call["id"], &call["function"]["name"])
        }));
        heard.count(chunk["prompt_eval_count"].as_u64(), chunk["eval_count"].as_u64());
        if chunk["done"] == true {
            heard.end(if chunk["done_reason"] == "length" { Finish::Length } else { Finish::Whole });
        }
        Ok(())
    }
}

fn messages(message: &Message) -> Vec<Value> {
    match message {
        Message::User(text) => vec![json!({ "role": "user", "content": text })],
        Message::Assistant(reply) => {
            let calls = reply
                .calls
                .iter()
                .map(|call| json!({ "function": { "name": call.tool, "arguments": legal_arguments(call) } }));
            let turn = json!({ "role": "assistant", "content": reply.text, "thinking": set_aside(reply).0, "tool_calls": some(calls) });
            vec![without_nulls(turn)]
        }
        Message::Results(results) => results
            .iter()
            .map(|result| json!({ "role": "tool", "tool_name": result.tool, "content": result.content }))
            .collect(),
        _ => Vec::new(),
    }
}
