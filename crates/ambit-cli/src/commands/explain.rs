//! `ambit explain`: shows how a call would be decided and which SQL it would run.

use ambit_core::{Mark, Resource, Seen, policy::Effect, text::printable};
use ambit_engine::Explanation;
use clap::Args;
use serde_json::Value;

use super::{
    call::CallArgs,
    context::{Context, read_only_engine},
};
use crate::{failure::Failure, output::indented};

#[derive(Args)]
pub(crate) struct Explain {
    /// Judge it as a call in a run that has read such text: `untrusted`, `sensitive`, or both
    #[arg(long, value_name = "MARK", value_delimiter = ',')]
    seen: Vec<Mark>,
    #[command(flatten)]
    call: CallArgs,
}

impl Explain {
    pub(super) async fn run(self, context: &Context) -> Result<(), Failure> {
        let Self { seen, call } = self;
        let engine = read_only_engine(context.snapshot().await?).await?;
        let arguments = call.arguments()?;
        let seen = Seen::of(seen, "--seen");
        let explanation =
            engine.calls().explain_after(&seen, &call.caller.issue(), &call.tool, arguments).await?;
        context.output.show(&explanation, describe)
    }
}

fn describe(Explanation { decision, arguments, resources, plan, .. }: &Explanation) -> String {
    let verdict = match decision.effect {
        Effect::Allow => "Allowed",
        Effect::Approve => "Needs approval",
        Effect::Deny => "Denied",
    };
    let mut lines = vec![format!("{verdict}: {}.", decision.why)];
    if !resources.is_empty() {
        let names: Vec<_> = resources.iter().map(Resource::as_str).map(printable).collect();
        lines.push(format!("Resources: {}", names.join(", ")));
    }
    if !arguments.is_null() {
        lines.push(format!("Arguments, as rules see them: {arguments}"));
    }
    lines.extend(plan.iter().filter_map(|plan| plan["access"].as_array()).flatten().map(describe_access));
    for statement in plan.iter().filter_map(|plan| plan["statements"].as_array()).flatten() {
        let parameters = statement["parameters"].as_array().into_iter().flatten().zip(1..);
        let parameters: Vec<_> =
            parameters.map(|(value, n): (&Value, u32)| format!("?{n} = {value}")).collect();
        let sql = indented(statement["sql"].as_str().unwrap_or_default());
        lines.push(format!("\n{sql}\n  -- {}", parameters.join(", ")));
    }
    lines.join("\n")
}

fn describe_access(access: &Value) -> String {
    let text = |value: &Value| printable(value.as_str().unwrap_or("every row")).into_owned();
    let entries = access["entries"].as_array().into_iter().flatten();
    let entries = String::from_iter(entries.map(|entry| {
        let condition = entry["where"].as_str().map(|sql| Vec::from_iter(sql.split_whitespace()).join(" "));
        format!("\n  entry {}: {}", entry["entry"], text(&condition.into()))
    }));
    let entries = if entries.is_empty() { " no entry applies, so no row" } else { &entries };
    format!("Row access to {} {}:{entries}", text(&access["for"]), text(&access["entity"]))
}
