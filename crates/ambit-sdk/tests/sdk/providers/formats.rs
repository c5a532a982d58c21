use ambit::{Capability, Risk, Tool};
use serde_json::{Value, json};

use super::{API_KEY, Canned, GOAL, Provider};
use crate::support::{Probe, begin, finish, host_of};

const ECHOED: &str = r#"{"name":"é","children":[]}"#;

/// The model calls `probe_echo` with the name `é` and answers "Olá.", for 10 + 2 and 20 + 3 tokens. Returns the
/// second request, which holds the history.
pub(super) async fn converse(
    provider: &str,
    stream: bool,
    replies: [Canned; 2],
    uri: &str,
    (header, prefix): (&str, &str),
) -> Value {
    let api = if uri.ends_with("responses") { "api = 'responses'" } else { "" };
    let settings = format!("stream = {stream}\nmax_output_tokens = 99\nreasoning_effort = 'low'\n{api}");
    let provider = Provider::new(provider, &settings, replies.into()).await;
    let run = begin(&host_of(provider.ambit(), &Probe::new()).await).await;
    let report = json!(run.wait().await.unwrap());
    assert_eq!(
        json!([report["output"], report["used"]["tokens"]]),
        json!(["Olá.", { "input": 30, "output": 5 }]),
        "{report}"
    );
    let (mut events, mut shown) = (run.events().await.unwrap(), String::new());
    while let Some(event) = events.next().await.unwrap() {
        shown += &format!("{event:?}");
    }
    assert!(!shown.contains("SEALED") && !shown.contains(API_KEY));
    let received = provider.received.lock();
    assert_eq!(
        (received[1].uri.as_str(), received[1].headers[header].to_str().unwrap()),
        (uri, &*format!("{prefix}{API_KEY}"))
    );
    assert!(received[1].headers["user-agent"].to_str().unwrap().starts_with("ambit/"));
    received[1].body.clone()
}

pub(super) fn delta(delta: Value, finish: Option<&str>) -> Value {
    json!({ "choices": [{ "index": 0, "delta": delta, "finish_reason": finish }] })
}

fn piece(index: u8, id: Option<&str>, name: Option<&str>, arguments: Value) -> Value {
    delta(
        json!({ "tool_calls": [{ "index": index, "id": id, "function": { "name": name, "arguments": arguments } }] }),
        None,
    )
}

#[tokio::test]
async fn openai() {
    let usage = |input, output| json!({ "prompt_tokens": input, "completion_tokens": output });
    let call = json!({ "id": "c1", "type": "function", "function": { "name": "probe_echo", "arguments": "{\"name\":\"é\"}" } });
    let streamed = [
        Canned::events([
            delta(json!({ "role": "assistant", "content": null, "reasoning_content": "SEALED" }), None),
            piece(0, Some("c1"), Some("probe_echo"), json!("")),
            piece(0, None, None, json!("{\"name\":")),
            piece(0, None, None, json!("\"é\"}")),
            delta(json!({}), Some("tool_calls")),
            json!({ "choices": [], "usage": usage(10, 2) }),
            json!("[DONE]"),
        ]),
        Canned::events([
            delta(json!({ "content": "Ol" }), None),
            delta(json!({ "content": "á." }), Some("stop")),
            json!({ "usage": usage(20, 3) }),
        ]),
    ];
    let whole = |message, usage| {
        Canned::json(
            200,
            json!({ "choices": [{ "message": message, "finish_reason": "stop" }], "usage": usage }),
        )
    };
    let whole = [
        whole(json!({ "content": null, "tool_calls": [call], "reasoning_content": "SEALED" }), usage(10, 2)),
        whole(json!({ "content": "Olá.", "refusal": null }), usage(20, 3)),
    ];
    for (stream, replies) in [(true, streamed), (false, whole)] {
        let body =
            converse("openai", stream, replies, "/v1/chat/completions", ("authorization", "Bearer ")).await;
        let history = json!([
            { "role": "user", "content": GOAL },
            { "role": "assistant", "content": "", "tool_calls": [call], "reasoning_content": "SEALED" },
            { "role": "tool", "tool_call_id": "c1", "content": ECHOED },
        ]);
        assert_eq!(json!(body["messages"].as_array().unwrap()[1..]), history);
        let settings = json!([
            body["messages"][0]["role"],
            body["max_tokens"],
            body.get("stream_options").is_some(),
            body["tools"][0]["function"]["name"]
        ]);
        assert_eq!(settings, json!(["system", 99, stream, "probe_whoami"]));
    }
}

