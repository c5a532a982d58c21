//! Runs that outlive their host, on a journal in a file or in PostgreSQL.

use std::{fs, time::Duration};

use ambit::{
    Agent, Ambit, Call, Capability, Error, Host, Risk, Rule, Tool, Write,
    model::{ModelCard, Reply, Script, ToolCall},
    run::{Report, Status},
};
use ambit_test_support::cluster::{journal_under_test, psql};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{Probe, Puppet, allow_all, begin, calls, eventually, helper, host_of, outcome, someone};

const DAY: Duration = Duration::from_hours(24);

struct Folder(TempDir, Option<(String, String)>);

impl Folder {
    fn new() -> Self {
        let folder = Self(tempfile::tempdir().unwrap(), journal_under_test());
        let store = folder.1.iter().map(|(url, schema)| {
            format!("store = {{ url = '{url}', schema = '{schema}', handover_s = 0 }}\n")
        });
        fs::write(
            folder.0.path().join("ambit.toml"),
            String::from_iter(store) + "server.drain_timeout_ms = 50",
        )
        .unwrap();
        folder
    }

    fn ambit(&self) -> Ambit {
        Ambit::from_file(self.0.path().join("ambit.toml"))
    }

    async fn host(&self, model: &Puppet, answer_time: Duration) -> Host {
        host_of(self.ambit().model("m", model.clone()).agent(helper().may_ask(answer_time)), &Probe::new())
            .await
    }

    fn bytes(&self) -> u64 {
        let sql =
            "SELECT (SELECT sum(length(lines)) FROM events) + (SELECT sum(length(sealed)) FROM payloads)";
        if let Some((url, schema)) = &self.1 {
            return psql(url, &format!("SET search_path = {schema}; {sql}")).unwrap().parse().unwrap();
        }
        let journal = rusqlite::Connection::open(self.0.path().join(".ambit/journal.db")).unwrap();
        journal.query_row(sql, [], |row| row.get::<_, i64>(0)).unwrap() as u64
    }
}

fn asking(schema: Value) -> Reply {
    Reply::calls([ToolCall::new("ask_user", json!({ "question": "How many?", "schema": schema }))])
}

#[tokio::test]
async fn a_question_waits_across_hosts_for_one_valid_answer() {
    let model = Puppet::new([
        asking(json!({ "$ref": "#" })),
        asking(json!({ "type": "integer", "maximum": 9 })),
        Reply::text("Done."),
    ]);
    let (folder, brief) = (Folder::new(), helper().may_ask(DAY).max_active_time(Duration::from_millis(900)));
    let host =
        async || host_of(folder.ambit().model("m", model.clone()).agent(brief.clone()), &Probe::new()).await;
    let first = host().await;
    let run = begin(&first).await;
    let waiting = run.wait().await.unwrap();
    assert_eq!((waiting.status(), waiting.evidence_digest()), (Status::WaitingForInput, None));
    assert_eq!(run.evidence().await.unwrap_err().reason().as_str(), "run_not_ended");
    first.shutdown().await.unwrap();
    tokio::time::sleep(Duration::from_secs(1)).await;

    let (run, question) =
        (host().await.run(&someone(), run.id()).await.unwrap(), waiting.question().unwrap());
    assert_eq!(run.answer(question, json!(10)).await.unwrap_err().reason().as_str(), "invalid_arguments");
    let (one, other) = tokio::join!(run.answer(question, json!("3")), run.answer(question, json!("3")));
    assert_eq!(one.and(other).unwrap_err().reason().as_str(), "no_open_question");
    assert_eq!(outcome(&run.wait().await.unwrap()), "completed", "waiting is no active time");
    assert_eq!(
        json!([model.results()[0]["error"]["reason"], model.results()[1]]),
        json!(["invalid_arguments", { "answer": 3 }])
    );
}

#[tokio::test]
async fn a_question_expires_with_or_without_a_server() {
    let (folder, model) = (Folder::new(), Puppet::new([asking(json!({}))]));
    let host = folder.host(&model, Duration::from_secs(1)).await;
    let (answered, forgotten, cancelled) = (begin(&host).await, begin(&host).await, begin(&host).await);
    let waiting = answered.wait().await.unwrap();
    cancelled.wait().await.unwrap();
    assert_eq!(outcome(&cancelled.cancel().await.unwrap()), "cancelled");
    tokio::time::sleep(Duration::from_millis(1100)).await;

    assert!(
        answered
            .answer(waiting.question().unwrap(), json!(1))
            .await
            .unwrap_err()
            .message()
            .contains("expired")
    );
    assert_eq!(outcome(&answered.report().await.unwrap()), "input_expired");
    tokio::select! {
        () = host.tend_runs() => unreachable!("it has not shut down"),
        () = eventually(async || outcome(&forgotten.report().await.unwrap()) == "input_expired") => {}
    }
}

