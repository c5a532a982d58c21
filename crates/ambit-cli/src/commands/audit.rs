//! `ambit audit verify`: checks the journal for tampering.

use std::fmt;

use ambit_core::{Error, RunId, text::counted};
use ambit_store::Damage;
use clap::Subcommand;
use serde::Serialize;

use super::context::Context;
use crate::failure::Failure;

#[derive(Subcommand)]
pub(crate) enum Audit {
    /// Check every run's chain, head and payloads against the host key
    Verify,
}

#[derive(Serialize)]
pub(super) struct Report {
    verified: bool,
    runs: u64,
    events: u64,
    damaged: Vec<Damaged>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Damaged {
    run_id: RunId,
    damage: String,
}

impl From<(RunId, Damage)> for Damaged {
    fn from((run_id, damage): (RunId, Damage)) -> Self {
        Self { run_id, damage: damage.to_string() }
    }
}

impl fmt::Display for Damaged {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}: {}", self.run_id, self.damage)
    }
}

impl Audit {
    pub(super) async fn run(self, context: &Context) -> Result<(), Failure> {
        let report = verify(context).await?;
        context.output.show(&report, describe)?;
        if report.verified { Ok(()) } else { Err(Failure::Reported) }
    }
}

pub(super) async fn verify(context: &Context) -> Result<Report, Failure> {
    // A journal that was deleted must not pass for one that is intact.
    let missing = || {
        Failure::Failed("there is no journal to verify; either no call was made, or it was removed".into())
    };
    let ledger = context.read_config()?.existing_ledger().await?.ok_or_else(missing)?;
    let audit = ledger.audit().await.map_err(Error::from)?;
    let damaged: Vec<_> = audit.damaged.into_iter().map(Damaged::from).collect();
    Ok(Report { verified: damaged.is_empty(), runs: audit.runs, events: audit.events, damaged })
}

pub(super) fn describe(report: &Report) -> String {
    let runs = counted(report.runs as usize, "run", "runs");
    if report.verified {
        return format!("Verified {runs} with {} events. Every chain is intact.", report.events);
    }
    let damaged = report.damaged.iter().map(ToString::to_string);
    format!("{}Damaged: {} of {runs}.", damaged.collect::<String>(), report.damaged.len())
}
