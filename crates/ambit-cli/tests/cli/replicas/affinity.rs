use std::{
    io::{BufRead, BufReader, Read},
    thread,
};

use serde_json::{Value, json};

use super::{Fleet, finish};
use crate::support::{
    Mock, OWNER, RENAME, REVIEWER, Server, WEBHOOK_SECRET, client, each, events, eventually, reply, send,
    text,
};

#[test]
#[ignore = "needs PostgreSQL, which scripts/test installs"]
fn a_run_is_streamed_approved_and_cancelled_through_other_replicas_than_its_driver() {
    let fleet = Fleet::new("");
    let [_worker, one, other] =
        ["worker", "serve --no-worker", "serve --no-worker"].map(|line| fleet.start(line));
    let run = one.begin(OWNER);
    let stream = BufReader::new(OWNER.signs(other.get(&format!("{run}/events?text=true"))).send().unwrap());
    let mut updates = stream.lines().flat_map(|line| events(&line.unwrap()));
    fleet.propose("data_update", RENAME);
    let approval = other.rested(&run)["approvals"][0]["id"].take();
    assert_eq!(REVIEWER.sends(other.post(&format!("/approvals/{}/approve", text(&approval)), "")).0, 200);

    let (reply, long, mut heard) = (fleet.model.asked().1, "é\u{1}".repeat(2000), String::new());
    for words in ["One, ", &long] {
        let expected = heard.clone() + words;
        send(&reply, json!({ "content": words }), None);
        while heard.len() < expected.len() {
            heard += text(&updates.find(|update| update["offset"].is_number()).unwrap()["text"]);
        }
        assert_eq!(heard, expected);
    }
    finish(reply, "");
    assert_eq!(updates.last().unwrap()["type"], "RunCompleted");
    assert_eq!(fleet.project.select::<String>("SELECT name FROM accounts WHERE id = 1"), "Renamed");

    let (run, mut request) = (one.begin(OWNER), fleet.model.asked().1);
    assert_eq!(OWNER.sends(other.post(&format!("{run}/cancel"), "")).1["status"], "cancelled");
    assert!(request.read(&mut [0]).map_or(true, |bytes| bytes == 0));
    eventually(|| {
        (fleet.ask("SELECT count(*) FROM ambit_jobs.jobs WHERE task_identifier = 'run'") == "0").then_some(())
    });
}

#[test]
#[ignore = "needs PostgreSQL, which scripts/test installs"]
fn keys_and_conversations_hold_when_replicas_race() {
    let fleet = Fleet::new("");
    let replicas = ["serve"; 2].map(|line| fleet.start(line));
    let race = |path: &str, body: &str| {
        let send = |number: usize| {
            OWNER.sends(replicas[number % 2].post(path, body).header("idempotency-key", body)).1["runId"]
                .take()
        };
        let runs = thread::scope(|scope| {
            [0, 1, 2, 3, 4, 5]
                .map(|number| scope.spawn(move || send(number)))
                .map(|sent| sent.join().unwrap())
        });
        assert!(runs.iter().all(|run| run.is_string() && *run == runs[0]), "{runs:?}");
    };
    race("/tools/data_update", RENAME);
    for number in 0..4 {
        race(
            "/conversations/c/messages",
            &json!({ "agent": "assistant", "messageId": number.to_string(), "text": format!("Q{number}") })
                .to_string(),
        );
    }
    let mut said = Vec::new();
    for number in 0..4 {
        let (messages, reply) = fleet.model.asked();
        said.push(format!("Q{number}"));
        assert_eq!(each(&messages[1..].into(), "content"), json!(said));
        said.push(format!("A{number}"));
        finish(reply, &format!("A{number}"));
    }
    assert_eq!(fleet.ask("SELECT count(*) FROM ambit.runs"), "5");
}

#[test]
#[ignore = "needs PostgreSQL, which scripts/test installs"]
fn a_link_a_session_and_an_mcp_cancellation_work_on_another_replica() {
    let fleet = Fleet::new("[entities.endless]\nshared = true\nfields = ['i']");
    fleet.project.sql(
        "app.db",
        "CREATE VIEW endless AS WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i FROM n) SELECT i FROM n",
    );
    let [one, other] = ["serve"; 2].map(|line| fleet.start(line));

    let link = text(&REVIEWER.sends(one.post("/console/links", "")).1["url"]).to_owned();
    let cookie = |response: &reqwest::blocking::Response| {
        response.headers()["set-cookie"].to_str().unwrap().split(';').next().unwrap().to_owned()
    };
    let form = client().get(&link).send().unwrap();
    let (visitor, html) = (cookie(&form), form.text().unwrap());
    let csrf = html.split(r#"name="csrf" value=""#).nth(1).unwrap().split('"').next().unwrap();
    let signed = other
        .post("/console/sign-in", &format!("csrf={csrf}&{}", link.rsplit('?').next().unwrap()))
        .header("cookie", visitor)
        .send()
        .unwrap();
    assert_eq!(one.get("/console/approvals").header("cookie", cookie(&signed)).send().unwrap().status(), 200);

    let mcp = |server: &Server, message: Value| OWNER.signs(server.post("/mcp", &message.to_string())).send();
    let arguments = json!({ "entity": "endless", "metrics": [{ "fn": "count", "as": "rows" }] });
    thread::scope(|scope| {
        scope.spawn(|| mcp(&one, json!({ "jsonrpc": "2.0", "id": 7, "method": "tools/call", "params": { "name": "data_aggregate", "arguments": arguments } })));
        eventually(|| (one.metric("calls_running") == 1.0).then_some(()));
        mcp(
            &other,
            json!({ "jsonrpc": "2.0", "method": "notifications/cancelled", "params": { "requestId": 7 } }),
        )
        .unwrap();
    });
    eventually(|| (fleet.ask("SELECT status FROM ambit.runs") == "cancelled").then_some(()));
}

#[test]
#[ignore = "needs PostgreSQL, which scripts/test installs"]
fn without_notifications_runs_still_start_and_approvals_expire_and_reach_the_webhook() {
    let app = Mock::start(|_, earlier| reply(if earlier == 0 { 500 } else { 200 }, "", ""));
    let fleet = Fleet::new(&format!(
        "[approvals]\nexpires_s = 1\n[server.webhook]\nurl = '{}'\nsecret = '{}'",
        app.url, WEBHOOK_SECRET
    ));
    let [front, _worker] = ["serve --no-worker", "worker"].map(|line| fleet.start(line));
    fleet.ask("DO $$ BEGIN EXECUTE replace(pg_get_functiondef('ambit.enqueue'::regproc), 'pg_notify', 'concat'); END $$");
    let run = front.begin(OWNER);
    fleet.propose("data_update", RENAME);
    let (messages, reply) = fleet.model.asked();
    assert!(text(&messages[3]["content"]).contains("approval_expired"));
    finish(reply, "Too late.");
    assert_eq!(front.rested(&run)["status"], "completed");
    eventually(|| {
        (app.peek().len() == 4 && fleet.ask("SELECT count(*) FROM ambit.notices") == "0").then_some(())
    });
}
