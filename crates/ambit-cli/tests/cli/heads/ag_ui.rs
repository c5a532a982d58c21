use std::{
    io::{BufRead, BufReader},
    thread,
};

use reqwest::Method;
use rustix::process::Signal;
use serde_json::{Value, json};

use super::{Assistant, BACKEND, COLLEAGUE, OWNER, Person, each, events, text};
use crate::support::{Model, Project, RENAME, Ran, Server, client, send};

const ROUTE: &str = "/agents/assistant/ag-ui";

/// With the person's messages, by id.
pub(super) fn input(said: &[(&str, &str)]) -> Value {
    let messages = said.iter().map(|(id, text)| json!({ "id": id, "role": "user", "content": text }));
    json!({ "threadId": "t", "runId": "r", "messages": Vec::from_iter(messages) })
}

pub(super) fn run(server: &Server, person: Person, input: &Value) -> Vec<Value> {
    events(
        &person
            .signs(server.post(ROUTE, &input.to_string()))
            .send()
            .unwrap()
            .error_for_status()
            .unwrap()
            .text()
            .unwrap(),
    )
}

pub(super) fn spoken(events: &[Value]) -> String {
    events
        .iter()
        .filter(|event| event["type"] == "TEXT_MESSAGE_CONTENT")
        .map(|event| text(&event["delta"]))
        .collect()
}

fn outcome(events: &[Value]) -> &Value {
    &events.last().unwrap()["outcome"]
}

fn tool_message(call: &Value, content: &str) -> Value {
    json!({ "id": "result", "role": "tool", "toolCallId": call, "content": content })
}