#[tokio::test]
async fn odd_streams_of_calls_give_the_calls_that_were_meant() {
    let (a, b, whoami, echo) = (Some("a"), Some("b"), Some("probe_whoami"), Some("probe_echo"));
    let (open, close, whole) = (json!("{\"name\":"), json!("\"x\"}"), json!("{\"name\":\"x\"}"));
    let (none, named) = (json!(["probe_whoami", "{}"]), json!(["probe_echo", whole]));
    let cases = [
        (vec![piece(0, a, whoami, Value::Null)], json!([none])),
        (vec![piece(0, a, whoami, json!("null"))], json!([none])),
        (
            vec![
                piece(0, a, whoami, json!("")),
                piece(0, b, echo, open.clone()),
                piece(0, None, None, close.clone()),
            ],
            json!([none, named]),
        ),
        (vec![piece(0, a, whoami, Value::Null), piece(0, b, whoami, Value::Null)], json!([none, none])),
        (
            vec![piece(0, None, echo, whole.clone()), piece(0, None, echo, whole.clone())],
            json!([named, named]),
        ),
        (vec![piece(0, a, echo, whole.clone()), piece(0, a, echo, whole.clone())], json!([named, named])),
        (
            vec![
                piece(0, a, echo, open.clone()),
                piece(0, a, echo, close.clone()),
                piece(0, a, echo, json!("")),
            ],
            json!([named]),
        ),
        (
            vec![
                piece(0, a, echo, open.clone()),
                piece(9, b, echo, open),
                piece(0, None, None, close.clone()),
                piece(9, None, None, close),
            ],
            json!([named, named]),
        ),
        (vec![piece(0, a, Some("no such: tool"), json!("{broken"))], json!([["no_such__tool", "{}"]])),
    ];
    for (pieces, expected) in cases {
        let replies = vec![
            Canned::events(pieces.into_iter().chain([json!("[DONE]")])),
            Canned::events([delta(json!({}), Some("stop"))]),
        ];
        let provider = Provider::new("openai", "", replies).await;
        provider.run().await;
        let calls = provider.body(1)["messages"][2]["tool_calls"].as_array().unwrap().clone();
        assert_eq!(
            json!(Vec::from_iter(
                calls.iter().map(|call| [&call["function"]["name"], &call["function"]["arguments"]])
            )),
            expected
        );
        assert!(calls.len() == 1 || calls[0]["id"] != calls[1]["id"]);
    }
}

