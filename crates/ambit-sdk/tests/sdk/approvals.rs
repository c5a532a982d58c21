use std::time::Duration;

use ambit::{
    Agent, Ambit, Error, Host, Identity, Rule,
    model::{Message, Model, ModelCard, Prompt, Reply, Script, ToolCall},
    run::{Event, Report, Run, Status},
};
use futures_util::future::join_all;
use serde_json::json;

use crate::support::{Bank, assert_says, eventually, in_memory, outcome, person};

fn reason<T: std::fmt::Debug>(outcome: Result<T, Error>) -> String {
    outcome.unwrap_err().reason().as_str().into()
}

fn asker() -> Identity {
    person("ana", &["writer", "approver"])
}

fn approver() -> Identity {
    person("bo", &["approver"])
}

fn held(toml: &str) -> Ambit {
    in_memory(toml).rule(Rule::approve(["approver"]).roles(["writer"]))
}

async fn propose(host: &Host, tool: &str) -> (Run, String) {
    let run = host.propose(&asker(), tool, json!({ "amount": 5 }), None).await.unwrap();
    let id = run.report().await.unwrap().approvals()[0].id();
    (run, id)
}

#[tokio::test]
async fn a_dry_run_needs_the_permission_to_propose_and_leaves_nothing_to_approve() {
    let bank = Bank::default();
    let host = bank.host(held("")).await;
    let preview = host.preview(&asker(), "pay", json!({ "amount": "5" })).await.unwrap();
    assert_eq!(preview["after"], json!({ "balance": 5 }));
    assert_eq!(reason(host.preview(&approver(), "pay", json!({ "amount": 5 })).await), "policy_denied");
    assert_eq!(
        reason(host.call(&asker(), "pay", json!({ "amount": 5, "confirm": true })).await),
        "invalid_arguments"
    );
    assert!(host.approvals(&approver()).await.unwrap().is_empty());
    assert_eq!(reason(host.call(&asker(), "pay", json!({ "amount": 5 })).await), "approval_pending");
    assert_eq!((host.approvals(&approver()).await.unwrap().len(), bank.payments()), (1, vec![]));
}

#[tokio::test]
async fn only_another_person_of_the_tenant_with_the_role_decides_and_only_once() {
    let bank = Bank::default();
    let host = bank.host(held("")).await;
    let (run, id) = propose(&host, "pay").await;
    let foreigner = approver().with_tenant("b".parse().ok());
    for (who, refusal) in [
        (asker(), "not_an_approver"),
        (person("cy", &["operator"]), "not_an_approver"),
        (foreigner, "unknown_approval"),
    ] {
        assert!(host.approvals(&who).await.unwrap().is_empty());
        assert_eq!(reason(host.approve(&who, &id).await), refusal);
        assert_eq!(reason(host.reject(&who, &id, None).await), refusal);
    }
    assert_eq!(reason(host.approve(&approver(), &format!("{id}1")).await), "unknown_approval");
    assert!(bank.payments().is_empty());

    assert_eq!(host.approve(&approver(), &id).await.unwrap().output(), Some(&json!({ "value": 5 })));
    assert_eq!(reason(host.approve(&approver(), &id).await), "approval_closed");
    assert_eq!(reason(host.reject(&approver(), &id, None).await), "approval_closed");
    assert_eq!((run.report().await.unwrap().status(), bank.payments()), (Status::Completed, vec![5]));
}

#[tokio::test(flavor = "multi_thread")]
async fn racing_decisions_give_one_outcome() {
    let bank = Bank::default();
    let host = std::sync::Arc::new(bank.host(held("")).await);
    let mut approved = 0;
    for round in 0..20 {
        let (_, id) = propose(&host, "pay").await;
        let racers = (round..round + 6).map(|racer| {
            let (host, id) = (host.clone(), id.clone());
            tokio::spawn(async move {
                if racer % 2 == 0 {
                    host.approve(&approver(), &id).await
                } else {
                    host.reject(&approver(), &id, None).await
                }
            })
        });
        let (won, lost): (Vec<_>, Vec<_>) =
            join_all(racers).await.into_iter().map(Result::unwrap).partition(Result::is_ok);
        assert_eq!(lost.into_iter().map(reason).collect::<Vec<_>>(), ["approval_closed"; 5]);
        approved += usize::from(won[0].as_ref().unwrap().status() == Status::Completed);
        assert_eq!(bank.payments().len(), approved);
    }
}

