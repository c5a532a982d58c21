//! What a provider can cache, and what that costs.

use serde_json::{Value, json};

use super::{Canned, Provider, formats::candidate};

#[tokio::test]
async fn cached_tokens_are_counted_at_their_own_price() {
    let details = json!({ "cached_tokens": 600_000, "cache_write_tokens": 200_000 });
    let chat = json!({ "choices": [{ "message": { "content": "Hi." } }], "usage": { "prompt_tokens": 1_000_000, "completion_tokens": 0, "prompt_tokens_details": details } });
    let said = json!([{ "type": "message", "content": [{ "text": "Hi." }] }]);
    let responses = json!({ "output": said, "usage": { "input_tokens": 1_000_000, "output_tokens": 0, "input_tokens_details": details } });
    let usage = json!({ "input_tokens": 200_000, "cache_read_input_tokens": 600_000, "cache_creation_input_tokens": 200_000, "output_tokens": 0 });
    let messages = json!({ "type": "message", "content": [{ "type": "text", "text": "Hi." }], "stop_reason": "end_turn", "usage": usage });
    let usage = json!({ "promptTokenCount": 1_000_000, "cachedContentTokenCount": 600_000, "candidatesTokenCount": 0 });
    let priced = "price = { input = 10, output = 50, cached_input = 0.5, cache_write = 20 }";
    let cases = [
        ("openai", priced.into(), chat.clone(), 6.3),
        ("openai", format!("{priced}\napi = 'responses'"), responses, 6.3),
        ("anthropic", priced.into(), messages.clone(), 6.3),
        ("gemini", priced.into(), candidate(json!([{ "text": "Hi." }]), Some("STOP"), usage), 4.3),
        ("anthropic", "price = { input = 10, output = 50 }".into(), messages, 5.1),
        ("openai", "price = { input = 10, output = 50 }".into(), chat, 10.0),
    ];
    for (provider, settings, reply, cost) in cases {
        let used = json!(
            Provider::new(provider, &settings, vec![Canned::json(200, reply)]).await.run().await
        )["used"]
            .take();
        let spent: f64 = used["cost"].to_string().trim_matches('"').parse().unwrap();
        assert_eq!(
            json!([used["tokens"]["input"], used["tokens"]["cachedInput"], spent]),
            json!([1_000_000, 600_000, cost]),
            "{provider} {settings}"
        );
    }
}

#[tokio::test]
async fn the_system_prompt_is_marked_and_holds_no_time_of_day() {
    let reply = json!({ "type": "message", "content": [{ "type": "text", "text": "Hi." }], "stop_reason": "end_turn" });
    let provider = Provider::new("anthropic", "", vec![Canned::json(200, reply)]).await;
    provider.run().await;
    let body: Value = provider.body(0);
    let system = body["system"][0]["text"].as_str().unwrap();
    assert!(
        system.contains("Today is")
            && !system.as_bytes().windows(2).any(|pair| pair[0] == b':' && pair[1].is_ascii_digit()),
        "{system}"
    );
    assert_eq!(
        json!([body["system"][0]["cache_control"]["type"], body["max_tokens"]]),
        json!(["ephemeral", 32_000])
    );
}
