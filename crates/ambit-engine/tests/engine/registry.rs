use std::{sync::Arc, time::Duration};

use ambit_core::tool::{NetworkEnforcement, Reversibility, Risk, ToolSpec};
use ambit_engine::{Registry, Tool};
use serde_json::json;

use crate::support::{Bench, Log, Probe, caller, reason, spec};

#[test]
fn every_flaw_of_every_tool_is_reported() {
    type Flawing = fn(&mut ToolSpec);
    let flaws: [(Flawing, &str); 10] = [
        (|spec| spec.id = "catalog_lookup@2".parse().unwrap(), "another tool has the same name"),
        (|spec| spec.title = " ".into(), "its title is blank"),
        (|spec| spec.input_schema = json!({ "type": "array" }), "its input schema is invalid"),
        (|spec| spec.output_schema["required"] = json!(5), "its output schema is invalid"),
        (|spec| spec.input_schema["$ref"] = json!("other.json"), "its input schema is invalid"),
        (|spec| spec.security.reversibility = Reversibility::Irreversible, "contradicts the reversibility"),
        (|spec| _ = spec.security.egress.insert("example.com".into()), "can have no egress"),
        (|spec| spec.security.max_calls_per_run = Some(0), "could never be called"),
        (|spec| spec.security.timeout = Duration::ZERO, "its timeout must be"),
        (
            |spec| spec.routing.next_steps = vec!["catalog_lookup".into(), "nope".into()],
            "`nope` names no tool",
        ),
    ];
    let flawed = flaws.iter().enumerate().map(|(number, (flaw, _))| {
        let mut spec = spec(&format!("tool{number}@1"), Risk::R0);
        flaw(&mut spec);
        spec
    });
    let specs = [spec("catalog.lookup@1", Risk::R1)].into_iter().chain(flawed);
    let tools = specs.map(|spec| Arc::new(Probe(spec, Log::default())) as Arc<dyn Tool>);
    let errors = Registry::new(tools.collect()).err().unwrap();
    assert_eq!(errors.len(), flaws.len());
    for (error, (_, expected)) in errors.iter().zip(flaws) {
        assert!(error.to_string().contains(expected), "{error}");
    }
}

#[tokio::test]
async fn a_tool_that_needs_enforced_egress_is_withheld_with_the_reason() {
    let mut spec = spec("probe@1", Risk::R1);
    spec.security.network_enforcement = NetworkEnforcement::Required;
    let bench = Bench::new(spec, json!([{ "effect": "allow", "roles": ["reader"] }])).await;
    let snapshot = bench.engine.snapshot();
    let catalog = snapshot.catalog(&caller("acme", "user", "reader"));
    assert!(catalog.tools.is_empty() && catalog.dropped[0].reason.contains("egress"));
    assert_eq!(bench.engine.snapshot().catalog(&caller("acme", "user", "guest")).dropped, []);
    assert_eq!(reason(bench.call(json!({})).await), "unknown_tool");
}
