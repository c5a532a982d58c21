//! A process dies at every append of a run, on either side of the commit, and another takes the run up.

use std::sync::{Arc, atomic::AtomicUsize};

use ambit_core::{
    Error, RunId,
    policy::{Effect, Policy, RuleSpec},
    run::{EventKind, Status},
    tool::Risk,
};
use ambit_engine::{
    Agent, AgentSpec, Engine, Model, ModelCard, Models, Prompt, Registry, Reply, RunListRequest, RunRequest,
    RunView, Snapshot, Tool, ToolCall, Viewer, new_request_id,
};
use ambit_models::Script;
use ambit_store::{Keyring, Ledger, MemoryJournal};
use async_trait::async_trait;
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::support::{Log, Probe, Watched, caller, spec};

const KEY: &str = "a-key-for-every-process-0123456789";

/// Notes the length of each history that it is shown.
struct Noting(Script, Arc<Mutex<Vec<usize>>>);

#[async_trait]
impl Model for Noting {
    fn card(&self) -> ModelCard {
        self.0.card()
    }

    async fn reply(&self, prompt: Prompt<'_>) -> Result<Reply, Error> {
        self.1.lock().push(prompt.messages.len() / 2);
        self.0.reply(prompt).await
    }
}

/// What outlives a process.
#[derive(Default)]
struct World {
    journal: Arc<MemoryJournal>,
    turns: Arc<Mutex<Vec<usize>>>,
    /// Of the tools `a`, `b`, `c` and `write`, each of which is called once.
    logs: [Log; 4],
}