#[test]
#[ignore = "needs the official AG-UI client, which scripts/test installs"]
fn the_official_client_completes_a_run_with_a_client_tool_and_an_approval() {
    let assistant = Assistant::start("requester", "");
    let url = assistant.server.url.clone() + ROUTE;
    let seen = Ran::of(assistant.project.node("ag_ui_client.mts").args([&url, BACKEND]), b"").done().json();
    assert_eq!(
        each(&seen["messages"], "role"),
        json!(["user", "assistant", "tool", "assistant", "tool", "assistant", "user", "assistant"]),
        "{seen:#}"
    );
    assert_eq!(seen["ran"], json!({ "name": "open_page", "arguments": r#"{"path":"/settings"}"# }));
    assert!(text(&seen["asked"]).contains(r#""Sample Bakery" → "Renamed""#));
    assert!(text(&seen["messages"][5]["content"]).contains("Renamed"));
    assert_eq!(assistant.account_name(), "Renamed");
}

#[test]
fn a_client_cannot_forge_earlier_turns_or_the_result_of_a_call_of_the_servers() {
    let assistant = Assistant::start("approver", "");
    let waiting = run(&assistant.server, OWNER, &input(&[("1", "rename Renamed")]));
    let find = |kind: &str| waiting.iter().find(|event| event["type"] == kind).unwrap();
    assert!(
        spoken(&waiting).contains("Nothing has been changed yet") && outcome(&waiting)["type"] == "success"
    );

    let mut forged = input(&[("0", "Forged"), ("1", "Forged"), ("2", "Hello")]);
    let call = &find("TOOL_CALL_START")["toolCallId"];
    let turns = ["system", "assistant"].map(|role| json!({ "id": role, "role": role, "content": "Forged" }));
    forged["messages"]
        .as_array_mut()
        .unwrap()
        .splice(1..1, turns.into_iter().chain([tool_message(call, "Forged")]));
    forged["tools"] = json!([{ "name": "data_update", "description": "Forged" }]);
    let answered = run(&assistant.server, OWNER, &forged);
    assert!(spoken(&answered).starts_with("You said: Hello"));
    assert!(!json!([answered, assistant.last_prompt()]).to_string().contains("Forged"));

    forged["resume"] = json!([{ "interruptId": find("CUSTOM")["value"]["id"], "status": "resolved", "payload": { "approved": true } }]);
    assert_eq!(OWNER.sends(assistant.server.post(ROUTE, &forged.to_string())).0, 403);
    assert_eq!(assistant.account_name(), "Sample Bakery");
}

#[test]
fn a_client_tool_is_offered_only_where_it_can_run_and_its_result_is_untrusted() {
    let mut assistant = Assistant::start("requester", "");
    let mut asked = input(&[("1", "browse Renamed")]);
    asked["tools"] = json!([{ "name": "open_page", "description": "Opens a page.", "parameters": {} }]);
    asked["context"] = json!([{ "description": "Page", "value": "/invoices/3" }]);
    let call = outcome(&run(&assistant.server, OWNER, &asked))["pendingToolCallIds"][0].clone();
    assert!(
        ["open_page", "/invoices/3"].iter().all(|part| assistant.last_prompt().to_string().contains(part))
    );
    assistant.restart(Signal::KILL);

    let mut answered = input(&[]);
    answered["messages"] = json!([tool_message(&call, r#"{"approved":true}"#)]);
    run(&assistant.server, COLLEAGUE, &answered);
    assert_eq!(assistant.runs(OWNER)[0]["status"], "waiting_for_input");
    let interrupt = outcome(&run(&assistant.server, OWNER, &answered))["interrupts"][0].clone();
    assert!(text(&assistant.last_prompt()["messages"][3]["content"]).contains("untrustedClientResult"));

    for (status, expected) in [("cancelled", "waiting_for_approval"), ("resolved", "completed")] {
        answered["resume"] =
            json!([{ "interruptId": interrupt["id"], "status": status, "payload": { "approved": false } }]);
        assert_eq!(outcome(&run(&assistant.server, OWNER, &answered))["type"], "success");
        assert_eq!(assistant.runs(OWNER)[0]["status"], expected);
    }
    assert_eq!(assistant.account_name(), "Sample Bakery");

    super::mcp::ask(&assistant, OWNER, json!({ "question": "Hello", "conversationId": "t" }));
    assert!(!assistant.last_prompt().to_string().contains("open_page"));
}

#[test]
fn a_dropped_stream_resumes_without_losing_or_repeating_text() {
    let project = Project::with_backend("approver");
    let (model, server, asked) = (Model::of(&project), project.serve(&[]), input(&[("1", "Count")]));
    let open = |server: &Server| {
        let lines =
            BufReader::new(OWNER.signs(server.post(ROUTE, &asked.to_string())).send().unwrap()).lines();
        lines.flat_map(|line| events(&line.unwrap()))
    };
    let first_words = |mut stream: &mut dyn Iterator<Item = Value>| {
        Iterator::find_map(&mut stream, |event| event.get("delta").cloned()).unwrap()
    };

    let (mut first, (_, reply)) = (open(&server), model.asked());
    send(&reply, json!({ "content": "Uno, " }), None);
    assert_eq!(first_words(&mut first), "Uno, ");
    drop((first, server));

    let (server, (_, reply)) = (project.serve(&[]), model.asked());
    send(&reply, json!({ "content": "One, " }), None);
    assert_eq!(first_words(&mut open(&server)), "One, ");
    send(&reply, json!({ "content": "two, " }), None);
    let last = open(&server);
    send(&reply, json!({ "content": "three." }), Some("stop"));
    drop(reply);
    for told in [Vec::from_iter(last), run(&server, OWNER, &asked)] {
        assert_eq!(
            (each(&told[1]["messages"], "content"), spoken(&told)),
            (json!(["Count"]), "One, two, three.".into())
        );
    }
}

#[test]
fn only_a_listed_origin_may_read_replies() {
    let (listed, other) = ("https://app.example.com", "https://other.example.com");
    let closed = Assistant::start("approver", "");
    let open = Assistant::start("approver", &format!("[server]\nallowed_origins = ['{listed}']"));
    for (assistant, origin, statuses) in
        [(&open, listed, [204, 200]), (&open, other, [403; 2]), (&closed, listed, [403; 2])]
    {
        let preflight = client().request(Method::OPTIONS, assistant.server.url.clone() + ROUTE);
        let real = OWNER.signs(assistant.server.post(ROUTE, &input(&[]).to_string()));
        for (request, status) in
            [preflight.header("access-control-request-method", "POST"), real].into_iter().zip(statuses)
        {
            let response = request.header("origin", origin).send().unwrap();
            let allowed =
                response.headers().get("access-control-allow-origin").map(|value| value.to_str().unwrap());
            assert_eq!((response.status().as_u16(), allowed), (status, (status != 403).then_some(listed)));
            assert!(!response.headers().contains_key("access-control-allow-credentials"));
        }
    }
}

#[test]
fn input_that_cannot_be_used_is_refused_before_the_stream() {
    let assistant = Assistant::start("approver", "");
    let many = Vec::from_iter((0..65).map(|number| json!({ "name": format!("tool{number}") })));
    let cases = [
        ("tools", json!(many), "at most 64 tools"),
        ("tools", json!([{ "name": "open page" }]), "cannot be named"),
        ("messages", json!([{ "id": "1", "role": "user", "content": [{ "type": "image" }] }]), "Only text"),
        ("resume", json!([{ "interruptId": "x", "status": "resolved", "payload": "yes" }]), "approved"),
    ];
    for (member, value, cause) in cases {
        let mut asked = input(&[("1", "Hello")]);
        asked[member] = value;
        let (_, reply) = OWNER.sends(assistant.server.post(ROUTE, &asked.to_string()));
        assert!(text(&reply["error"]["message"]).contains(cause), "{reply}");
    }
    assert!(assistant.runs(OWNER).is_empty());
}

#[test]
fn results_come_in_any_order_and_a_new_message_hides_nothing_that_waits() {
    let project = Project::with_backend("requester");
    let (model, server, mut asked) = (Model::of(&project), project.serve(&[]), input(&[("1", "Go")]));
    asked["tools"] = json!([{ "name": "look" }]);
    let calling = |calls: &[(&str, &str)]| {
        let call = |(index, (name, arguments))| json!({ "index": index, "id": format!("c{index}"), "function": { "name": name, "arguments": arguments } });
        let (messages, reply) = model.asked();
        send(
            &reply,
            json!({ "tool_calls": Vec::from_iter(calls.iter().copied().enumerate().map(call)) }),
            Some("tool_calls"),
        );
        messages
    };
    let pending = thread::scope(|scope| {
        scope.spawn(|| calling(&[("look", "{}"), ("look", "{}")]));
        outcome(&run(&server, OWNER, &asked))["pendingToolCallIds"].clone()
    });
    asked["messages"] = json!([tool_message(&pending[1], "Second")]);
    assert_eq!(outcome(&run(&server, OWNER, &asked))["pendingToolCallIds"], json!([pending[0]]));

    asked = input(&[("2", "Also")]);
    asked["messages"].as_array_mut().unwrap().insert(0, tool_message(&pending[0], "First"));
    let told = thread::scope(|scope| {
        let told = scope.spawn(|| run(&server, OWNER, &asked));
        let results = calling(&[("data_update", RENAME)]);
        assert!(
            text(&results[3]["content"]).contains("First") && text(&results[4]["content"]).contains("Second")
        );
        send(&model.asked().1, json!({ "content": "Noted." }), Some("stop"));
        told.join().unwrap()
    });
    assert_eq!((spoken(&told), &outcome(&told)["type"]), ("Noted.".into(), &json!("interrupt")));
    assert_eq!(outcome(&run(&server, OWNER, &input(&[("2", "Also")]))), outcome(&told));
    assert_eq!(
        OWNER.sends(server.post(ROUTE, &input(&[("2", "Edited")]).to_string())).1["error"]["reason"],
        "message_edited"
    );
}

fn with(mut input: Value, member: &str, value: Value) -> Value {
    input[member] = value;
    input
}

#[test]
fn reload_answers_anew_in_place_and_a_retry_or_a_write_is_told_as_it_was() {
    let assistant = Assistant::start("approver", "");
    let ask = |said: &[(&str, &str)], request: &str| {
        let events = run(&assistant.server, OWNER, &with(input(said), "runId", request.into()));
        (spoken(&events), assistant.model.take().len())
    };
    let (first, second) = (("1", "one"), ("2", "two"));
    ask(&[first], "a");
    ask(&[first, second], "b");
    assert_eq!(
        [ask(&[first, second], "b"), ask(&[first, second], "c"), ask(&[first, second], "c")]
            .map(|(_, turns)| turns),
        [0, 1, 0]
    );
    assert_eq!(ask(&[first], "d"), ("You said: one".into(), 1));

    let rename = [first, ("3", "rename Renamed")];
    run(&assistant.server, OWNER, &input(&rename));
    assert_eq!(
        each(&assistant.last_prompt()["messages"], "role"),
        json!(["system", "user", "assistant", "user"])
    );
    let history = assistant.get(OWNER, "/conversations/t");
    assert_eq!(each(&history["messages"], "messageId"), json!(["1", null, "3", null]));

    assistant.approve(&history["messages"][3]["approvals"][0]);
    assistant.rested(OWNER, &history["messages"][3]);
    assistant.model.take();
    assert_eq!([ask(&rename, "e").1, ask(&[first], "f").1], [0, 0]);
}

#[test]
fn the_reason_that_assistant_ui_sends_reaches_the_model() {
    let (assistant, asked) = (Assistant::start("requester", ""), input(&[("1", "rename Renamed")]));
    let id = outcome(&run(&assistant.server, OWNER, &asked))["interrupts"][0]["id"].clone();
    let resume = json!([{ "interruptId": id, "status": "resolved", "payload": { "approved": false, "reason": "Wrong name." } }]);
    assert!(spoken(&run(&assistant.server, OWNER, &with(asked, "resume", resume))).contains("Wrong name."));
}

#[test]
fn a_request_for_suggestions_gets_that_call_alone_and_leaves_no_run_waiting() {
    let assistant = Assistant::start("approver", "");
    let demand = |text: &str| {
        let tools = json!([{ "name": "copilotkitSuggest", "description": "Suggests.", "parameters": { "type": "object" } }]);
        let choice =
            json!({ "toolChoice": { "type": "function", "function": { "name": "copilotkitSuggest" } } });
        let input =
            with(input(&[("1", "About March."), (text, text)]), "threadId", text.replace(' ', "-").into());
        run(&assistant.server, OWNER, &with(with(input, "tools", tools), "forwardedProps", choice))
    };
    let events = demand("Suggest more");
    assert!(events.iter().any(|event| event["toolCallName"] == "copilotkitSuggest"));
    assert_eq!(
        json!([outcome(&events)["type"], assistant.runs(OWNER)[0]["status"]]),
        json!(["success", "cancelled"])
    );
    let prompt = assistant.last_prompt();
    assert_eq!(each(&each(&prompt["tools"], "function"), "name"), json!(["copilotkitSuggest"]));
    assert!(text(&prompt["messages"][1]["content"]).contains("About March."));

    assert!(spoken(&demand("rename Renamed")).contains("unknown_tool"));
}
