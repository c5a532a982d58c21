use std::{fs, io::Read, thread, time::Duration};

use rustix::process::Signal;
use serde_json::{Value, json};

use super::{Assistant, COLLEAGUE, NEIGHBOUR, OWNER, Person, each, text};
use crate::support::{Model, Project, Server, eventually, send};

const MESSAGES: &str = "/conversations/c/messages";

fn post(server: &Server, person: Person, id: &str, text: &str) -> (u16, Value) {
    person.sends(
        server.post(MESSAGES, &json!({ "agent": "assistant", "messageId": id, "text": text }).to_string()),
    )
}

impl Assistant {
    fn say(&self, person: Person, id: &str, text: &str) -> Value {
        self.rested(person, &post(&self.server, person, id, text).1)
    }

    /// What the model was last shown after its instructions. Each call must be followed by its result.
    fn history(&self, member: &str) -> Value {
        let messages = self.last_prompt()["messages"].as_array().unwrap()[1..].to_vec();
        for pair in messages.windows(2) {
            assert_eq!(pair[0]["tool_calls"][0]["id"], pair[1]["tool_call_id"], "{messages:#?}");
        }
        each(&messages.into(), member)
    }
}

#[test]
fn a_history_outlives_the_process_and_a_redelivered_message_starts_nothing() {
    let mut assistant = Assistant::start("approver", "");
    let first = assistant.say(OWNER, "1", "Xylophone");
    assistant.restart(Signal::KILL);
    let (status, again) = post(&assistant.server, OWNER, "1", "Xylophone");
    assert_eq!((status, &again["runId"]), (202, &first["runId"]));
    assistant.say(OWNER, "2", "Next");

    assert_eq!(assistant.history("role"), json!(["user", "assistant", "user"]));
    assert_eq!(
        each(&assistant.get(OWNER, MESSAGES)["messages"], "text"),
        json!(["Xylophone", "You said: Xylophone", "Next", "You said: Next"])
    );
    assert_eq!(assistant.model.peek().len(), 2);

    let last = assistant.get(OWNER, &format!("{MESSAGES}?limit=1"));
    let earlier = assistant.get(OWNER, &format!("{MESSAGES}?limit=1&cursor={}", text(&last["nextCursor"])));
    assert_eq!(
        json!([last["messages"][0]["text"], earlier["messages"][0]["text"], earlier["nextCursor"]]),
        json!(["Next", "Xylophone", null])
    );
}

#[test]
fn a_message_is_sealed_in_the_file() {
    let assistant = Assistant::start("approver", "");
    assistant.say(OWNER, "1", "Xylophone");
    for file in ["journal.db", "journal.db-wal"] {
        let bytes = fs::read(assistant.project.path(".ambit").join(file)).unwrap();
        assert!(!String::from_utf8_lossy(&bytes).contains("Xylophone"));
    }
}

#[test]
fn a_conversation_is_its_users_alone_and_can_be_erased() {
    let assistant = Assistant::start("approver", "");
    assistant.say(OWNER, "1", "Private");
    for other in [COLLEAGUE, NEIGHBOUR] {
        assert_eq!(assistant.get(other, MESSAGES)["messages"], json!([]));
        assistant.say(other, "1", "Mine");
        assert_eq!(assistant.history("content"), json!(["Mine"]));
    }

    let erase = |person: Person| person.sends(assistant.server.post("/conversations/c/erase", ""));
    assert_eq!(erase(OWNER).1["erased"], 1);
    assert_eq!(assistant.get(OWNER, "/conversations")["conversations"], json!([]));
    assert_eq!(assistant.get(OWNER, MESSAGES), json!({ "messages": [], "erased": 1, "nextCursor": null }));
    assert_eq!(assistant.get(COLLEAGUE, MESSAGES)["erased"], 0);
    assistant.say(OWNER, "2", "After");
    assert_eq!(assistant.history("content"), json!(["After"]));
    assistant.project.run("audit verify").done();
}

