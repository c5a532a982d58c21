//! The smallest agent: one tool, one rule and a scripted model, offline.
//! `docs/guides/use-the-rust-library.md` builds it.

use std::time::Duration;

use ambit::{Agent, Ambit, BoxError, Call, Capability, Error, Identity, Risk, Rule, Tool, model::Script};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

#[derive(Deserialize, JsonSchema)]
pub(crate) struct Lookup {
    /// The item's code, such as P-100.
    pub(crate) sku: String,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Item {
    name: Option<&'static str>,
    available: bool,
}

pub(crate) async fn lookup(Lookup { sku }: Lookup, _: Call) -> Result<Item, Error> {
    let name = (sku == "P-100").then_some("Portable notebook");
    Ok(Item { name, available: name.is_some() })
}

pub(crate) const TOOL: &str = "catalog.lookup@1";

pub(crate) fn catalog(tool: Tool) -> Capability {
    let tool = tool.require_scope("catalog:read").max_calls_per_run(1).timeout(Duration::from_secs(1));
    Capability::new("catalog", "1.0.0").tool(tool)
}

pub(crate) fn script(digest: &str, sku: &str) -> Script {
    Script::new().call(digest, json!({ "sku": sku })).answer("Available: {result/available}.")
}

pub(crate) fn agent() -> Agent {
    Agent::new("clerk", "scripted", "Answer from the catalog.").tools([TOOL]).fail_on_denied()
}

pub(crate) async fn ask(ambit: Ambit) -> Result<Value, BoxError> {
    let host = ambit.assemble().await?;
    host.start().await?;
    let caller = Identity::new("someone".parse()?).with_scopes(["catalog:read".parse()?]);
    let run = host.start_run(&caller, "clerk", "Is it in stock?", None).await?;
    let report = run.wait().await?;
    host.shutdown().await?;
    Ok(json!({
        "runId": run.id(),
        "status": report.status(),
        "output": report.output(),
        "reason": report.error().map(|error| error.reason().as_str()),
        "eventTypes": report.event_types(),
        "evidenceDigest": report.evidence_digest(),
        "productionReady": host.readiness().production_ready,
    }))
}

#[tokio::main]
#[expect(clippy::print_stdout, reason = "that is its result")]
async fn main() -> Result<(), BoxError> {
    let catalog = catalog(Tool::new(TOOL, Risk::R1, "Look up an item by its SKU.", lookup));
    let digest = catalog.digest_of("catalog_lookup").ok_or("there is no such tool")?;
    let ambit = Ambit::from_toml("store.url = 'memory:'")
        .capability(catalog)
        .rule(Rule::allow().risks([Risk::R1]))
        .model("scripted", script(&digest, "P-100"))
        .agent(agent());
    println!("{:#}", ask(ambit).await?);
    Ok(())
}
