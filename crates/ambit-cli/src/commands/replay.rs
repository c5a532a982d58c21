//! `ambit replay`: lists the recorded calls that the present configuration would decide differently.

use ambit_core::{Error, Resource, Role, RunId, TenantId, UserId, text::counted};
use ambit_engine::{ChangedCall, Replayed, Ruling, replay};
use ambit_host::{Extras, Purpose};
use ambit_store::{Owner, StoreError, Subset};
use clap::Args;
use indexmap::IndexMap;
use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

use super::context::Context;
use crate::failure::Failure;

const PAGE: usize = 500;
const MAX_EXAMPLES: usize = 5;

#[derive(Args)]
pub(crate) struct Replay {
    /// Only the runs of the last N days [default: all]
    #[arg(long, value_name = "N")]
    days: Option<u16>,
    /// Only this tenant's runs
    #[arg(long)]
    tenant: Option<TenantId>,
    /// Exit 1 if any decision would change
    #[arg(long)]
    check: bool,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Report {
    /// The calls that were judged again.
    judged: usize,
    changed: usize,
    /// The calls of which the journal keeps too little, such as erased ones.
    skipped: usize,
    damaged_runs: usize,
    #[serde(serialize_with = "values")]
    changes: IndexMap<String, Change>,
}

/// Calls that change in the same way, for the same reason.
#[derive(Serialize)]
struct Change {
    tool: String,
    resources: Vec<Resource>,
    roles: Vec<Role>,
    before: Ruling,
    now: Ruling,
    why: String,
    calls: usize,
    /// The newest of them.
    examples: Vec<Example>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Example {
    run_id: RunId,
    at: Timestamp,
    tenant: Option<TenantId>,
    user: UserId,
}

fn values<S: serde::Serializer>(
    changes: &IndexMap<String, Change>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(changes.values())
}

impl Replay {
    pub(super) async fn run(self, context: &Context) -> Result<(), Failure> {
        let config = context.read_config()?;
        let snapshot = config.assemble(Purpose::Local, &Extras::default()).await?.snapshot;
        let missing = || Failure::Failed("there is no journal, so no call has been recorded here".into());
        let ledger = config.existing_ledger().await?.ok_or_else(missing)?;
        let since = self
            .days
            .map_or(Timestamp::MIN, |days| ledger.now() - SignedDuration::from_hours(24 * i64::from(days)));
        let owner = || self.tenant.as_ref().map_or(Owner::Anyone, Owner::Tenant);

        let mut report = Report::default();
        let mut before = None;
        'pages: loop {
            let page = ledger.list(owner(), Subset::All, before, PAGE).await.map_err(Error::from)?;
            for id in &page {
                match ledger.load(id).await {
                    Ok(Some(run)) if run.events.first().is_some_and(|first| first.at < since) => break 'pages,
                    Ok(run) => run
                        .iter()
                        .flat_map(|run| replay(&snapshot, run))
                        .for_each(|call| report.add(id, call)),
                    Err(StoreError::Damaged { .. }) => report.damaged_runs += 1,
                    Err(error) => return Err(Error::from(error).into()),
                }
            }
            before = page.last().cloned();
            if before.is_none() {
                break;
            }
        }
        // What is newly permitted matters most.
        report.changes.sort_by(|_, a, _, b| (a.now.effect, b.calls).cmp(&(b.now.effect, a.calls)));
        context.output.show(&report, describe)?;
        if self.check && report.changed > 0 { Err(Failure::Reported) } else { Ok(()) }
    }
}

impl Report {
    fn add(&mut self, run: &RunId, call: Replayed) {
        let ChangedCall { at, caller, tool, resources, before, now, why } = match call {
            Replayed::Unknown => return self.skipped += 1,
            Replayed::Same => return self.judged += 1,
            Replayed::Changed(call) => *call,
        };
        self.judged += 1;
        self.changed += 1;
        let roles = caller.roles().iter().cloned().collect();
        let new = Change { tool, resources, roles, before, now, why, calls: 0, examples: Vec::new() };
        let change = self.changes.entry(heading(&new)).or_insert(new);
        change.calls += 1;
        if change.examples.len() < MAX_EXAMPLES {
            let (tenant, user) = (caller.tenant().cloned(), caller.user().clone());
            change.examples.push(Example { run_id: run.clone(), at, tenant, user });
        }
    }
}

fn heading(Change { tool, resources, roles, before, now, why, .. }: &Change) -> String {
    let listed = |word: &str, names: Vec<&str>| {
        if names.is_empty() { String::new() } else { format!(" {word} {}", names.join(", ")) }
    };
    let ruling = |Ruling { effect, approvers }: &Ruling| {
        let lists =
            approvers.iter().map(|list| Vec::from_iter(list.iter().map(ToString::to_string)).join(" or "));
        format!(
            "{effect}{}",
            if approvers.is_empty() {
                String::new()
            } else {
                format!(" by {}", Vec::from_iter(lists).join(" and "))
            }
        )
    };
    format!(
        "{} → {}: {tool}{}{}\n  {why}",
        ruling(before),
        ruling(now),
        listed("on", resources.iter().map(Resource::as_str).collect()),
        listed("as", roles.iter().map(Role::as_str).collect()),
    )
}

fn describe(Report { judged, changed, skipped, damaged_runs, changes }: &Report) -> String {
    let mut lines = Vec::new();
    for (heading, Change { calls, examples, .. }) in changes {
        lines.push(heading.clone());
        lines.extend(examples.iter().map(|Example { run_id, at, tenant, user }| {
            let tenant = tenant.as_ref().map(|tenant| format!("tenant {tenant}, ")).unwrap_or_default();
            format!("  {run_id}  {at:.0}  {tenant}user {user}")
        }));
        lines.extend((*calls > examples.len()).then(|| format!("  and {} more", calls - examples.len())));
    }
    lines.push(format!(
        "{changed} of {} would be decided differently.",
        counted(*judged, "recorded call", "recorded calls")
    ));
    lines.extend((*skipped > 0).then(|| {
        format!("{} could not be judged: erased, too large to keep, failed before a decision, or made with a key that cannot be read here.", counted(*skipped, "more call", "more calls"))
    }));
    lines.extend((*damaged_runs > 0).then(|| {
        format!("{} could not be read; see `ambit audit verify`.", counted(*damaged_runs, "run", "runs"))
    }));
    lines.join("\n")
}