#[test]
fn a_user_cannot_erase_the_record_of_their_own_write() {
    let assistant = Assistant::start("approver", "");
    assistant.say(OWNER, "1", "Hello");
    let writing = assistant.say(OWNER, "2", "rename Renamed");
    let erase = || OWNER.sends(assistant.server.post("/conversations/c/erase", "")).1;
    assert_eq!(erase(), json!({ "erased": 1, "left": [writing["runId"]] }));
    assistant.approve(&writing["approvals"][0]);
    assistant.rested(OWNER, &writing);
    assert_eq!(erase()["kept"], json!([writing["runId"]]));
    assert_eq!(assistant.get(OWNER, "/conversations")["conversations"], json!([]));
    assert_eq!(assistant.get(OWNER, MESSAGES)["messages"], json!([]));
    assert!(assistant.rested(OWNER, &writing).to_string().contains("Renamed"));
}

#[test]
fn conversations_have_titles_and_pages_however_many_runs_follow() {
    let assistant = Assistant::start("approver", "");
    let say = |conversation: &str, id: &str, words: &str| {
        let message = json!({ "agent": "assistant", "messageId": id, "text": words }).to_string();
        let path = format!("/conversations/{conversation}/messages");
        assistant.rested(OWNER, &OWNER.sends(assistant.server.post(&path, &message)).1);
    };
    for (conversation, id, words) in
        [("a", "1", "First\n  question"), ("b", "1", "Second"), ("c", "1", "Third"), ("a", "2", "More")]
    {
        say(conversation, id, words);
    }
    for _ in 0..101 {
        OWNER.sends(assistant.server.post("/tools/data_describe", "{}"));
    }
    let rename = |person: Person, title: &str| {
        person
            .sends(assistant.server.post("/conversations/b/rename", &json!({ "title": title }).to_string()))
            .0
    };
    assert_eq!(
        [rename(OWNER, " Café "), rename(OWNER, " "), rename(COLLEAGUE, "Mine"), rename(NEIGHBOUR, "Mine")],
        [200, 400, 404, 404]
    );

    let first = assistant.get(OWNER, "/conversations?limit=2");
    let second =
        assistant.get(OWNER, &format!("/conversations?limit=2&cursor={}", text(&first["nextCursor"])));
    assert_eq!(each(&first["conversations"], "title"), json!(["First question", "Third"]));
    assert_eq!(
        json!([each(&second["conversations"], "title"), second["nextCursor"]]),
        json!([["Café"], null])
    );
    assert_eq!(assistant.get(NEIGHBOUR, "/conversations")["conversations"], json!([]));
}

#[test]
fn a_bad_answer_is_found_by_its_rating_and_becomes_a_question_for_eval() {
    let assistant = Assistant::start("approver", "");
    let good = assistant.say(OWNER, "1", "Hello");
    let bad = assistant.say(OWNER, "2", "total \"please\"");
    let rate = |person: Person, run: &Value, feedback: Value| {
        person
            .sends(
                assistant
                    .server
                    .post(&format!("/runs/{}/feedback", text(&run["runId"])), &feedback.to_string()),
            )
            .0
    };
    let down = || json!({ "rating": "down", "comment": "Too low.\nanswer = 1" });
    let direct = OWNER.sends(assistant.server.post("/tools/data_describe", "{}")).1;
    assert_eq!(
        [rate(COLLEAGUE, &bad, down()), rate(OWNER, &direct, down()), rate(OWNER, &bad, down())],
        [404, 409, 200]
    );
    for feedback in [down(), json!({ "rating": "up" })] {
        rate(OWNER, &good, feedback);
    }
    let project = &assistant.project;
    assert_eq!(
        each(&project.run("runs list --rating down --json").done().json()["runs"], "runId"),
        json!([bad["runId"]])
    );

    let entry = project.run(&format!("runs question {}", text(&bad["runId"]))).done().stdout;
    assert!(entry.contains("Too low."), "{entry}");
    for (answer, status) in [("48.10", 0), ("50", 1)] {
        project.put("ambit.tests.toml", format!("{entry}answer = {answer}"));
        assert_eq!(project.run("eval assistant").status, status, "{entry}");
    }
    project.run("audit verify").done();
    project.export(text(&bad["runId"]), project);
    project.run("evidence verify run.json --key key.pem").done();
}