#[tokio::test]
async fn anthropic() {
    let thought = json!({ "type": "thinking", "thinking": "SEALED", "signature": "SEALED-SIGNATURE" });
    let call = json!({ "type": "tool_use", "id": "toolu_1", "name": "probe_echo", "input": { "name": "é" } });
    let start = |usage| json!({ "type": "message_start", "message": { "content": [], "stop_reason": null, "usage": usage } });
    let block =
        |index, block| json!({ "type": "content_block_start", "index": index, "content_block": block });
    let more = |index, delta| json!({ "type": "content_block_delta", "index": index, "delta": delta });
    let end = |reason, output| json!({ "type": "message_delta", "delta": { "stop_reason": reason }, "usage": { "output_tokens": output } });
    let streamed = [
        Canned::events([
            start(json!({ "input_tokens": 10, "cache_read_input_tokens": 0, "output_tokens": 1 })),
            block(0, json!({ "type": "thinking", "thinking": "" })),
            more(0, json!({ "type": "thinking_delta", "thinking": "SEALED" })),
            more(0, json!({ "type": "signature_delta", "signature": "SEALED-SIGNATURE" })),
            json!({ "type": "ping" }),
            block(1, json!({ "type": "tool_use", "id": "toolu_1", "name": "probe_echo", "input": {} })),
            more(1, json!({ "type": "input_json_delta", "partial_json": "" })),
            more(1, json!({ "type": "input_json_delta", "partial_json": "{\"name\": " })),
            more(1, json!({ "type": "input_json_delta", "partial_json": "\"é\"}" })),
            end("tool_use", 2),
            json!({ "type": "message_stop" }),
        ]),
        Canned::events([
            start(json!({ "input_tokens": 20, "output_tokens": 1 })),
            block(0, json!({ "type": "text", "text": "" })),
            more(0, json!({ "type": "text_delta", "text": "Olá." })),
            end("end_turn", 3),
        ]),
    ];
    let whole = |content, input, output| {
        let usage = json!({ "input_tokens": input, "output_tokens": output });
        Canned::json(
            200,
            json!({ "type": "message", "content": content, "stop_reason": "end_turn", "usage": usage }),
        )
    };
    let whole =
        [whole(json!([thought, call]), 10, 2), whole(json!([{ "type": "text", "text": "Olá." }]), 20, 3)];
    for (stream, replies) in [(true, streamed), (false, whole)] {
        let body = converse("anthropic", stream, replies, "/v1/messages", ("x-api-key", "")).await;
        let history = json!([
            { "role": "user", "content": GOAL },
            { "role": "assistant", "content": [thought, call] },
            { "role": "user", "content": [{ "type": "tool_result", "tool_use_id": "toolu_1", "content": ECHOED, "is_error": false, "cache_control": { "type": "ephemeral" } }] },
        ]);
        assert_eq!(
            json!([
                body["messages"],
                body["max_tokens"],
                body["tools"][0]["input_schema"]["type"],
                body["output_config"]
            ]),
            json!([history, 99, "object", { "effort": "low" }])
        );
    }
}

pub(super) fn candidate(parts: Value, finish: Option<&str>, usage: Value) -> Value {
    json!({ "candidates": [{ "content": { "role": "model", "parts": parts }, "finishReason": finish }], "usageMetadata": usage })
}

#[tokio::test]
async fn gemini() {
    let call = json!({ "functionCall": { "name": "probe_echo", "args": { "name": "é" } }, "thoughtSignature": "SEALED" });
    let usage = json!({ "promptTokenCount": 10, "candidatesTokenCount": 1, "thoughtsTokenCount": 1 });
    let first = candidate(json!([{ "text": "SEALED", "thought": true }, call]), Some("STOP"), usage);
    let last = |text| {
        candidate(
            json!([{ "text": text }]),
            Some("STOP"),
            json!({ "promptTokenCount": 20, "candidatesTokenCount": 3 }),
        )
    };
    let cases = [
        (
            true,
            [
                Canned::events([first.clone()]),
                Canned::events([candidate(json!([{ "text": "Ol" }]), None, json!({})), last("á.")]),
            ],
            "streamGenerateContent?alt=sse",
        ),
        (false, [Canned::json(200, first), Canned::json(200, last("Olá."))], "generateContent"),
    ];
    for (stream, replies, method) in cases {
        let body = converse(
            "gemini",
            stream,
            replies,
            &format!("/v1beta/models/small:{method}"),
            ("x-goog-api-key", ""),
        )
        .await;
        let response =
            json!({ "name": "probe_echo", "response": { "output": ECHOED.parse::<Value>().unwrap() } });
        let history = json!([
            { "role": "user", "parts": [{ "text": GOAL }] },
            { "role": "model", "parts": [call] },
            { "role": "user", "parts": [{ "functionResponse": response }] },
        ]);
        assert_eq!(
            json!([body["contents"], body["generationConfig"]]),
            json!([history, { "maxOutputTokens": 99, "thinkingConfig": { "thinkingLevel": "LOW" } }])
        );
    }
}

