//! `ambit explain`: shows how a call would be decided and which SQL it would run.

use ambit_core::{Resource, policy::Effect, text::printable};
use ambit_engine::Explanation;
use serde_json::Value;

use super::{call::CallArgs, context::Context};
use crate::{failure::Failure, output::indented};

pub(super) async fn run(call: CallArgs, context: &Context) -> Result<(), Failure> {
    let snapshot = context.snapshot().await?;
    let arguments = call.arguments()?;
    let explanation = ambit_engine::explain(&snapshot, &call.caller.issue(), &call.tool, arguments)?;
    context.output.show(&explanation, describe)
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
    for statement in plan.iter().filter_map(|plan| plan["statements"].as_array()).flatten() {
        let parameters = statement["parameters"].as_array().into_iter().flatten().zip(1..);
        let parameters: Vec<_> =
            parameters.map(|(value, n): (&Value, u32)| format!("?{n} = {value}")).collect();
        let sql = indented(statement["sql"].as_str().unwrap_or_default());
        lines.push(format!("\n{sql}\n  -- {}", parameters.join(", ")));
    }
    lines.join("\n")
}
