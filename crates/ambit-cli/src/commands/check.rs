//! `ambit check`: reports the configuration's problems, and what would be served.

use ambit_core::{
    Error,
    text::{counted, printable},
};
use ambit_engine::Dropped;
use ambit_host::{Abilities, Assembly, Extras, Finding, Shortfall};
use serde::Serialize;

use super::context::Context;
use crate::{
    failure::Failure,
    output::{columns, indented},
};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Report<'a> {
    status: &'static str,
    tools: Vec<&'a str>,
    client_tools: &'a [String],
    entities: &'a [String],
    agents: Vec<&'a str>,
    journal: String,
    capabilities: &'a Abilities,
    production_ready: bool,
    shortfalls: &'a [Shortfall],
    problems: &'a [Finding],
    dropped: &'a [Dropped],
}

pub(super) async fn run(context: &Context) -> Result<(), Failure> {
    let config = context.read_config()?;
    let Assembly { snapshot, entities, warnings, dropped, abilities, shortfalls, .. } =
        &config.assemble(context.serving()?, &Extras::default()).await?.deny_mismatches()?;
    let journal = match (config.journal_place(), config.existing_ledger().await?) {
        (None, _) => "in memory, so nothing is kept".into(),
        (Some(place), None) => {
            config.check_journal_can_be_made().await?;
            format!("{place}, which the first call creates")
        }
        (Some(place), Some(ledger)) => {
            let missing = ledger.missing_keys().await.map_err(Error::from)?;
            let missing: String = missing
                .iter()
                .map(|key| format!("; runs under the key {key}, which is not given, cannot be read"))
                .collect();
            format!("{place}, which opens with the host key{missing}")
        }
    };
    let tools = snapshot.registry.served().map(|tool| tool.spec.name()).collect();
    let agents = snapshot.agents.keys().map(|name| name.as_str()).collect();
    let report = Report {
        status: "ready",
        tools,
        client_tools: &snapshot.unserved.client_tools,
        entities,
        agents,
        journal,
        capabilities: abilities,
        production_ready: shortfalls.is_empty(),
        shortfalls,
        problems: warnings,
        dropped,
    };
    context.output.show(&report, describe)
}

fn describe(report: &Report<'_>) -> String {
    let mut lines: Vec<_> = report.problems.iter().map(ToString::to_string).collect();
    if !report.dropped.is_empty() {
        let dropped = report.dropped.iter().map(|dropped| [dropped.name.clone(), dropped.reason.clone()]);
        lines.push(format!("Left out:\n{}", indented(&columns(dropped))));
    }
    if !report.client_tools.is_empty() {
        lines.push(format!("Left to the client: {}.", printable(&report.client_tools.join(", "))));
    }
    lines.push(format!("Journal: {}.", report.journal));
    if !report.agents.is_empty() {
        lines.push(format!("Agents: {}.", report.agents.join(", ")));
    }
    let lacks = Vec::from_iter(report.shortfalls.iter().map(|shortfall| shortfall.lacks.replace('_', " ")));
    lines.push(match lacks.join(", ").as_str() {
        "" => "Production: nothing is lacking.".into(),
        lacks => format!("Production lacks {lacks}; `ambit check --profile production` gives the remedies."),
    });
    lines.push(format!(
        "Ready: {} on {}, with {}.",
        counted(report.tools.len(), "tool", "tools"),
        counted(report.entities.len(), "entity", "entities"),
        counted(report.problems.len(), "warning", "warnings"),
    ));
    lines.join("\n")
}