#[tokio::test]
async fn a_shutdown_hands_its_runs_on_and_the_model_never_hears_of_it() {
    let (folder, probe, model) =
        (Folder::new(), Probe::new(), Puppet::calling(&[&["probe_whoami", "probe_hold"]]));
    let first = host_of(folder.ambit().model("m", model.clone()).agent(helper()), &probe).await;
    let id = begin(&first).await.id().to_owned();
    probe.until_begun(1).await;
    first.shutdown().await.unwrap_err();

    probe.release();
    let second = host_of(folder.ambit().model("m", model.clone()).agent(helper()), &probe).await;
    let report = second.run(&someone(), &id).await.unwrap().wait().await.unwrap();
    assert!(report.event_types().windows(2).any(|pair| pair == ["RunSuspended", "RunResumed"]));
    assert_eq!(
        (model.shown().len(), &model.results()[1], &json!(report)["used"]["toolCalls"]),
        (2, &json!({ "value": true }), &json!(2))
    );
}

#[tokio::test]
async fn a_host_leaves_a_living_hosts_run_alone_and_can_still_cancel_it() {
    let (folder, model) = (Folder::new(), Puppet::new([]));
    let (first, second) = (folder.host(&model, DAY).await, folder.host(&model, DAY).await);
    let run = second.run(&someone(), begin(&first).await.id()).await.unwrap();
    let _ = tokio::time::timeout(Duration::from_millis(300), async {
        tokio::join!(second.tend_runs(), run.wait())
    })
    .await;
    assert_eq!(
        run.cancel().await.unwrap().event_types(),
        ["RunAccepted", "AgentPinned", "CancellationRequested", "ModelReplied", "RunCancelled"]
    );
    assert_eq!(model.shown().len(), 1);
}

/// A run asks its question under one host, and goes on under another, where it calls `probe_extra`.
async fn after_a_deploy(change: impl FnOnce(Ambit, Puppet, Tool) -> Ambit) -> (Report, Puppet) {
    let (folder, model) =
        (Folder::new(), Puppet::new([asking(json!({})), calls(&["probe_extra"]), Reply::text("Done.")]));
    let extra = || Tool::new("probe.extra@1", Risk::R1, "More.", async |(), _| Ok(1));
    let run = begin(&host_of(unchanged(folder.ambit(), model.clone(), extra()), &Probe::new()).await).await;
    let waiting = run.wait().await.unwrap();
    let run = host_of(change(folder.ambit(), model.clone(), extra()), &Probe::new())
        .await
        .run(&someone(), run.id())
        .await
        .unwrap();
    run.answer(waiting.question().unwrap(), json!(1)).await.unwrap();
    (run.wait().await.unwrap(), model)
}

fn unchanged(ambit: Ambit, model: Puppet, tool: Tool) -> Ambit {
    ambit
        .capability(Capability::new("extra", "1.0.0").tool(tool))
        .model("m", model)
        .agent(helper().may_ask(DAY))
}

#[tokio::test]
async fn a_run_is_held_to_its_model_and_tools_and_to_the_rules_of_the_day() {
    let (report, model) = after_a_deploy(|ambit, model, tool| {
        unchanged(ambit, model.with_card(ModelCard::new("another")), tool)
    })
    .await;
    assert_eq!((outcome(&report).as_str(), model.shown().len()), ("registration_changed", 1));

    let without_its_tool: [fn(Ambit, Puppet, Tool) -> Ambit; 2] = [
        |ambit, model, tool| unchanged(ambit, model, tool.implementation("2")),
        |ambit, model, _| ambit.model("m", model).agent(helper().may_ask(DAY)),
    ];
    for change in without_its_tool {
        let (report, model) = after_a_deploy(change).await;
        assert_eq!(
            json!([outcome(&report), model.results()[1]["error"]["reason"]]),
            json!(["completed", "unknown_tool"])
        );
    }
    let (_, instructed) = after_a_deploy(|ambit, model, tool| {
        let agent = Agent::new("helper", "m", "Be brief.").tools(["*"]).may_ask(DAY).max_turns(99);
        ambit.capability(Capability::new("extra", "1.0.0").tool(tool)).model("m", model).agent(agent)
    })
    .await;
    assert!(instructed.shown()[2].instructions.contains("Be brief."));
    let (_, reworded) =
        after_a_deploy(|ambit, model, tool| unchanged(ambit, model, tool.title("New words"))).await;
    assert_eq!(reworded.results()[1], json!({ "value": 1 }));
    let (_, denied) = after_a_deploy(|ambit, model, tool| {
        unchanged(ambit, model, tool).rule(Rule::deny().tools(["probe_extra"]))
    })
    .await;
    assert_eq!(denied.results()[1]["error"]["reason"], "policy_denied");
}

