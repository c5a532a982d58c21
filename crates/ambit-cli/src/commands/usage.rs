//! `ambit usage`: tokens and cost by tenant, user, agent and day.

use ambit_core::{TenantId, run::Spent};
use ambit_engine::{Dimension, Snapshot, UsageGroup, UsageReport, UsageRequest, UsageRow, Viewer};
use clap::Args;
use jiff::civil::Date;

use super::context::{Context, read_only_engine};
use crate::{failure::Failure, output::columns};

#[derive(Args)]
pub(crate) struct Usage {
    /// The first day, in UTC [default: the first of the month]
    #[arg(long, value_name = "YYYY-MM-DD")]
    from: Option<Date>,
    /// The last day [default: today]
    #[arg(long, value_name = "YYYY-MM-DD")]
    to: Option<Date>,
    /// What to group by, separated by commas
    #[arg(long, value_delimiter = ',', default_value = "day,tenant,user,agent", value_parser = dimension)]
    by: Vec<Dimension>,
    /// Only this tenant
    #[arg(long, allow_negative_numbers = true)]
    tenant: Option<TenantId>,
}

fn dimension(name: &str) -> Result<Dimension, &'static str> {
    name.trim().parse().map_err(|_| "write day, tenant, user or agent")
}

impl Usage {
    pub(super) async fn run(self, context: &Context) -> Result<(), Failure> {
        let Self { from, to, by, tenant } = self;
        let engine = match context.journal_engine(&None).await? {
            Some(engine) => engine,
            None => read_only_engine(Snapshot::default()).await?,
        };
        let report = engine.usage(Viewer::Host, UsageRequest { from, to, by: by.clone(), tenant }).await?;
        context.output.show(&report, |report| describe(report, &by))
    }
}

fn describe(UsageReport { from, to, rows, truncated }: &UsageReport, by: &[Dimension]) -> String {
    if rows.is_empty() {
        return format!("No model was used from {from} to {to}.");
    }
    let line = |names: Vec<String>, Spent { turns, input_tokens, output_tokens, cost }| {
        [
            names,
            [turns, input_tokens, output_tokens].map(|count| count.to_string()).into(),
            vec![cost.to_string()],
        ]
        .concat()
    };
    let names = by.iter().map(|by| by.to_string().to_uppercase());
    let header = names.chain(["TURNS", "TOKENS IN", "TOKENS OUT", "COST"].map(Into::into)).collect();
    let body = rows
        .iter()
        .map(|UsageRow { group, spent }| line(by.iter().map(|by| name(group, *by)).collect(), *spent));
    let label = (0..by.len()).map(|column| if column == 0 { "Total".into() } else { String::new() });
    let total = line(label.collect(), rows.iter().map(|row| row.spent).sum());
    let table = columns([header].into_iter().chain(body).chain([total]));
    if *truncated { table + "\nThere are more rows. Ask for fewer days or groups." } else { table }
}

fn name(group: &UsageGroup, by: Dimension) -> String {
    match by {
        Dimension::Tenant => group.tenant.as_ref().map_or("(none)".into(), ToString::to_string),
        Dimension::User => group.user.as_ref().map_or("(erased)".into(), ToString::to_string),
        Dimension::Agent => group.agent.as_ref().map(ToString::to_string).unwrap_or_default(),
        Dimension::Day => group.day.as_ref().map(ToString::to_string).unwrap_or_default(),
    }
}
