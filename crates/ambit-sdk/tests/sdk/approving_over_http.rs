use std::sync::Arc;

use ambit::{Agent, Rule, model::Script};
use aws_lc_rs::hmac;
use axum::{
    Router,
    http::{HeaderMap, StatusCode},
    routing::post,
};
use base64::{Engine, prelude::BASE64_STANDARD};
use parking_lot::Mutex;
use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};

use crate::support::{BACKEND_KEY, Bank, KEY, Reply, Revision, Served, eventually, with_keys};

const PAYMENT: &str = r#"{"amount":5}"#;

/// Readers' writes wait for these approvers.
async fn served(bank: &Bank, approver: &str, toml: &str) -> Served {
    Served::new(
        with_keys(toml)
            .capability(bank.capability())
            .rule(Rule::approve([approver]).roles(["reader"]).tools(["pay", "wire"])),
    )
    .await
}

fn as_writer(served: &Served, method: Method, path: &str, tenant: &str) -> RequestBuilder {
    served
        .request(method, path)
        .bearer_auth(BACKEND_KEY)
        .header("ambit-tenant", tenant)
        .header("ambit-user", "bo")
        .header("ambit-roles", "writer")
}

fn decide(served: &Served, approval: &Value, verb: &str) -> RequestBuilder {
    as_writer(served, Method::POST, &format!("/approvals/{}/{verb}", approval["id"].as_str().unwrap()), "a")
}

