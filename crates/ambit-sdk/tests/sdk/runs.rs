//! The `/runs` routes.

use std::time::{Duration, Instant};

use ambit::model::{Reply as Turn, ToolCall};
use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};

use crate::support::{KEY, Puppet, Reply, Served, eventually, helper, with_keys};

const STAFF_KEY: &str = "staff-0123456789abcdefghijklmnopqrstuvwxyz";

async fn serve(settings: &str, model: Puppet) -> Served {
    let staff = format!(
        "{settings}\nserver.rate_limit = 0\n[[auth.keys]]\nkey = '{STAFF_KEY}'\nuser = 's'\nroles = ['auditor', 'operator']\ndelegate = true"
    );
    Served::new(
        with_keys(&staff)
            .model("m", model)
            .agent(helper().roles(["reader"]).may_ask(Duration::from_hours(1))),
    )
    .await
}

fn asking() -> Puppet {
    let ask =
        ToolCall::new("ask_user", json!({ "question": "Which?", "schema": { "enum": ["red", "blue"] } }));
    Puppet::new([Turn::calls([ask]), Turn::text("Blue it is.")])
}

fn post(served: &Served, path: &str, body: Value) -> RequestBuilder {
    served.request(Method::POST, path).body(body.to_string())
}

/// The run's path.
async fn start(served: &Served) -> String {
    let reply =
        Reply::to(post(served, "/runs", json!({ "agent": "helper", "goal": "Go." })).bearer_auth(KEY)).await;
    assert_eq!((reply.status, &reply.json["status"]), (202, &json!("running")));
    format!("/{}", reply.header("location"))
}

async fn until(served: &Served, run: &str, status: &str) -> Value {
    let get = async || Reply::to(served.get(run).bearer_auth(KEY)).await.ok();
    eventually(async || get().await["status"] == status).await;
    get().await
}

fn data(stream: &str) -> Vec<Value> {
    stream.lines().filter_map(|line| line.strip_prefix("data: ")).map(|data| data.parse().unwrap()).collect()
}

#[tokio::test]
async fn events_stream_through_a_wait_to_the_end_and_resume_from_any_id() {
    let served = serve("", asking()).await;
    let run = start(&served).await;
    let events = || served.get(&format!("{run}/events")).bearer_auth(KEY);
    let live = tokio::spawn(Reply::to(events()));
    let question = until(&served, &run, "waiting_for_input").await["question"].take();
    let answer = |body| Reply::to(post(&served, &format!("{run}/answer"), body).bearer_auth(KEY));
    answer(json!({ "answer": "green" })).await.refused(400, "invalid_arguments");
    answer(json!({ "answer": "blue", "questionId": 7 })).await.refused(409, "no_open_question");
    answer(json!({ "answer": "blue", "questionId": question["id"] })).await.ok();

    let (live, ended) = (live.await.unwrap(), until(&served, &run, "completed").await);
    assert_eq!((live.header("content-type"), &ended["output"]), ("text/event-stream", &json!("Blue it is.")));
    let all = data(&live.text);
    assert_eq!(json!(all.iter().map(|event| &event["type"]).collect::<Vec<_>>()), ended["eventTypes"]);
    for last in 0..all.len() {
        assert!(live.text.contains(&format!("id: {last}\n")));
        assert_eq!(data(&Reply::to(events().header("last-event-id", last)).await.text), all[last + 1..]);
    }
    Reply::to(events().header("last-event-id", "x")).await.refused(400, "malformed_request");
}

#[tokio::test]
async fn text_streams_on_request_and_a_shutdown_ends_the_stream_and_is_clean() {
    let served = serve("", Puppet::new([])).await;
    let run = start(&served).await;
    let mut stream = served.get(&format!("{run}/events?text=true")).bearer_auth(KEY).send().await.unwrap();
    let mut text = String::new();
    while !text.contains("Let me") {
        text += str::from_utf8(&stream.chunk().await.unwrap().unwrap()).unwrap();
    }
    assert_eq!(data(&text)[2], json!({ "type": "Text", "offset": 0, "text": "Let me" }));
    served.shut_down().2.await.unwrap().unwrap();
    stream.text().await.unwrap();
}