#[tokio::test]
async fn ollama() {
    let call = json!({ "function": { "name": "probe_echo", "arguments": { "name": "é" } } });
    let part = |message| json!({ "message": message, "done": false });
    let done = |message, input, output| json!({ "message": message, "done": true, "done_reason": "stop", "prompt_eval_count": input, "eval_count": output });
    let calling = json!({ "role": "assistant", "content": "", "thinking": "SEALED", "tool_calls": [call] });
    let streamed = [
        Canned::lines([part(calling.clone()), done(json!({ "content": "" }), 10, 2)]),
        Canned::lines([part(json!({ "content": "Ol" })), done(json!({ "content": "á." }), 20, 3)]),
    ];
    let whole = [
        Canned::json(200, done(calling.clone(), 10, 2)),
        Canned::json(200, done(json!({ "content": "Olá." }), 20, 3)),
    ];
    for (stream, replies) in [(true, streamed), (false, whole)] {
        let body = converse("ollama", stream, replies, "/api/chat", ("authorization", "Bearer ")).await;
        let history = json!([calling, { "role": "tool", "tool_name": "probe_echo", "content": ECHOED }]);
        assert_eq!(json!(body["messages"].as_array().unwrap()[2..]), history);
        assert_eq!(
            json!([body["stream"], body["truncate"], body["options"], body["think"]]),
            json!([stream, false, { "num_ctx": 32_768, "num_predict": 99 }, "low"])
        );
    }
}

#[derive(serde::Deserialize)]
struct Awkward {}

impl schemars::JsonSchema for Awkward {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Awkward".into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({
            "$defs": { "node": { "type": "object", "properties": { "next": { "$ref": "#/$defs/node" } } } },
            "properties": {
                "node": { "$ref": "#/$defs/node" },
                "note": { "anyOf": [{ "type": "string" }, { "type": "null" }] },
                "tags": { "type": "array" },
                "size": { "type": ["integer", "string", "object"] },
            },
            "oneOf": [{ "properties": { "kind": { "const": "a" } } }, { "properties": { "kind": { "const": "b" } } }],
        })
    }
}

#[tokio::test]
async fn schemas_are_sent_in_a_form_that_each_provider_accepts() {
    let sent = async |provider, pointer: &str| {
        let provider = Provider::new(provider, "", vec![Canned::json(400, json!({}))]).await;
        let awkward = Tool::new("probe.awkward@1", Risk::R0, "Awkward.", async |_: Awkward, _| Ok(()));
        finish(provider.ambit().capability(Capability::new("odd", "1.0.0").tool(awkward))).await;
        provider.body(0).pointer(pointer).cloned()
    };
    let portable = json!({ "type": "object", "properties": {
        "node": { "type": "object", "properties": { "next": { "type": "object" } }, "additionalProperties": false },
        "note": { "anyOf": [{ "type": "string" }, { "type": "null" }] },
        "tags": { "type": "array", "items": {} },
        "size": { "type": ["integer", "string", "object"] },
        "kind": { "anyOf": [{ "const": "a" }, { "const": "b" }] },
    }});
    for (provider, pointer) in
        [("openai", "function/parameters"), ("ollama", "function/parameters"), ("anthropic", "input_schema")]
    {
        assert_eq!(sent(provider, &format!("/tools/0/{pointer}")).await.unwrap(), portable);
    }
    let narrow = json!({ "type": "object", "required": [], "properties": {
        "node": { "type": "object", "required": [], "properties": { "next": { "type": "string", "description": "A JSON object, as text." } } },
        "note": { "type": "string", "nullable": true },
        "tags": { "type": "array", "items": { "type": "string" } },
        "size": { "anyOf": [{ "type": "integer" }, { "type": "string" }] },
        "kind": { "anyOf": [{ "type": "string", "enum": ["a"] }, { "type": "string", "enum": ["b"] }] },
    }});
    assert_eq!(sent("gemini", "/tools/0/functionDeclarations/0/parameters").await.unwrap(), narrow);
    assert_eq!(sent("gemini", "/tools/0/functionDeclarations/1/parameters").await, None, "it takes nothing");
}
