use std::time::Duration;

use serde_json::{Value, json};

use super::{
    API_KEY, Canned, Provider,
    formats::{candidate, delta},
};
use crate::support::outcome;

fn complaint(status: u16, message: &str) -> Canned {
    Canned::json(status, json!({ "error": { "message": message } }))
}

fn answer() -> Canned {
    Canned::events([delta(json!({ "content": "Fine." }), Some("stop"))])
}

#[tokio::test]
async fn each_way_that_a_reply_goes_wrong_has_its_own_outcome_and_runs_no_call() {
    let call = delta(
        json!({ "tool_calls": [{ "index": 0, "id": "a", "function": { "name": "probe_whoami", "arguments": "{}" } }] }),
        None,
    );
    let stop =
        |reason| Canned::events([json!({ "type": "message_delta", "delta": { "stop_reason": reason } })]);
    let finish = |reason| Canned::events([candidate(json!([]), Some(reason), Value::Null)]);
    let cases = [
        ("openai", Canned::events([call.clone()]), "model_stream_cut"),
        ("openai", Canned::of("application/json", "{\"choices\": [".into()), "model_stream_cut"),
        ("openai", Canned { hangs: true, ..Canned::events([call.clone()]) }, "model_timeout"),
        ("openai", Canned::events([call.clone(), delta(json!({}), Some("length"))]), "model_length"),
        ("openai", Canned::events([delta(json!({ "refusal": "No." }), Some("stop"))]), "model_refused"),
        ("openai", Canned::events([call, delta(json!({}), Some("content_filter"))]), "model_refused"),
        ("openai", Canned::events([delta(json!({ "content": "Hal" }), Some("abort"))]), "model_stream_cut"),
        ("openai", Canned::events([json!("[DONE]")]), "model_stream_cut"),
        ("openai", Canned::events([delta(json!({}), Some("tool_calls"))]), "model_reply_malformed"),
        ("anthropic", stop("pause_turn"), "model_reply_malformed"),
        ("openai", Canned::of("text/html", "<h1>Welcome</h1>".into()), "model_reply_malformed"),
        (
            "openai",
            Canned::of("text/event-stream", format!(":{}\n", "x".repeat(1023)).repeat(33 * 1024)),
            "model_reply_too_large",
        ),
        ("openai", complaint(400, "This model's maximum context length is 8 tokens."), "context_overflow"),
        ("openai", complaint(401, &format!("Incorrect API key provided: {API_KEY}")), "model_rejected"),
        (
            "openai",
            Canned { status: 307, header: ("location", "/elsewhere".into()), ..answer() },
            "model_rejected",
        ),
        ("openai", complaint(429, "Slow down."), "model_rate_limited"),
        ("openai", complaint(503, "Overloaded."), "model_unavailable"),
        ("anthropic", Canned::events([json!({ "type": "message_start" })]), "model_stream_cut"),
        (
            "anthropic",
            Canned::events([json!({ "type": "error", "error": { "type": "overloaded_error" } })]),
            "model_unavailable",
        ),
        ("anthropic", stop("max_tokens"), "model_length"),
        ("anthropic", stop("refusal"), "model_refused"),
        ("anthropic", stop("model_context_window_exceeded"), "context_overflow"),
        ("anthropic", complaint(400, "prompt is too long: 9 tokens > 8 maximum"), "context_overflow"),
        (
            "gemini",
            Canned::events([candidate(json!([{ "text": "Hel" }]), None, Value::Null)]),
            "model_stream_cut",
        ),
        ("gemini", finish("MAX_TOKENS"), "model_length"),
        ("gemini", finish("SAFETY"), "model_refused"),
        ("gemini", finish("MALFORMED_FUNCTION_CALL"), "model_reply_malformed"),
        (
            "gemini",
            Canned::events([json!({ "promptFeedback": { "blockReason": "OTHER" } })]),
            "model_refused",
        ),
        (
            "gemini",
            complaint(400, "The input token count (9) exceeds the maximum number of tokens allowed (8)."),
            "context_overflow",
        ),
        (
            "ollama",
            Canned::lines([json!({ "message": { "content": "Hel" }, "done": false })]),
            "model_stream_cut",
        ),
        ("ollama", Canned::lines([json!({ "done": true, "done_reason": "length" })]), "model_length"),
        (
            "ollama",
            Canned::json(400, json!({ "error": "the input length exceeds the context length" })),
            "context_overflow",
        ),
    ];
    for (provider, reply, expected) in cases {
        let settings = if reply.hangs { "max_retries = 0\ntimeout_ms = 100" } else { "max_retries = 0" };
        let provider = Provider::new(provider, settings, vec![reply]).await;
        let report = provider.run().await;
        assert_eq!((outcome(&report).as_str(), provider.requests()), (expected, 1));
        assert!(
            !report.event_types().contains(&"ToolCallRequested")
                && !json!(report).to_string().contains(API_KEY)
        );
    }
}