#[test]
fn messages_are_answered_in_order_also_after_a_crash_and_only_so_many_wait() {
    let project = Project::with_backend("approver");
    let (model, server) = (Model::of(&project), project.serve(&[]));
    let sent = Vec::from_iter(
        (0..17).map(|number| post(&server, OWNER, &number.to_string(), &format!("Q{number}"))),
    );
    assert!(sent[..16].iter().all(|(status, _)| *status == 202));
    assert_eq!(sent[16].1["error"]["reason"], "conversation_busy");
    let _unanswered = model.asked();
    drop(server);

    let (server, mut said) = (project.serve(&[]), Vec::new());
    for number in 0..16 {
        let (messages, reply) = model.asked();
        said.push(format!("Q{number}"));
        assert_eq!(each(&messages[1..].into(), "content"), json!(said));
        said.push(format!("A{number}"));
        send(&reply, json!({ "content": said.last() }), Some("stop"));
    }
    eventually(|| {
        (each(&OWNER.sends(server.get(MESSAGES)).1["messages"], "text") == json!(said)).then_some(())
    });
}

#[test]
fn a_cancel_ends_the_models_request_and_keeps_and_counts_its_text() {
    let project = Project::with_backend("approver");
    let (model, server) = (Model::of(&project), project.serve(&[]));
    let run = post(&server, OWNER, "1", "Go").1;
    let mut reply = model.asked().1;
    send(&reply, json!({ "content": "So far" }), None);
    // By then the run's driver only waits to be told of a new event.
    thread::sleep(Duration::from_millis(400));
    let cancelled = OWNER.sends(server.post(&format!("/runs/{}/cancel", text(&run["runId"])), "")).1;
    assert_eq!(cancelled["status"], "cancelled");
    assert_eq!(reply.read(&mut [0]).unwrap_or(0), 0);
    assert_eq!(OWNER.sends(server.get("/usage")).1["rows"][0]["turns"], 1);

    post(&server, OWNER, "2", "Go on");
    assert_eq!(model.asked().0[2]["content"], "So far\n\n[The person stopped this answer.]");
}

#[test]
fn a_long_history_is_trimmed_to_its_budget_and_no_call_loses_its_result() {
    let assistant = Assistant::start("approver", "budget.max_history_tokens = 300");
    for number in 0..12 {
        assistant.say(OWNER, &number.to_string(), &format!("total {number}"));
        assistant.history("role");
    }
    assistant.say(OWNER, "last", "Thanks");
    let (roles, contents) = (assistant.history("role"), assistant.history("content").to_string());
    assert!(roles[0] == "user" && roles.to_string().contains("tool"), "{roles}");
    assert!(
        contents.contains("total 11") && !contents.contains("total 0") && contents.len() < 1500,
        "{contents}"
    );
}

#[test]
fn a_message_is_no_approval_and_the_conversation_later_learns_the_outcome() {
    let assistant = Assistant::start("approver", "");
    let waiting = assistant.say(OWNER, "1", "rename Renamed");
    assert_eq!(assistant.say(OWNER, "2", "Yes, I approve.")["status"], "completed");
    assert!(text(&assistant.history("content")[2]).contains("waiting_for_approval"));
    assert_eq!(assistant.account_name(), "Sample Bakery");
    assert_eq!(assistant.get(OWNER, MESSAGES)["messages"][1]["approvals"], waiting["approvals"]);

    assistant.approve(&waiting["approvals"][0]);
    assert_eq!(assistant.rested(OWNER, &waiting)["status"], "completed");
    assistant.say(OWNER, "3", "And?");
    assert!(text(&assistant.history("content")[2]).contains(r#""name":"Renamed""#));
    assert_eq!(assistant.account_name(), "Renamed");
}

#[test]
fn a_bad_message_is_refused_with_its_cause_and_leaves_no_trace() {
    let assistant = Assistant::start("approver", "roles = ['writer']");
    let cases = [
        (OWNER, json!({ "agent": "assistant", "text": "Hi" }), 400, "messageId"),
        (OWNER, json!({ "agent": "assistant", "messageId": "1", "text": " " }), 400, "blank"),
        (
            OWNER,
            json!({ "agent": "assistant", "messageId": "1", "text": "Hi", "history": [] }),
            400,
            "history",
        ),
        (OWNER, json!({ "agent": "asistant", "messageId": "1", "text": "Hi" }), 404, "assistant"),
        (
            Person { roles: "reader", ..OWNER },
            json!({ "agent": "assistant", "messageId": "1", "text": "Hi" }),
            403,
            "agent",
        ),
    ];
    for (person, body, expected, cause) in cases {
        let (status, reply) = person.sends(assistant.server.post(MESSAGES, &body.to_string()));
        assert!(status == expected && text(&reply["error"]["message"]).contains(cause), "{body}: {reply}");
    }
    assert!(assistant.runs(OWNER).is_empty());
}
