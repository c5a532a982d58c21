use std::{
    sync::{Arc, atomic::Ordering::SeqCst},
    time::Duration,
};

use ambit_core::{policy::Effect, run::EventKind, tool::Risk};
use ambit_engine::{CallRequest, Denied, Limits, Registry, Service, Snapshot, authorize};
use fastrand::Rng;
use jiff::Timestamp;
use serde_json::json;

use crate::support::{Bench, Log, Probe, caller, reason, spec};

#[tokio::test]
async fn a_read_costs_one_commit_before_its_reply() {
    let bench = Bench::permissive(Risk::R1).await;
    let reply = bench.call(json!({})).await.unwrap();
    assert_eq!(bench.happened(), ["execute", "commit"]);
    let run = bench.last_run().await;
    assert_eq!((&run["runId"], &run["output"]), (&json!(reply.run_id), &*reply.result));
    let events = ["RunAccepted", "ToolCallRequested", "ToolCallAllowed", "ToolCallCompleted", "RunCompleted"];
    assert_eq!(run["eventTypes"], json!(events));
}

#[tokio::test]
async fn a_writes_intent_is_durable_before_it_is_sent() {
    let bench = Bench::permissive(Risk::R2).await;
    bench.call(json!({})).await.unwrap();
    assert_eq!(bench.happened(), ["commit", "execute", "commit"]);
}

#[tokio::test]
async fn without_a_record_no_result_goes_out_and_no_write_is_sent() {
    let cases: [(_, _, _, &[&str]); 3] = [
        (Risk::R1, 0, "journal_unavailable", &["execute"]),
        (Risk::R2, 0, "journal_unavailable", &[]),
        (Risk::R2, 1, "outcome_unknown", &["commit", "execute"]),
    ];
    for (risk, appends, expected, happened) in cases {
        let bench = Bench::permissive(risk).await;
        bench.appends_left.store(appends, SeqCst);
        assert_eq!(reason(bench.call(json!({})).await), expected);
        assert_eq!(bench.happened(), happened);
    }
}

#[tokio::test]
async fn no_argument_sets_the_tenant_or_a_role() {
    let claims =
        json!({ "tenant": "other", "roles": ["admin"], "caller": { "tenant": "other", "roles": ["admin"] } });
    let reply = Bench::permissive(Risk::R1).await.call(claims.clone()).await.unwrap();
    assert_eq!(*reply.result, json!({ "tenant": "acme", "roles": ["reader"] }));
    let rules = json!([{ "effect": "allow", "when": "'admin' in caller.roles && has(args.tenant)" }]);
    assert_eq!(
        reason(Bench::new(spec("probe@1", Risk::R1), rules).await.call(claims).await),
        "policy_denied"
    );
}

#[tokio::test]
async fn a_denied_call_executes_nothing_and_is_recorded() {
    let choices = [
        json!({ "effect": "allow" }),
        json!({ "effect": "allow", "roles": ["admin"] }),
        json!({ "effect": "allow", "resources": ["a"] }),
        json!({ "effect": "allow", "when": "args.n < 2" }),
        json!({ "effect": "deny", "when": "args.n == 1" }),
        json!({ "effect": "deny", "resources": ["b"] }),
        json!({ "effect": "approve", "approvers": ["admin"], "when": "args.n == 3" }),
    ];
    let mut executions = 0;
    for mut random in (0..200).map(Rng::with_seed) {
        let rules: Vec<_> = choices.iter().filter(|_| random.bool()).collect();
        let bench =
            Bench::new(spec("probe@1", random.choice([Risk::R1, Risk::R2]).unwrap()), json!(rules)).await;
        let arguments = json!({ "n": random.u8(..4).to_string(), "on": random.choice(["a", "b"]) });
        let verdict =
            bench.engine.calls().explain(&caller("acme", "user", "reader"), "probe", arguments.clone()).await;
        assert_eq!(bench.happened(), [""; 0], "explaining does nothing");

        let (is_allowed, third) = match verdict.unwrap().decision.effect {
            Effect::Allow => (true, "ToolCallAllowed"),
            Effect::Approve => (false, "ApprovalRequested"),
            Effect::Deny => (false, "ToolCallDenied"),
        };
        assert_eq!(bench.call(arguments).await.is_ok_and(|reply| reply.approval.is_none()), is_allowed);
        assert_eq!(bench.happened().contains(&"execute"), is_allowed);

        assert_eq!(bench.last_run().await["eventTypes"][2], third);
        executions += usize::from(is_allowed);
    }
    assert!((30..170).contains(&executions), "{executions} of 200 were allowed");
}

#[tokio::test]
async fn rules_see_coerced_arguments() {
    let rules = json!([{ "effect": "allow" }, { "effect": "deny", "when": "args.n == 3" }]);
    let bench = Bench::new(spec("probe@1", Risk::R1), rules).await;
    assert_eq!(reason(bench.call(json!({ "n": "3" })).await), "policy_denied");
    assert!(bench.call(json!({ "n": "4" })).await.is_ok());
}

#[tokio::test]
async fn bad_arguments_and_unknown_tools_are_recorded() {
    let bench = Bench::permissive(Risk::R1).await;
    assert_eq!(reason(bench.call(json!({ "n": "many" })).await), "invalid_arguments");
    assert_eq!(bench.last_run().await["error"]["reason"], "invalid_arguments");
    let refusal = bench
        .engine
        .calls()
        .call(CallRequest::new(caller("acme", "user", "reader"), "prob", json!({})))
        .await;
    assert_eq!(refusal.unwrap_err().error.message(), "There is no tool `prob`. Did you mean `probe`?");
    assert_eq!(bench.last_run().await["error"]["reason"], "unknown_tool");
    assert_eq!(bench.happened(), ["commit", "commit"]);
}