#[tokio::test]
async fn a_retry_waits_as_long_as_it_is_asked_to_and_otherwise_backs_off() {
    let later = |wait: String| Canned { header: ("retry-after", wait), ..complaint(429, "") };
    let replies = vec![
        later("1".into()),
        Canned::events([delta(json!({ "content": "Lost" }), None)]),
        later("Sat, 01 Jan 2000 00:00:00 GMT".into()),
        answer(),
    ];
    let provider = Provider::new("openai", "", replies).await;
    assert_eq!(provider.run().await.output(), Some(&json!("Fine.")));
    let pauses: Vec<_> = provider.received.lock().windows(2).map(|pair| pair[1].at - pair[0].at).collect();
    assert!(
        pauses[0] >= Duration::from_secs(1)
            && pauses[1] >= Duration::from_millis(750)
            && pauses[2] < Duration::from_millis(1500),
        "{pauses:?}"
    );
}

#[tokio::test]
async fn retries_are_bounded_and_spent_only_where_they_can_help() {
    let after = |wait: &str| Canned { header: ("retry-after", wait.into()), ..complaint(503, "") };
    let no_quota = Canned::json(429, json!({ "error": { "code": "insufficient_quota" } }));
    for (reply, requests) in [(after("0"), 3), (after("3600"), 1), (complaint(400, ""), 1), (no_quota, 1)] {
        let provider = Provider::new("openai", "max_retries = 2", vec![reply]).await;
        assert!(provider.run().await.error().is_some());
        assert_eq!(provider.requests(), requests);
    }
}

#[tokio::test]
async fn geminis_delay_is_read_from_its_complaint() {
    for (delay, requests) in [("0.01s", 2), ("3600s", 1)] {
        let details = json!([{ "violations": [] }, { "retryDelay": delay }]);
        let limited = Canned::json(429, json!({ "error": { "message": "Slow down.", "details": details } }));
        let provider = Provider::new("gemini", "max_retries = 1", vec![limited]).await;
        assert_eq!(
            (outcome(&provider.run().await).as_str(), provider.requests()),
            ("model_rate_limited", requests)
        );
    }
}

#[tokio::test]
async fn gemini_is_asked_to_continue_and_its_other_reasons_are_not_retried() {
    let part = |text: &str, reason: &str| {
        let mut part = candidate(
            json!([{ "text": text }]),
            Some(reason),
            json!({ "promptTokenCount": 10, "candidatesTokenCount": 1 }),
        );
        part["candidates"][0]["continuationToken"] = text.into();
        Canned::events([part])
    };
    let provider = Provider::new("gemini", "", vec![part("Ol", "CONTINUATION"), part("á.", "STOP")]).await;
    let report = json!(provider.run().await);
    assert_eq!(
        json!([report["output"], report["used"]["tokens"]]),
        json!(["Olá.", { "input": 20, "output": 2 }])
    );
    assert_eq!(provider.body(1)["continuationToken"], "Ol");

    let cases = [
        ("CONTINUATION", "model_length", 17),
        ("ESCALATION", "model_refused", 1),
        ("PUP_LIMITED_DISABLED", "model_rejected", 1),
    ];
    for (reason, expected, requests) in cases {
        let provider = Provider::new("gemini", "", vec![part("x", reason)]).await;
        assert_eq!((outcome(&provider.run().await).as_str(), provider.requests()), (expected, requests));
    }
}

#[tokio::test]
async fn a_refused_temperature_is_named() {
    let refusal = complaint(400, "`temperature` is deprecated for this model.");
    let report = Provider::new("anthropic", "temperature = 0.2", vec![refusal]).await.run().await;
    assert!(report.error().unwrap().message().contains("`temperature`"));
}