impl World {
    /// The process dies after so many appends. With `is_last_kept`, the one that kills it is stored first.
    async fn process(&self, appends: usize, is_last_kept: bool) -> Engine {
        let tools = [("a@1", Risk::R1), ("b@1", Risk::R1), ("c@1", Risk::R1), ("write@1", Risk::R2)];
        let tools = tools
            .iter()
            .zip(&self.logs)
            .map(|((id, risk), log)| Arc::new(Probe(spec(id, *risk), log.clone())) as Arc<dyn Tool>);
        let registry = Registry::new(tools.collect()).unwrap();
        let call = |tool| ToolCall::new(tool, json!({}));
        let script = Script::new()
            .calls([call("a"), call("nowhere"), call("b")])
            .call("ask_user", json!({ "question": "How many?", "schema": { "type": "integer" } }))
            .calls([call("write"), call("c")])
            .answer(r#"{"tenant": "{result/tenant}"}"#);
        let models =
            Models::from([("m".into(), Arc::new(Noting(script, self.turns.clone())) as Arc<dyn Model>)]);
        let (tools, output_schema) = (vec!["*".into()], Some(json!({ "type": "object" })));
        let spec =
            AgentSpec { model: "m".into(), tools, may_ask: true, output_schema, ..AgentSpec::default() };
        let rule = RuleSpec { risk: Some(vec![Risk::R1, Risk::R2]), ..RuleSpec::new(Effect::Allow) };
        let mut snapshot = Snapshot::new(registry, Policy::compile(&[rule]).unwrap());
        let Snapshot { registry, policy, .. } = &snapshot;
        let agent =
            Agent::new("agent".parse().unwrap(), spec, &models, registry, policy, &mut Vec::new()).unwrap();
        snapshot.agents.insert(agent.name.clone(), agent.into());
        let journal = Watched::new(
            self.journal.clone(),
            Log::default(),
            Arc::new(AtomicUsize::new(appends)),
            is_last_kept,
        );
        Engine::new(
            snapshot,
            Ledger::open(Arc::new(journal), Keyring::parse(&KEY.into()).unwrap()).await.unwrap(),
        )
    }

    fn executions(&self) -> [usize; 4] {
        self.logs.each_ref().map(|log| log.lock().len())
    }
}

async fn only_run(engine: &Engine) -> Option<RunId> {
    engine
        .runs()
        .list(Viewer::Host, RunListRequest::default())
        .await
        .unwrap()
        .runs
        .pop()
        .map(|run| run.run_id)
}

/// Does what the user would, from wherever the run stands.
async fn see_through(engine: &Engine) -> Result<RunView, Error> {
    let id = match only_run(engine).await {
        Some(id) => id,
        None => {
            let (caller, request_id) = (caller("acme", "user", "reader"), new_request_id());
            engine
                .runs()
                .start(
                    RunRequest { caller, agent: "agent".into(), goal: "Go.".into(), input: None, request_id },
                    None,
                )
                .await?
                .run_id
        }
    };
    if engine.runs().wait(Viewer::Host, &id).await?.status == Status::WaitingForInput {
        engine.runs().answer(Viewer::Host, &id, None, json!("3"), None).await?;
    }
    engine.runs().wait(Viewer::Host, &id).await?;
    engine.runs().get_with_events(Viewer::Host, &id).await
}

/// How many turns are durable, and which of the four tools' results.
async fn finished(engine: &Engine) -> (usize, [bool; 4]) {
    let Some(id) = only_run(engine).await else { return Default::default() };
    let run = engine.runs().get_with_events(Viewer::Host, &id).await.unwrap();
    let is_done = |position| {
        run.events.iter().any(
            |view| matches!(view.event.kind, EventKind::ToolCallCompleted { call, .. } if call.0 == position),
        )
    };
    (run.used.turns as usize, [0, 2, 5, 4].map(is_done))
}

#[tokio::test(start_paused = true)]
async fn a_run_that_crashes_at_any_journal_position_reaches_the_same_outcome() {
    let undisturbed = see_through(&World::default().process(usize::MAX, false).await).await.unwrap();
    assert_eq!(
        (undisturbed.status, undisturbed.output.as_deref()),
        (Status::Completed, Some(&json!({ "tenant": "acme" })))
    );

    let (mut crashes, mut paused) = (0, 0);
    for (appends, is_last_kept) in (0..).flat_map(|appends| [(appends, false), (appends, true)]) {
        let (world, at) =
            (World::default(), format!("after {appends} appends, the last kept: {is_last_kept}"));
        let doomed = world.process(appends, is_last_kept).await;
        if see_through(&doomed).await.is_ok() && !doomed.ledger().last_commit_failed() {
            break;
        }
        let successor = world.process(usize::MAX, false).await;
        let ((turns, results), before) = (finished(&successor).await, world.executions());
        world.turns.lock().clear();
        let run = see_through(&successor).await.unwrap();

        assert!(world.turns.lock().iter().all(|turn| *turn >= turns), "a finished turn was repeated {at}");
        let after = world.executions();
        assert!(
            (0..4).all(|tool| !results[tool] || before[tool] == after[tool]),
            "a finished call was repeated {at}"
        );
        assert!(after[3] <= 1, "the write was sent twice {at}");
        assert_eq!(successor.ledger().audit().await.unwrap().damaged, []);
        crashes += 1;
        if run.status == Status::NeedsReconciliation {
            assert!(!results[3] && run.error.unwrap().error.reason().as_str() == "outcome_unknown", "{at}");
            paused += 1;
        } else {
            let outcome = |run: &RunView| -> Value {
                json!([run.status, run.output, run.used.turns, run.used.tool_calls])
            };
            assert_eq!((outcome(&run), after[3]), (outcome(&undisturbed), 1), "{at}");
        }
    }
    assert!(crashes >= 24, "only {crashes} positions were tried");
    assert_eq!(paused, 2, "a run pauses only between a write's intent and its outcome");
}

#[tokio::test(start_paused = true)]
async fn a_run_whose_every_driver_dies_at_the_same_step_is_failed() {
    let world = World::default();
    for _ in 0..9 {
        // Each process lives to take the run up, and dies before the model's reply is stored.
        see_through(&world.process(1, false).await).await.unwrap_err();
    }
    let run = see_through(&world.process(usize::MAX, false).await).await.unwrap();
    assert_eq!(run.error.unwrap().error.reason().as_str(), "always_interrupted");
}
