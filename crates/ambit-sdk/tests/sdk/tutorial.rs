//! The example `minimal_tool_agent`, and the four experiments of its tutorial.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::SeqCst},
};

use ambit::{Agent, Capability, Risk, Rule, Tool};
use serde_json::{Value, json};

use self::example::{Lookup, TOOL, agent, ask, catalog, lookup, script};
use crate::support::{Program, in_memory};

#[path = "../../examples/minimal_tool_agent.rs"]
#[expect(dead_code, reason = "its `main` is run as a program")]
mod example;

struct Experiment {
    catalog: Capability,
    digest: String,
    rule: Option<Rule>,
    agent: Agent,
    sku: &'static str,
    lookups: Arc<AtomicUsize>,
}

impl Experiment {
    fn new() -> Self {
        let lookups = Arc::new(AtomicUsize::new(0));
        let counted = lookups.clone();
        let catalog = catalog(Tool::new(TOOL, Risk::R1, "Look up.", move |input, call| {
            counted.fetch_add(1, SeqCst);
            lookup(input, call)
        }));
        let (digest, rule) =
            (catalog.digest_of("catalog_lookup").unwrap(), Some(Rule::allow().risks([Risk::R1])));
        Self { catalog, digest, rule, agent: agent(), sku: "P-100", lookups }
    }

    /// Its status, its reason or else its output, and how often the tool ran.
    async fn outcome(self) -> Value {
        let ambit = in_memory("")
            .capability(self.catalog)
            .model("scripted", script(&self.digest, self.sku))
            .agent(self.agent);
        let run = ask(self.rule.into_iter().fold(ambit, ambit::Ambit::rule)).await.unwrap();
        json!([run["status"], run["reason"].as_str().or(run["output"].as_str()), self.lookups.load(SeqCst)])
    }
}

#[tokio::test]
async fn the_example_prints_its_run() {
    let run: Value = Program::start("minimal_tool_agent", &[]).output().parse().unwrap();
    assert_eq!(
        json!([run["status"], run["output"], run["productionReady"]]),
        json!(["completed", "Available: true.", false])
    );
    let mut types = run["eventTypes"].as_array().unwrap().iter();
    assert!(
        ["RunAccepted", "ToolCallCompleted", "RunCompleted"]
            .iter()
            .all(|kind| types.any(|other| other == kind))
    );
    assert!(run["runId"].is_string() && run["evidenceDigest"].as_str().unwrap().starts_with("sha256:"));
}

#[test]
fn the_tutorial_shows_only_the_examples_own_code() {
    let source = include_str!("../../examples/minimal_tool_agent.rs").replace("pub(crate) ", "");
    let blocks: Vec<_> = include_str!("../../../../docs/guides/use-the-rust-library.md")
        .split("```rust\n")
        .skip(1)
        .map(|block| block.split("```").next().unwrap())
        .collect();
    assert!(blocks.len() >= 4);
    assert!(blocks.iter().all(|block| source.contains(block)));
}

#[tokio::test]
async fn with_zero_tool_calls_allowed_the_run_ends_on_its_budget() {
    let experiment = Experiment { agent: agent().max_tool_calls(0), ..Experiment::new() };
    assert_eq!(experiment.outcome().await, json!(["failed", "budget_exhausted", 0]));
}

#[tokio::test]
async fn without_the_rule_the_call_is_denied_and_the_tool_never_runs() {
    assert_eq!(
        Experiment { rule: None, ..Experiment::new() }.outcome().await,
        json!(["failed", "policy_denied", 0])
    );
}

#[tokio::test]
async fn with_a_changed_input_schema_the_old_digest_no_longer_resolves() {
    #[derive(serde::Deserialize, schemars::JsonSchema)]
    struct Wider {
        sku: String,
        #[expect(dead_code, reason = "it only changes the schema")]
        store: Option<String>,
    }

    let changed =
        Tool::new(TOOL, Risk::R1, "Look up.", |Wider { sku, .. }, call| lookup(Lookup { sku }, call));
    let experiment = Experiment { catalog: catalog(changed), ..Experiment::new() };
    assert_eq!(experiment.outcome().await, json!(["failed", "registration_changed", 0]));
}

#[tokio::test]
async fn an_unknown_sku_is_an_answer_and_no_error() {
    assert_eq!(
        Experiment { sku: "P-999", ..Experiment::new() }.outcome().await,
        json!(["completed", "Available: false.", 1])
    );
}
