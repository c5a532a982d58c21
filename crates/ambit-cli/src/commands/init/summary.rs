//! What `init` prints about the configuration that it wrote.

use std::{env, io, path::Path};

use ambit_data::init::{Choices, Outcome, Proposal};
use serde::Serialize;
use serde_json::{Value, json};

use crate::output::{columns, indented};

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Summary {
    config: String,
    scoped: Vec<NameAndReason>,
    shared: Vec<String>,
    writable: Vec<String>,
    withheld: Vec<NameAndReason>,
    review: Vec<String>,
    warnings: Vec<String>,
    mcp_client: Value,
}

#[derive(Serialize)]
struct NameAndReason {
    name: String,
    reason: String,
}

/// The entry for an MCP client's configuration. Clients start servers from any folder and with any `PATH`, so both
/// paths are absolute.
fn mcp_client(config: &Path, choices: &Choices) -> io::Result<Value> {
    let config = config.display().to_string();
    let role = if choices.writable.is_empty() { "reader" } else { "writer" };
    let mut arguments = vec!["stdio", "--config", &config, "--role", role];
    if choices.tenant.is_some() || choices.per_tenant.is_some() {
        arguments.extend(["--tenant", "TENANT"]);
    }
    let command = env::current_exe()?.display().to_string();
    Ok(json!({ "mcpServers": { "ambit": { "command": command, "args": arguments } } }))
}

impl Summary {
    pub(super) fn of(proposal: Proposal, config: &Path, choices: &Choices) -> io::Result<Self> {
        let Proposal { outcomes, writable, withheld_columns, review, warnings, .. } = proposal;
        let mcp_client = mcp_client(config, choices)?;
        let config = config.display().to_string();
        let mut summary = Self { config, writable, review, warnings, mcp_client, ..Self::default() };
        for (name, outcome) in outcomes {
            match outcome {
                Outcome::Scoped(reason) => summary.scoped.push(NameAndReason { name, reason }),
                Outcome::Shared => summary.shared.push(name),
                Outcome::Withheld(reason) => summary.withheld.push(NameAndReason { name, reason }),
            }
        }
        let columns = withheld_columns.into_iter();
        summary.withheld.extend(columns.map(|(name, reason)| NameAndReason { name, reason: reason.into() }));
        Ok(summary)
    }

    pub(crate) fn tables(&self) -> String {
        let entries = |entries: &[NameAndReason]| {
            columns(entries.iter().map(|entry| [entry.name.clone(), entry.reason.clone()]))
        };
        let names = |names: &[String]| columns(names.iter().map(|name| [name.clone()]));
        let sections = [
            ("Scoped to a tenant", self.scoped.len(), entries(&self.scoped)),
            ("Shared by all", self.shared.len(), names(&self.shared)),
            ("Writable, with approval", self.writable.len(), names(&self.writable)),
            ("Withheld", self.withheld.len(), entries(&self.withheld)),
        ];
        let sections = sections.iter().filter(|(_, count, _)| *count > 0);
        sections.map(|(title, count, body)| format!("{title} ({count})\n{}\n", indented(body))).collect()
    }
}

pub(super) fn describe(summary: &Summary) -> String {
    let review: String = summary.review.iter().map(|note| format!("note: {note}\n")).collect();
    let warnings: String = summary.warnings.iter().map(|warning| format!("warning: {warning}\n")).collect();
    let placeholder = if summary.scoped.is_empty() { "" } else { ", with a tenant's id for TENANT" };
    format!(
        "Wrote {}.\n\n{}{review}{warnings}\nGive this to an MCP client{placeholder}:\n{:#}",
        summary.config,
        summary.tables(),
        summary.mcp_client
    )
}