#[tokio::test]
async fn each_matching_rule_needs_its_approver() {
    let bank = Bank::default();
    let host = bank.host(held("").rule(Rule::approve(["requester"]).when("args.amount > 4"))).await;
    let (_, id) = propose(&host, "pay").await;
    for _ in 0..2 {
        assert_eq!(host.approve(&approver(), &id).await.unwrap().status(), Status::WaitingForApproval);
    }
    assert!(host.approvals(&approver()).await.unwrap().is_empty() && bank.payments().is_empty());
    assert_eq!(host.approve(&asker(), &id).await.unwrap().status(), Status::Completed);
}

#[tokio::test]
async fn a_critical_write_is_off_unless_enabled_and_is_never_the_requesters_to_approve() {
    let (bank, rule) = (Bank::default(), Rule::approve(["requester", "approver"]));
    let off = bank.host(in_memory("").rule(rule.clone())).await;
    assert_eq!(reason(off.call(&asker(), "close", json!({ "amount": 5 })).await), "unknown_tool");
    let host = bank.host(in_memory("approvals.allow_critical = true").rule(rule)).await;
    let (_, id) = propose(&host, "close").await;
    assert_eq!(reason(host.approve(&asker(), &id).await), "not_an_approver");
    assert_eq!(host.approve(&approver(), &id).await.unwrap().status(), Status::Completed);
    let unheld = bank.host(in_memory("").rule(Rule::allow().tools(["wire"]))).await;
    assert_eq!(reason(unheld.call(&asker(), "wire", json!({ "amount": 5 })).await), "policy_denied");
}

#[tokio::test]
async fn an_approval_expires_with_no_request() {
    let bank = Bank::default();
    let host = bank.host(held("approvals.expires_s = 1")).await;
    let (run, id) = propose(&host, "pay").await;
    let expiry = eventually(async || outcome(&run.report().await.unwrap()) == "approval_expired");
    tokio::select! { () = host.tend_runs() => panic!("it stopped"), () = expiry => {} }
    assert_eq!(
        (reason(host.approve(&approver(), &id).await), bank.payments()),
        ("approval_expired".into(), vec![])
    );
}

#[tokio::test]
async fn an_approval_that_is_late_or_cancelled_does_nothing_also_with_no_server() {
    let bank = Bank::default();
    let host = bank.host(held("approvals.expires_s = 1")).await;
    let ((cancelled, withdrawn), (_, late)) = (propose(&host, "pay").await, propose(&host, "pay").await);
    cancelled.cancel().await.unwrap();
    tokio::time::sleep(Duration::from_millis(1050)).await;
    assert!(host.approvals(&approver()).await.unwrap().is_empty());
    assert_eq!(reason(host.approve(&approver(), &withdrawn).await), "approval_closed");
    assert_eq!(
        (reason(host.approve(&approver(), &late).await), bank.payments()),
        ("approval_expired".into(), vec![])
    );
}

fn durable(folder: &tempfile::TempDir, toml: &str) -> Ambit {
    std::fs::write(folder.path().join("ambit.toml"), toml).unwrap();
    Ambit::from_file(folder.path().join("ambit.toml"))
}

#[tokio::test]
async fn rules_state_and_the_switch_are_checked_again_after_a_restart() {
    let rule = || Rule::approve(["approver"]).named("second");
    let cases = [
        ("", Rule::deny().tools(["settle"]), "policy_denied"),
        ("", Rule::approve(["finance"]), "stale_preview"),
        ("read_only = true", Rule::allow(), "mutations_disabled"),
        ("# The balance changes.", Rule::allow(), "stale_preview"),
        ("", Rule::allow(), "completed"),
    ];
    for (toml, added, expected) in cases {
        let (bank, folder) = (Bank::default(), tempfile::tempdir().unwrap());
        let (_, id) = propose(&bank.host(durable(&folder, "").rule(rule())).await, "settle").await;
        if toml.starts_with('#') {
            bank.book("another", 1);
        }
        let host = bank.host(durable(&folder, toml).rule(rule()).rule(added)).await;
        let ended = host.approve(&approver(), &id).await;
        assert_eq!(
            ended.map_or_else(|error| error.reason().as_str().into(), |report| outcome(&report).to_string()),
            expected
        );
        assert_eq!(bank.payments().contains(&5), expected == "completed");
    }
}

