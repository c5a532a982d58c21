//! OpenAI's Responses API.

use serde_json::{Value, json};

use super::{Canned, GOAL, Provider, formats::converse};
use crate::support::outcome;

fn message(text: &str, phase: &str) -> Value {
    json!({ "type": "message", "id": "msg_1", "role": "assistant", "phase": phase, "content": [{ "type": "output_text", "text": text }] })
}

fn response(output: &[Value], input: u32, written: u32) -> Value {
    json!({ "object": "response", "status": "completed", "error": null, "output": output, "usage": { "input_tokens": input, "output_tokens": written } })
}

fn streamed(response: Value) -> Canned {
    let events = response["output"].as_array().unwrap().iter().flat_map(|item| {
        let letters = item["content"][0]["text"].as_str().unwrap_or_default().chars();
        let deltas = letters.map(|letter| json!({ "type": "response.output_text.delta", "delta": letter }));
        deltas.chain([json!({ "type": "response.output_item.done", "item": item })])
    });
    let end =
        json!({ "type": format!("response.{}", response["status"].as_str().unwrap()), "response": response });
    Canned::events(events.chain([end]))
}

fn thought() -> Value {
    json!({ "type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "SEALED" })
}

fn call() -> Value {
    json!({ "type": "function_call", "call_id": "c1", "name": "probe_echo", "arguments": "{\"name\":\"é\"}" })
}

#[tokio::test]
async fn nothing_is_stored_and_each_item_goes_back_in_its_place() {
    let stored_only = json!({ "type": "reasoning", "id": "rs_2", "summary": [] });
    let turns = [
        response(&[thought(), message("Já vou.", "commentary"), stored_only, call()], 10, 2),
        response(&[message("Olá.", "final_answer")], 20, 3),
    ];
    for (stream, replies) in
        [(true, turns.clone().map(streamed)), (false, turns.map(|turn| Canned::json(200, turn)))]
    {
        let body = converse("openai", stream, replies, "/v1/responses", ("authorization", "Bearer ")).await;
        let said = json!({ "role": "assistant", "content": "Já vou.", "phase": "commentary" });
        let input = body["input"].as_array().unwrap();
        assert_eq!(input[..4], [json!({ "role": "user", "content": GOAL }), thought(), said, call()]);
        assert_eq!(
            json!([input[4]["type"], input[4]["call_id"], input.len()]),
            json!(["function_call_output", "c1", 5])
        );
        assert_eq!(
            json!([
                body["store"],
                body["tools"][0]["strict"],
                body["max_output_tokens"],
                body["reasoning"]["effort"]
            ]),
            json!([false, false, 99, "low"])
        );
    }
}

#[tokio::test]
async fn each_ending_has_its_outcome() {
    let ended = |changes: Value| {
        let mut ended = response(&[call()], 1, 1);
        ended.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        streamed(ended)
    };
    let cut = |reason| ended(json!({ "status": "incomplete", "incomplete_details": { "reason": reason } }));
    let failed = |code| ended(json!({ "status": "failed", "error": { "code": code, "message": "No." } }));
    let cases = [
        (cut("max_output_tokens"), "model_length"),
        (cut("content_filter"), "model_refused"),
        (
            ended(
                json!({ "output": [{ "type": "message", "content": [{ "type": "refusal", "refusal": "No." }] }] }),
            ),
            "model_refused",
        ),
        (failed("server_error"), "model_unavailable"),
        (failed("invalid_prompt"), "model_rejected"),
        (
            Canned::events([
                json!({ "type": "error", "code": "context_length_exceeded", "message": "Long." }),
            ]),
            "context_overflow",
        ),
        (
            Canned::events([json!({ "type": "response.output_item.done", "item": call() })]),
            "model_stream_cut",
        ),
    ];
    for (reply, expected) in cases {
        let provider = Provider::new("openai", "api = 'responses'\nmax_retries = 0", vec![reply]).await;
        assert_eq!((outcome(&provider.run().await).as_str(), provider.requests()), (expected, 1));
    }
}

#[tokio::test]
async fn reasoning_that_cannot_be_decrypted_is_dropped() {
    let replies = vec![
        streamed(response(&[thought(), call()], 1, 1)),
        Canned::json(
            400,
            json!({ "error": { "message": "The encrypted content for item rs_1 could not be verified." } }),
        ),
        streamed(response(&[message("Done.", "final_answer")], 1, 1)),
    ];
    let provider = Provider::new("openai", "api = 'responses'", replies).await;
    assert_eq!(outcome(&provider.run().await), "completed");
    assert_eq!([1, 2].map(|request| provider.body(request).to_string().contains("SEALED")), [true, false]);
}
