use ambit::{
    Agent, Call, Capability, Error, Risk, Rule, Tool, Write,
    model::{Script, ToolCall},
    run::{Resolution, Status},
    testkit::Contract,
};
use futures_util::future::join_all;
use serde_json::json;

use crate::support::{Bank, allow_all, assert_says, in_memory, mistakes, outcome, person};

#[tokio::test]
async fn an_idempotency_key_gives_one_write_and_one_reply_for_each_user_and_tool() {
    let (bank, ana) = (Bank::default(), person("ana", &[]));
    let host = bank.host(in_memory("").rule(allow_all())).await;
    let pay =
        async |who, tool, amount| host.propose(who, tool, json!({ "amount": amount }), Some("once")).await;
    let runs = join_all((0..5).map(|_| pay(&ana, "pay", 1))).await;
    assert!(runs.iter().all(|run| run.as_ref().unwrap().id() == runs[0].as_ref().unwrap().id()));
    assert_eq!(pay(&ana, "pay", 2).await.err().unwrap().reason().as_str(), "idempotency_mismatch");
    pay(&ana, "settle", 3).await.unwrap();
    let (bo, elsewhere) = (person("bo", &[]), ana.clone().with_tenant("b".parse().ok()));
    pay(&bo, "pay", 4).await.unwrap();
    pay(&elsewhere, "pay", 5).await.unwrap();
    assert_eq!(bank.payments(), [1, 3, 4, 5]);
}

#[tokio::test]
async fn a_write_in_doubt_is_finished_by_proof_or_else_waits_for_an_operator() {
    let (ana, operator) = (person("ana", &[]), person("op", &["operator"]));
    let cases = [
        ("wire", "after", None, "completed", vec![5]),
        ("wire", "before", Some(Resolution::Failed), "write_did_not_happen", vec![]),
        ("pay", "after", Some(Resolution::Happened), "completed", vec![5]),
        ("pay", "before", Some(Resolution::Retry), "outcome_unknown", vec![]),
    ];
    for (tool, fail, resolution, expected, payments) in cases {
        let bank = Bank::default();
        let host = bank.host(in_memory("").rule(Rule::approve(["requester"]))).await;
        let run = host.propose(&ana, tool, json!({ "amount": 5, "fail": fail }), None).await.unwrap();
        let mut report = host.approve(&ana, &run.report().await.unwrap().approvals()[0].id()).await.unwrap();
        if let Some(resolution) = resolution {
            assert_eq!(run.wait().await.unwrap().status(), Status::NeedsReconciliation);
            assert_eq!(run.resolve(resolution).await.unwrap_err().reason().as_str(), "not_permitted");
            assert_eq!(run.cancel().await.unwrap_err().reason().as_str(), "outcome_unknown");
            report = host.run(&operator, run.id()).await.unwrap().resolve(resolution).await.unwrap();
        }
        assert_eq!((&*outcome(&report), bank.payments()), (expected, payments));
        let sent = report.event_types().iter().filter(|kind| **kind == "ToolCallAllowed").count();
        assert_eq!(sent, 1 + usize::from(resolution == Some(Resolution::Retry)));
    }
}

#[tokio::test]
async fn an_undo_goes_last_first_under_the_rules_and_says_what_it_leaves() {
    let (bank, ana) = (Bank::default(), person("ana", &["writer"]));
    let calls = [("pay", 1), ("wire", 2), ("pay", 3)]
        .map(|(tool, amount)| ToolCall::new(tool, json!({ "amount": amount })));
    let ambit = in_memory("")
        .rule(Rule::approve(["requester"]).roles(["writer"]))
        .model("m", Script::new().calls(calls).answer("Done."));
    let host = bank.host(ambit.agent(Agent::new("helper", "m", "Help.").tools(["*"]))).await;
    let run = host.start_run(&ana, "helper", "Pay.", None).await.unwrap();
    for approval in run.wait().await.unwrap().approvals() {
        host.approve(&ana, &approval.id()).await.unwrap();
    }
    run.wait().await.unwrap();

    let powerless = host.run(&person("op", &["operator"]), run.id()).await.unwrap().undo().await.unwrap();
    assert_eq!(outcome(&powerless.report().await.unwrap()), "policy_denied");
    let undo = run.undo().await.unwrap();
    assert_eq!(run.undo().await.unwrap().id(), undo.id());
    for before in [3, 1] {
        let approvals = undo.report().await.unwrap().approvals();
        assert_eq!((approvals.len(), &approvals[0].preview()["before"]), (1, &json!({ "balance": before })));
        host.approve(&ana, &approvals[0].id()).await.unwrap();
    }
    let report = run.undo().await.unwrap().report().await.unwrap();
    assert_eq!(
        report.output(),
        Some(&json!({ "undone": [2, 0], "irreversible": [{ "call": 1, "tool": "wire" }] }))
    );
    assert_eq!(bank.payments(), [1, 2, 3, -3, -1]);
}

#[tokio::test]
async fn a_tool_is_served_only_with_what_its_risk_requires() {
    let nothing = async |(), _: Call| Ok::<_, Error>(());
    let with = |tool| {
        in_memory("").rule(Rule::approve(["approver"])).capability(Capability::new("c", "1.0.0").tool(tool))
    };
    for tool in [
        Tool::new("t@1", Risk::R4, "Has no preview.", nothing),
        Tool::write("t@1", Risk::R3, "Has no undo.", Write::new(nothing, nothing)),
    ] {
        let host = with(tool).assemble().await.unwrap();
        assert_eq!(host.tools(&person("ana", &[])), ["approval_status"]);
        assert!(host.readiness().shortfalls.iter().any(|shortfall| shortfall.lacks == "previews_and_undos"));
    }
    let undoable = Write::new(nothing, nothing).undo(async |_, _| Ok(()));
    assert_says(
        &mistakes(with(Tool::write("t@1", Risk::R4, "Cannot be undone.", undoable))).await,
        &["contradicts"],
    );
    assert_says(
        &mistakes(with(Tool::write("t@1", Risk::R1, "Reads.", Write::new(nothing, nothing)))).await,
        &["R2 or above"],
    );
    let unproven = Write::new(nothing, nothing).deduplicated();
    assert_says(
        &mistakes(with(Tool::write("t@1", Risk::R2, "Has no lookup.", unproven))).await,
        &["without a `lookup`"],
    );
}

#[tokio::test]
async fn the_testkit_approves_each_write_and_catches_a_preview_that_drifts() {
    let bank = Bank::default();
    let samples = ["pay", "settle", "wire", "close"].into_iter();
    samples
        .fold(Contract::of(bank.capability()), |contract, tool| contract.sample(tool, json!({ "amount": 1 })))
        .check()
        .await
        .unwrap();
    assert_eq!(bank.payments(), [1; 4]);

    let clock =
        Write::new(async |(), _: Call| Ok(format!("{:?}", std::time::Instant::now())), async |(), _| Ok(()));
    let drifting =
        Contract::of(Capability::new("c", "1.0.0").tool(Tool::write("t@1", Risk::R4, "Drifts.", clock)))
            .sample("t", json!({}));
    assert_says(&drifting.check().await.unwrap_err().to_string(), &["stale_preview"]);
}