#[tokio::test]
async fn a_read_only_host_previews_and_writes_nothing() {
    let bank = Bank::default();
    let host = bank.host(in_memory("read_only = true").rule(Rule::allow().tools(["pay"]))).await;
    assert_eq!(reason(host.call(&asker(), "pay", json!({ "amount": 5 })).await), "mutations_disabled");
    assert!(
        host.preview(&asker(), "pay", json!({ "amount": 5 })).await.is_ok() && bank.payments().is_empty()
    );
}

#[tokio::test]
async fn of_two_writes_in_one_turn_the_approved_one_happens_once_and_the_model_learns_both_outcomes() {
    let (bank, folder) = (Bank::default(), tempfile::tempdir().unwrap());
    let process = async || {
        let script = Script::new()
            .calls([1, 2].map(|amount| ToolCall::new("pay", json!({ "amount": amount }))))
            .answer("Done.");
        let agent = Agent::new("helper", "m", "Help.").tools(["*"]);
        bank.host(
            durable(&folder, "").rule(Rule::approve(["approver"])).model("m", Reading(script)).agent(agent),
        )
        .await
    };
    let first = process().await;
    let run = first.start_run(&asker(), "helper", "Pay both.", None).await.unwrap();
    let waiting: Report = run.wait().await.unwrap();
    let ids: Vec<_> = waiting.approvals().iter().map(ambit::Approval::id).collect();
    assert_eq!((waiting.status(), ids.len()), (Status::WaitingForApproval, 2));
    first.shutdown().await.unwrap();

    let host = process().await;
    host.reject(&approver(), &ids[0], Some("Too little.")).await.unwrap();
    host.approve(&approver(), &ids[1]).await.unwrap();
    assert_eq!(reason(host.approve(&approver(), &ids[1]).await), "approval_closed");
    let run = host.run(&asker(), run.id()).await.unwrap();
    assert_says(
        run.wait().await.unwrap().output().unwrap().as_str().unwrap(),
        &["approval_rejected", "Too little.", r#"{"value":2}"#],
    );
    assert_eq!(bank.payments(), [2]);

    let (mut events, mut deciders) = (run.events().await.unwrap(), Vec::new());
    while let Some(event) = events.next().await.unwrap() {
        if let Event::Recorded { kind: "ApprovalRecorded", body, .. } = event {
            deciders.push(json!([body["approved"], body["payload"]["user"]]));
        }
    }
    assert_eq!(json!(deciders), json!([[false, "bo"], [true, "bo"]]));
}

/// It answers with the results that it was shown.
struct Reading(Script);

#[ambit::model::async_trait]
impl Model for Reading {
    fn card(&self) -> ModelCard {
        self.0.card()
    }

    async fn reply(&self, prompt: Prompt<'_>) -> Result<Reply, Error> {
        let Some(Message::Results(results)) = prompt.messages.last() else {
            return self.0.reply(prompt).await;
        };
        Ok(Reply::text(results.iter().map(|result| result.content.clone()).collect::<String>()))
    }
}

#[tokio::test]
async fn a_key_starts_one_run_and_an_approval_keeps_its_comment() {
    let bank = Bank::default();
    let script = Script::new().call("pay", json!({ "amount": 5 })).answer("Done.");
    let host =
        bank.host(held("").model("m", script).agent(Agent::new("clerk", "m", "Pay.").tools(["pay"]))).await;
    let start = async |goal| host.start_run_once(&asker(), "clerk", goal, None, "order-7").await;
    let run = start("Pay.").await.unwrap();
    assert_eq!(start("Pay.").await.unwrap().id(), run.id());
    assert_eq!(reason(start("Pay twice.").await.map(drop)), "idempotency_mismatch");

    let waiting = json!(run.wait().await.unwrap());
    host.approve_with_comment(&approver(), waiting["approvals"][0]["id"].as_str().unwrap(), "As agreed.")
        .await
        .unwrap();
    let (mut events, mut recorded) = (run.events().await.unwrap(), String::new());
    while let Some(event) = events.next().await.unwrap() {
        recorded += &format!("{event:?}");
    }
    assert!(recorded.contains("As agreed."), "{recorded}");
    assert_eq!(bank.payments(), [5]);
}