#[tokio::test]
async fn a_tool_that_no_rule_gives_is_unlisted_and_teaches_nothing() {
    let bench =
        Bench::new(spec("probe@1", Risk::R1), json!([{ "effect": "allow", "roles": ["admin"] }])).await;
    let listed = |role| bench.engine.snapshot().catalog(&caller("acme", "user", role)).tools.len();
    assert_eq!((listed("admin"), listed("reader")), (1, 0));
    assert_eq!(reason(bench.call(json!({ "n": "many" })).await), "policy_denied");
}

#[tokio::test]
async fn a_tools_fault_reaches_neither_the_caller_nor_the_record() {
    let bench = Bench::permissive(Risk::R1).await;
    for (act, expected) in
        [("panic", "internal_error"), ("fail", "internal_error"), ("misreport", "invalid_output")]
    {
        let refusal = bench.call(json!({ "act": act })).await.unwrap_err();
        assert_eq!(refusal.error.reason().as_str(), expected);
        assert!(!json!([refusal.envelope(), bench.last_run().await]).to_string().contains("hunter2"));
    }
    assert!(bench.call(json!({})).await.is_ok());
}

#[tokio::test]
async fn past_its_deadline_a_read_times_out_and_a_write_pauses_its_run() {
    for (risk, expected, status) in
        [(Risk::R1, "timeout", "failed"), (Risk::R2, "outcome_unknown", "needs_reconciliation")]
    {
        let mut spec = spec("probe@1", risk);
        spec.security.timeout = Duration::from_millis(20);
        let bench = Bench::new(spec, json!([{ "effect": "allow", "tools": ["probe"] }])).await;
        let error = bench.call(json!({ "act": "hang" })).await.unwrap_err().error;
        assert_eq!((error.reason().as_str(), error.code().is_retryable()), (expected, risk == Risk::R1));
        assert_eq!(bench.last_run().await["status"], status);
        assert_eq!(bench.happened().iter().filter(|what| **what == "execute").count(), 1);
    }
}

#[tokio::test]
async fn a_caller_who_leaves_stops_the_tool_and_is_still_recorded() {
    let bench = Bench::permissive(Risk::R1).await;
    assert!(
        tokio::time::timeout(Duration::from_millis(20), bench.call(json!({ "act": "hang" }))).await.is_err()
    );
    tokio::time::sleep(Duration::from_millis(20)).await;
    assert_eq!(bench.last_run().await["status"], "cancelled");
    assert!(bench.happened().contains(&"stopped"));
}

#[tokio::test]
async fn authorizing_touches_nothing_and_the_journal_records_what_it_returned() {
    let rules = json!([{ "effect": "allow", "name": "open", "resources": ["a"] }]);
    let bench = Bench::new(spec("probe@1", Risk::R1), rules).await;
    let snapshot = bench.engine.snapshot();
    let reader = caller("acme", "user", "reader");
    let judge = |arguments| authorize(&snapshot, &reader, "probe", arguments, Timestamp::UNIX_EPOCH);
    let Ok(authorized) = judge(json!({ "n": "7", "on": "a" })) else { panic!("it was denied") };
    assert_eq!(json!(authorized.rules()), json!(["open"]));
    assert!(matches!(judge(json!({ "on": "b" })), Err(Denied::ByPolicy { plan: Some(_), .. })));
    assert!(matches!(judge(json!({ "n": "seven" })), Err(Denied::Invalid(_))));
    assert_eq!(bench.happened(), [""; 0]);

    let reply = bench.call(json!({ "n": "7", "on": "a" })).await.unwrap();
    let run = bench.engine.ledger().load(&reply.run_id).await.unwrap().unwrap();
    let EventKind::ToolCallAllowed { plan: Some(plan), .. } = run.events[2].kind else { panic!("no plan") };
    assert_eq!(run.payload(plan), Some(json!({ "arguments": { "n": 7, "on": "a" }, "resources": ["a"] })));
}

#[tokio::test(start_paused = true)]
async fn a_tenants_journal_quota_refills_with_time() {
    const QUOTA: u64 = 256 * 1024;
    let bench = Bench::permissive(Risk::R1).await;
    let registry = Registry::new(vec![Arc::new(Probe(spec("probe@1", Risk::R1), Log::default()))]).unwrap();
    let snapshot =
        Snapshot { policy: bench.engine.snapshot().policy.clone(), registry, ..Snapshot::default() };
    let limits = Limits { journal_bytes_per_hour: QUOTA.try_into().ok(), ..Limits::default() };
    let service = Service::new(snapshot, bench.engine.ledger().clone(), limits);
    service.start().await.unwrap();
    let call = async |tenant| {
        let arguments = json!({ "filler": "x".repeat(40_000) });
        let request = CallRequest::new(caller(tenant, "user", "reader"), "probe", arguments);
        service
            .engine()
            .calls()
            .call(request)
            .await
            .err()
            .map(|refusal| refusal.error.reason().as_str().to_owned())
    };
    // The arguments are recorded twice, so each call counts as a quarter of the quota, less a little.
    for _ in 0..5 {
        assert_eq!(call("acme").await, None);
    }
    assert_eq!([call("acme").await, call("other").await], [Some("journal_quota".into()), None]);
    tokio::time::advance(Duration::from_mins(20)).await;
    assert_eq!(call("acme").await, None);
}
