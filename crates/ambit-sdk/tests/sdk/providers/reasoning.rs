//! What providers want back of a model's reasoning.

use serde_json::{Value, json};

use super::{Canned, Provider, formats::delta};
use crate::support::outcome;

fn rejection(message: &str) -> Canned {
    Canned::json(400, json!({ "error": { "message": message } }))
}

fn calling() -> Value {
    let call = json!({ "index": 0, "id": "a", "function": { "name": "probe_whoami", "arguments": "{}" } });
    delta(json!({ "tool_calls": [call] }), Some("tool_calls"))
}

#[tokio::test]
async fn anthropics_thoughts_go_back_in_their_places_until_it_calls_them_void() {
    let thought = |text| json!({ "type": "thinking", "thinking": text, "signature": "s" });
    let call = |id| json!({ "type": "tool_use", "id": id, "name": "probe_whoami", "input": {} });
    let text = |text| json!({ "type": "text", "text": text });
    let content = json!([thought("1"), text("É"), call("a"), thought("2"), text("B"), call("b")]);
    let replies = vec![
        Canned::json(200, json!({ "type": "message", "content": content, "stop_reason": "tool_use" })),
        rejection("messages.1.content.0: Invalid `signature` in `thinking` block."),
    ];
    let provider = Provider::new("anthropic", "stream = false", replies).await;
    assert_eq!((outcome(&provider.run().await).as_str(), provider.requests()), ("model_rejected", 3));
    assert_eq!(provider.body(1)["messages"][1]["content"], content);
    assert_eq!(
        provider.body(2)["messages"][1]["content"],
        json!([text("É"), call("a"), text("B"), call("b")])
    );
}

#[tokio::test]
async fn a_turn_gets_empty_reasoning_only_once_that_is_demanded() {
    let replies =
        vec![Canned::events([calling()]), rejection("The `reasoning_content` must be passed back.")];
    let provider = Provider::new("openai", "reasoning_effort = 'low'", replies).await;
    assert_eq!((outcome(&provider.run().await).as_str(), provider.requests()), ("model_rejected", 3));
    let sent = [1, 2].map(|request| provider.body(request)["messages"][2].get("reasoning_content").cloned());
    assert_eq!(sent, [None, Some(json!(""))]);
    assert_eq!(provider.body(0)["reasoning_effort"], "low");
}

#[tokio::test]
async fn streamed_details_go_back_whole() {
    let encrypted = json!({ "type": "reasoning.encrypted", "index": 0, "data": "AA" });
    let pieces = [
        json!({ "type": "reasoning.text", "index": 0, "text": "Wh" }),
        json!({ "type": "reasoning.text", "index": 0, "text": "o?" }),
        json!({ "type": "reasoning.text", "index": 0, "signature": "s" }),
        encrypted.clone(),
        encrypted.clone(),
    ];
    let events = pieces.map(|piece| delta(json!({ "reasoning_details": [piece] }), None));
    let replies = vec![Canned::events(events.into_iter().chain([calling()])), rejection("")];
    let provider = Provider::new("openai", "", replies).await;
    provider.run().await;
    let whole = json!({ "type": "reasoning.text", "index": 0, "text": "Who?", "signature": "s" });
    assert_eq!(provider.body(1)["messages"][2]["reasoning_details"], json!([whole, encrypted, encrypted]));
}