#[tokio::test]
async fn storage_grows_linearly_with_a_run_and_its_evidence_not_at_all() {
    let mut sizes = Vec::new();
    for length in [50, 500] {
        let script =
            (0..length).fold(Script::new(), |script, _| script.call("probe_echo", json!({ "name": "a\0b" })));
        let (folder, agent) =
            (Folder::new(), helper().max_turns(501).max_tool_calls(500).max_tokens(u64::MAX));
        let run = begin(
            &host_of(folder.ambit().model("m", script.answer("{result/name}")).agent(agent), &Probe::new())
                .await,
        )
        .await;
        assert_eq!(run.wait().await.unwrap().output(), Some(&json!("a\0b")));
        let statement =
            BASE64_STANDARD.decode(run.evidence().await.unwrap()["payload"].as_str().unwrap()).unwrap();
        let decisions =
            &serde_json::from_slice::<Value>(&statement).unwrap()["predicate"]["decisions"]["items"];
        assert_eq!((&decisions[0]["count"], &decisions[1]), (&json!(length), &Value::Null));
        sizes.push((folder.bytes(), statement.len()));
    }
    assert!(sizes[1].0 < sizes[0].0 * 11 && sizes[1].1 < sizes[0].1 + 32, "{sizes:?}");
}

#[tokio::test]
async fn what_a_host_can_do_follows_from_its_parts() {
    let (folder, probe) = (Folder::new(), Probe::new());
    let model = Puppet::new([]).with_card(ModelCard::new("m").streams(true));
    let able = |host: &Host| {
        let listed = json!(host.readiness().capabilities).as_object().unwrap().clone();
        listed
            .into_iter()
            .filter(|(_, value)| *value == true)
            .map(|(name, _)| name)
            .collect::<Vec<_>>()
            .join(" ")
    };
    let lacks =
        |host: &Host| host.readiness().shortfalls.iter().map(|shortfall| shortfall.lacks).collect::<Vec<_>>();

    let bare = Ambit::from_toml("store.url = 'memory:'").assemble().await.unwrap();
    assert_eq!(
        (able(&bare).as_str(), lacks(&bare)),
        ("", vec!["durable_storage", "protected_payloads", "authentication"])
    );
    let full = folder.host(&model, DAY).await;
    let expected = "durableStorage protectedPayloads streaming cancellation backgroundWakeUp atomicCommandAndWakeUp typedInput reconciliation";
    assert_eq!((able(&full).as_str(), lacks(&full)), (expected, vec!["authentication"]));
    let remote = Tool::new("remote@1", Risk::R1, "Far.", async |(), _| Ok(()))
        .egress("a.example")
        .require_enforced_egress();
    let wanting =
        host_of(folder.ambit().capability(Capability::new("remote", "1.0.0").tool(remote)), &probe).await;
    assert_eq!(lacks(&wanting), ["authentication", "enforced_network_policy"]);
}

/// Only on one machine does the lack of a driver show that its process has ended.
#[test]
fn a_write_that_is_not_found_is_sent_again_only_if_its_first_attempt_can_do_no_harm() {
    for is_deduplicated in [false, true] {
        let folder = Folder::new();
        let host = async |sent: Option<tokio::sync::mpsc::Sender<()>>| {
            let send = move |(), _: Call| {
                let sent = sent.clone();
                async move {
                    let Some(sent) = sent else { return Ok::<_, Error>(()) };
                    sent.send(()).await.unwrap();
                    std::future::pending().await
                }
            };
            let write = Write::new(async |(), _: Call| Ok(()), send).lookup(async |(), _| Ok(None));
            let tool = Tool::write(
                "wire@1",
                Risk::R2,
                "Wires.",
                if is_deduplicated { write.deduplicated() } else { write },
            );
            let ambit =
                folder.ambit().rule(allow_all()).capability(Capability::new("bank", "1.0.0").tool(tool));
            let script = Script::new().call("wire", json!({})).answer("Done.");
            host_of(ambit.model("m", script).agent(helper().tools(["wire"])), &Probe::new()).await
        };
        // Its runtime is dropped with the write under way, as in a crash.
        let id = tokio::runtime::Runtime::new().unwrap().block_on(async {
            let (sent, mut is_sent) = tokio::sync::mpsc::channel(1);
            let run = begin(&host(Some(sent)).await).await;
            is_sent.recv().await.map(|()| run.id().to_owned()).unwrap()
        });
        let report = tokio::runtime::Runtime::new()
            .unwrap()
            .block_on(async { host(None).await.run(&someone(), &id).await.unwrap().wait().await.unwrap() });
        let is_safe = is_deduplicated || folder.1.is_none();
        assert_eq!(report.status(), if is_safe { Status::Completed } else { Status::NeedsReconciliation });
    }
}