#[tokio::test]
async fn each_right_over_a_run_belongs_to_whom_the_manual_says() {
    let served = serve("", asking()).await;
    let run = start(&served).await;
    until(&served, &run, "waiting_for_input").await;
    let by = async |tenant: &str, role: &str, verb: &str| {
        let request = match verb {
            "/answer" => post(&served, &format!("{run}{verb}"), json!({ "answer": "red" })),
            "/cancel" | "/erase" => served.request(Method::POST, &format!("{run}{verb}")),
            _ => served.get(&format!("{run}{verb}")),
        };
        Reply::to(request.bearer_auth(STAFF_KEY).header("ambit-tenant", tenant).header("ambit-roles", role))
            .await
    };
    for verb in ["", "/events", "/artifacts", "/evidence", "/answer", "/cancel", "/erase"] {
        by("b", "auditor,operator", verb).await.refused(404, "unknown_run");
        by("a", "", verb).await.refused(404, "unknown_run");
    }
    by("a", "auditor", "").await.ok();
    for (role, verb) in
        [("auditor", "/answer"), ("auditor", "/cancel"), ("auditor", "/erase"), ("operator", "/answer")]
    {
        by("a", role, verb).await.refused(403, "not_permitted");
    }
    by("a", "operator", "/erase").await.refused(409, "run_not_ended");
    assert_eq!(by("a", "operator", "/cancel").await.ok()["status"], "cancelled");
    Reply::to(post(&served, &format!("{run}/erase"), Value::Null).bearer_auth(KEY))
        .await
        .refused(403, "not_permitted");

    let evidence = by("a", "auditor", "/evidence").await.ok();
    assert_eq!(by("a", "operator", "/erase").await.ok()["erased"], true);
    assert_eq!(by("a", "auditor", "/evidence").await.ok(), evidence);
    assert_eq!(until(&served, &run, "cancelled").await["user"], Value::Null, "its user still finds it");
    assert!(!by("a", "auditor", "/events").await.text.contains("Which?"));
}

#[tokio::test]
async fn runs_are_listed_in_pages_and_bad_requests_start_none() {
    let served = serve("", Puppet::calling(&[])).await;
    let bodies = [
        (KEY, json!({ "agent": "helper" }), 400, "invalid_arguments"),
        (KEY, json!({ "agent": "helper", "goal": "Go.", "tenant": "b" }), 400, "invalid_arguments"),
        (KEY, json!({ "agent": "other", "goal": "Go." }), 404, "unknown_agent"),
        (STAFF_KEY, json!({ "agent": "helper", "goal": "Go." }), 403, "policy_denied"),
    ];
    for (key, body, status, reason) in bodies {
        Reply::to(post(&served, "/runs", body).bearer_auth(key)).await.refused(status, reason);
    }
    let (older, newer) = (start(&served).await, start(&served).await);
    let list = |query: String| Reply::to(served.get(&format!("/runs?{query}")).bearer_auth(KEY));
    let first = list("limit=1".into()).await.ok();
    let second = list(format!("cursor={}", first["nextCursor"].as_str().unwrap())).await.ok();
    let path = |page: &Value| format!("/runs/{}", page["runs"][0]["runId"].as_str().unwrap());
    assert_eq!(
        (path(&first), path(&second), &second["nextCursor"], &second["runs"][1]),
        (newer, older, &Value::Null, &Value::Null)
    );
    list("limit=many".into()).await.refused(400, "malformed_request");
    Reply::to(served.get("/runs/%00").bearer_auth(KEY)).await.refused(404, "unknown_run");
}

#[tokio::test]
async fn runs_past_the_limit_wait_their_turn_and_then_are_refused() {
    let model = Puppet::new([]);
    let served = serve("server.max_concurrent_runs = 1\nserver.max_queued_runs = 1", model.clone()).await;
    let (first, _second) = (start(&served).await, start(&served).await);
    let third = post(&served, "/runs", json!({ "agent": "helper", "goal": "Go." }));
    Reply::to(third.bearer_auth(KEY)).await.refused(503, "queue_full");
    Reply::to(served.call("probe_whoami")).await.ok();
    assert_eq!(model.shown().len(), 1);
    Reply::to(post(&served, &format!("{first}/cancel"), Value::Null).bearer_auth(KEY)).await.ok();
    eventually(async || model.shown().len() == 2).await;
}

#[tokio::test]
async fn event_streams_cannot_take_every_connection() {
    let served = serve("server.max_connections = 8", Puppet::new([])).await;
    let run = start(&served).await;
    let events = || served.get(&format!("{run}/events")).bearer_auth(KEY);
    let open = [events().send().await.unwrap(), events().send().await.unwrap()];
    Reply::to(events()).await.refused(503, "too_many_streams");
    drop(open);
    eventually(async || events().send().await.unwrap().status() == 200).await;
}

#[tokio::test]
async fn a_start_waits_for_the_run_as_long_as_its_caller_prefers() {
    let served = serve("", Puppet::calling(&[&["probe_hold"]])).await;
    let start = async |preference| {
        let request = post(&served, "/runs", json!({ "agent": "helper", "goal": "Go." })).bearer_auth(KEY);
        Reply::to(request.header("prefer", preference).header("idempotency-key", preference)).await.json["status"].take()
    };
    let began = Instant::now();
    assert_eq!([start("wait=1").await, start("wait=soon").await], ["running"; 2]);
    assert!((1..5).contains(&began.elapsed().as_secs()));

    let release = async {
        served.probe.until_begun(3).await;
        (0..3).for_each(|_| served.probe.release());
    };
    let (new, repeated, ()) = tokio::join!(start("respond-async, Wait = 60"), start("wait=1"), release);
    assert_eq!([new, repeated], ["completed"; 2]);
}