#[tokio::test]
async fn a_write_is_previewed_proposed_approved_and_undone() {
    let bank = Bank::default();
    let served = served(&bank, "writer", "").await;
    assert_eq!(
        Reply::to(served.call("pay?dryRun=true").body(PAYMENT)).await.ok()["preview"]["after"]["balance"],
        5
    );
    for query in ["dryRun", "dryRun=yes", "dry_run=true"] {
        Reply::to(served.call(&format!("pay?{query}")).body(PAYMENT)).await.refused(400, "malformed_request");
    }
    let propose = |body| Reply::to(served.call("pay").header("idempotency-key", "k").body(body));
    let first = propose(PAYMENT).await;
    let approval = &first.json["approval"];
    assert_eq!(
        (first.status, &approval["approvers"], first.json.get("result")),
        (202, &json!(["writer"]), None)
    );
    propose(r#"{"amount":6}"#).await.refused(409, "idempotency_mismatch");
    let listed = async |tenant| {
        Reply::to(as_writer(&served, Method::GET, "/approvals", tenant)).await.ok()["approvals"].take()
    };
    assert_eq!((listed("a").await, listed("b").await), (json!([approval]), json!([])));

    let approve = || Reply::to(decide(&served, approval, "approve").header("idempotency-key", "k"));
    let approved = approve().await.ok();
    assert_eq!((&approved["result"], &approved["runId"]), (&json!({ "value": 5 }), &first.json["runId"]));
    assert_eq!((approve().await.ok(), propose(PAYMENT).await.json), (approved, first.json.clone()));
    Reply::to(decide(&served, approval, "approve")).await.refused(409, "approval_closed");

    let path = format!("/runs/{}", first.json["runId"].as_str().unwrap());
    let undo = Reply::to(served.request(Method::POST, &format!("{path}/undo")).bearer_auth(KEY)).await;
    assert_eq!((undo.status, &undo.json["status"]), (202, &json!("waiting_for_approval")));
    assert_eq!(
        Reply::to(decide(&served, &undo.json["approvals"][0], "approve")).await.ok()["status"],
        "completed"
    );
    assert_eq!(bank.payments(), [5, -5]);
    let resolve = served.request(Method::POST, &format!("{path}/resolve")).bearer_auth(KEY);
    Reply::to(resolve.body(r#"{"outcome":"retry"}"#)).await.refused(403, "not_permitted");
}

#[tokio::test]
async fn approvals_are_paged_and_a_rejection_gives_the_run() {
    let served = served(&Bank::default(), "writer", "").await;
    let mut proposed = Vec::new();
    for _ in 0..3 {
        proposed.insert(0, Reply::to(served.call("pay").body(PAYMENT)).await.json["approval"].take());
    }
    let page = async |cursor: &str| {
        Reply::to(as_writer(&served, Method::GET, &format!("/approvals?limit=2&cursor={cursor}"), "a"))
            .await
            .ok()
    };
    let first = page("").await;
    assert_eq!(first["approvals"], json!(proposed[..2]));
    assert_eq!(
        page(first["nextCursor"].as_str().unwrap()).await,
        json!({ "approvals": proposed[2..], "nextCursor": null })
    );
    let run = Reply::to(decide(&served, &proposed[0], "reject").body(r#"{"comment":"Not now."}"#)).await.ok();
    assert!(run["status"] == "failed" && run["error"]["message"].as_str().unwrap().ends_with("Not now."));
}

#[tokio::test]
async fn over_mcp_a_write_says_that_it_waits_and_a_tool_reports_its_outcome() {
    for revision in Revision::BOTH {
        let bank = Bank::default();
        let served = served(&bank, "writer", "").await;
        let call =
            async |params| Reply::to(served.mcp(revision, "tools/call", params).bearer_auth(KEY)).await.json;
        let pay = |meta| json!({ "name": "pay", "arguments": { "amount": 5 }, "_meta": meta });
        let said =
            |reply: Value| reply["result"]["content"][0]["text"].as_str().unwrap().parse::<Value>().unwrap();
        assert_eq!(said(call(pay(json!({ "ambit/dryRun": true }))).await)["preview"]["after"]["balance"], 5);
        assert_eq!(call(pay(json!({ "ambit/dryRun": "yes" }))).await["error"]["code"], -32602);
        let waiting = said(call(pay(json!({ "ambit/idempotencyKey": "k" }))).await);
        assert_eq!(said(call(pay(json!({ "ambit/idempotencyKey": "k" }))).await), waiting);
        assert!(waiting["message"].as_str().unwrap().contains("waiting for a person's approval"));

        let status = async || {
            said(
                call(json!({ "name": "approval_status", "arguments": { "id": waiting["approval"]["id"] } }))
                    .await,
            )
        };
        assert_eq!(status().await, json!({ "status": "pending" }));
        Reply::to(decide(&served, &waiting["approval"], "approve")).await.ok();
        assert_eq!(status().await, json!({ "status": "approved", "result": { "value": 5 } }));
        let others = as_writer(&served, Method::POST, "/tools/approval_status", "a")
            .body(json!({ "id": waiting["approval"]["id"] }).to_string());
        Reply::to(others).await.refused(404, "unknown_approval");
    }
}

#[tokio::test]
async fn a_client_is_asked_only_for_the_requester_and_its_state_is_bound_to_the_call() {
    let bank = Bank::default();
    let call = async |served: &Served, amount: u8, retry: Value| {
        let mut params = retry;
        (params["name"], params["arguments"]) = (json!("pay"), json!({ "amount": amount }));
        params["_meta"] = json!({ "io.modelcontextprotocol/clientCapabilities": { "elicitation": {} }, "ambit/idempotencyKey": "k" });
        Reply::to(served.mcp(Revision::Stateless, "tools/call", params).bearer_auth(KEY)).await.json
    };
    assert!(call(&served(&bank, "writer", "").await, 5, json!({})).await["result"]["requestState"].is_null());

    let served = served(&bank, "requester", "").await;
    let asked = call(&served, 5, json!({})).await["result"].take();
    assert!(
        asked["inputRequests"]["approval"]["params"]["message"]
            .as_str()
            .unwrap()
            .contains("* balance: 0 → 5")
    );
    let answer = |state: &Value, action| json!({ "requestState": state, "inputResponses": { "approval": { "action": action } } });
    let (state, forged) =
        (&asked["requestState"], json!(format!("{}0", asked["requestState"].as_str().unwrap())));
    for (amount, state) in [(6, state), (5, &forged)] {
        assert_eq!(call(&served, amount, answer(state, "accept")).await["error"]["code"], -32602);
    }
    assert!(call(&served, 5, answer(state, "cancel")).await.to_string().contains("waiting_for_approval"));
    assert!(bank.payments().is_empty());
    for _ in 0..2 {
        assert_eq!(
            call(&served, 5, answer(state, "accept")).await["result"]["structuredContent"],
            json!({ "value": 5 })
        );
    }
    assert_eq!(call(&served, 5, json!({})).await["result"]["structuredContent"], json!({ "value": 5 }));
    assert_eq!(bank.payments(), [5]);
}

#[tokio::test]
async fn the_webhook_is_signed_and_retried_until_it_is_taken() {
    let secret: Vec<u8> = (0..32).collect();
    let heard = Arc::new(Mutex::new(Vec::new()));
    let (log, key) = (heard.clone(), hmac::Key::new(hmac::HMAC_SHA256, &secret));
    let receive = async move |headers: HeaderMap, body: String| {
        let [id, at, signature] =
            ["id", "timestamp", "signature"].map(|name| headers[format!("webhook-{name}")].to_str().unwrap());
        let tag = BASE64_STANDARD.decode(signature.strip_prefix("v1,").unwrap()).unwrap();
        hmac::verify(&key, format!("{id}.{at}.{body}").as_bytes(), &tag).unwrap();
        let (mut log, body) = (log.lock(), body.parse::<Value>().unwrap());
        log.push((id.to_owned(), body["type"].clone(), body["data"]["status"].clone()));
        if log.len() == 1 { StatusCode::SERVICE_UNAVAILABLE } else { StatusCode::NO_CONTENT }
    };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let toml = format!(
        "server.webhook = {{ url = 'http://{}/', secret = 'whsec_{}' }}",
        listener.local_addr().unwrap(),
        BASE64_STANDARD.encode(secret)
    );
    tokio::spawn(axum::serve(listener, Router::new().route("/", post(receive))).into_future());

    let served = served(&Bank::default(), "writer", &toml).await;
    let approval = Reply::to(served.call("pay").body(PAYMENT)).await.json["approval"].take();
    eventually(async || heard.lock().len() == 2).await;
    Reply::to(decide(&served, &approval, "reject")).await.ok();
    eventually(async || heard.lock().len() == 4).await;
    let notice = |kind, status| {
        (
            format!("{}_{kind}", approval["id"].as_str().unwrap()),
            json!(format!("approval.{kind}")),
            json!(status),
        )
    };
    assert_eq!(
        *heard.lock(),
        [
            notice("requested", "pending"),
            notice("requested", "pending"),
            notice("decided", "rejected"),
            notice("closed", "rejected")
        ]
    );
}

#[tokio::test]
async fn a_run_that_is_started_or_answered_again_under_its_key_is_the_same_run() {
    let script = Script::new().call("ask_user", json!({ "question": "Which?" })).answer("Done.");
    let agent = Agent::new("helper", "m", "Help.").may_ask(std::time::Duration::from_secs(60));
    let served = Served::new(with_keys("").model("m", script).agent(agent)).await;
    let post = |path: &str, body: Value| {
        Reply::to(
            served
                .request(Method::POST, path)
                .bearer_auth(KEY)
                .header("idempotency-key", "k")
                .body(body.to_string()),
        )
    };
    let start = |goal| post("/runs", json!({ "agent": "helper", "goal": goal }));
    let id = start("Go.").await.json["runId"].take();
    assert_eq!(start("Go.").await.json["runId"], id);
    start("Stop.").await.refused(409, "idempotency_mismatch");

    let run = format!("/runs/{}", id.as_str().unwrap());
    eventually(async || {
        Reply::to(served.get(&run).bearer_auth(KEY)).await.ok()["status"] == "waiting_for_input"
    })
    .await;
    for _ in 0..2 {
        assert_eq!(post(&format!("{run}/answer"), json!({ "answer": "This." })).await.ok()["runId"], id);
    }
    post(&format!("{run}/answer"), json!({ "answer": "That." })).await.refused(409, "idempotency_mismatch");
}
