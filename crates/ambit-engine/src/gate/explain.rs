//! `ambit explain`: how a call would be authorized. It executes and records nothing.

use ambit_core::{Caller, Error, Resource, RuleName, Seen, policy::Effect, text::quoted_list};
use serde::Serialize;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::{
    authorize::{Authorized, Denied, PlanInput, authorize_by_name},
    resolve::resolution,
    supervise::Supervisor,
};
use crate::{definitions::tool::Plan, records::ids::new_request_id, runtime::Runtime};

#[derive(Debug, Serialize)]
pub struct Explanation {
    pub tool: String,
    pub decision: Verdict,
    /// The arguments as rules see them. Null when the caller is refused before they are read.
    pub arguments: Value,
    pub resources: Vec<Resource>,
    /// What the tool would do, such as its SQL.
    pub plan: Option<Value>,
}

#[derive(Debug, Serialize)]
pub struct Verdict {
    pub effect: Effect,
    pub rules: Vec<RuleName>,
    pub why: String,
}

/// It reads only what an unresolved call needs before the rules can judge it.
pub(crate) async fn explain(
    runtime: &Runtime,
    caller: &Caller,
    tool: &str,
    arguments: Value,
    seen: &Seen,
) -> Result<Explanation, Error> {
    let explanation = |decision, plan: Option<&Plan>| Explanation {
        tool: tool.into(),
        decision,
        arguments: plan.map(|plan| plan.arguments.clone()).unwrap_or_default(),
        resources: plan.map(|plan| plan.resources.clone()).unwrap_or_default(),
        plan: plan.and_then(|plan| plan.action.explain()),
    };
    let snapshot = runtime.snapshot();
    let now = runtime.ledger.now();
    let stop = CancellationToken::new();
    let supervisor =
        Supervisor { runtime, caller, request_id: &new_request_id(), stop: &stop, progress: None };
    let mut decided = authorize_by_name(&snapshot, caller, tool, arguments.clone(), None, seen, now);
    if let Ok(authorized) = &decided
        && let Some(found) = resolution(authorized, supervisor).await?
    {
        decided = authorize_by_name(
            &snapshot,
            caller,
            tool,
            arguments,
            Some(PlanInput::Resolution(found)),
            seen,
            now,
        );
    }
    match decided {
        Ok(authorized) => {
            let effect = if authorized.requirements().is_empty() { Effect::Allow } else { Effect::Approve };
            let why = why_permitted(&authorized);
            Ok(explanation(
                Verdict { effect, rules: authorized.rules().into(), why },
                Some(authorized.plan()),
            ))
        }
        Err(Denied::ByPolicy { denial, plan }) => {
            let rules = denial.rule().into_iter().cloned().collect();
            Ok(explanation(Verdict { effect: Effect::Deny, rules, why: denial.to_string() }, plan.as_deref()))
        }
        Err(Denied::Invalid(error)) => Err(error),
    }
}

pub(super) fn why_permitted(authorized: &Authorized) -> String {
    let verb = if authorized.requirements().is_empty() { "permitted" } else { "held" };
    format!("{verb} by rule {}", quoted_list(authorized.rules().iter().map(RuleName::as_str)))
}
