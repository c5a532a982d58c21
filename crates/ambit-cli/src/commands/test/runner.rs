//! Runs one case through the gate, with a journal in memory and with writes turned off.

use std::collections::HashSet;

use ambit_core::{
    Error, ErrorCode, Role, RuleName, Seen,
    policy::Effect,
    spelling::{folded, is_typo},
    text::{quoted, quoted_list},
};
use ambit_data::is_data_tool;
use ambit_engine::{CallRequest, Engine, Verdict};
use ambit_host::Assembly;
use serde_json::Value;

use super::rows;
use crate::{commands::context::read_only_engine, tests_file::Case};

/// Besides the code `forbidden`, these reasons mean that the caller may not do this.
const DENIALS: [&str; 6] = [
    "unknown_entity",
    "unknown_field",
    "unknown_row",
    "entity_not_writable",
    "field_not_writable",
    "sql_refused",
];

pub(super) struct Runner {
    engine: Engine,
    /// Every name in the configuration or the database, folded. A refusal of any other name comes from a typo.
    names: HashSet<String>,
    /// The roles that the configuration names.
    roles: Vec<Role>,
}

/// What became of a call.
struct Found {
    decision: Effect,
    why: String,
    /// Of a denial.
    reason: Option<String>,
    result: Value,
}

impl Runner {
    pub(super) async fn new(assembly: Assembly) -> Result<Self, Error> {
        let offered = assembly.catalog().into_iter().flat_map(|catalog| catalog.names());
        let names = offered.chain(assembly.dropped.iter().map(|dropped| dropped.name.as_str()));
        let names = names.flat_map(|name| name.split('.')).map(folded).collect();
        let of_entities = assembly.catalog().into_iter().flat_map(|catalog| catalog.roles());
        let roles = assembly.snapshot.policy.roles().chain(of_entities).cloned().collect();
        Ok(Self { engine: read_only_engine(assembly.snapshot).await?, names, roles })
    }

    /// Returns the rules that decided the case, and why it fails if it does.
    pub(super) async fn run(&self, case: &Case) -> (Vec<RuleName>, Result<(), String>) {
        let caller = case.caller.clone().issue();
        let seen = Seen::of(case.seen.iter().copied(), &case.name);
        let explained = self
            .engine
            .calls()
            .explain_after(&seen, &caller, &case.tool, case.arguments.clone().into())
            .await;
        let rules = explained.as_ref().map(|it| it.decision.rules.clone()).unwrap_or_default();
        let found = match explained {
            Ok(explanation) => self.call(case, explanation.decision).await,
            Err(error) => self.denial(case, &error),
        };
        let outcome = self.check_spelling(case).and(found).and_then(|found| compare(case, &found, &rules));
        (rules, outcome)
    }

    /// A caller whom no rule names is denied before their arguments are read, and so is one whose role is misspelt.
    fn check_spelling(&self, case: &Case) -> Result<(), String> {
        let mut unknown = case.caller.roles.iter().filter(|role| !self.roles.contains(role));
        let misspelt = unknown
            .find_map(|role| Some((role, self.roles.iter().find(|it| is_typo(role.as_str(), it.as_str()))?)));
        let entity =
            case.arguments.get("entity").and_then(Value::as_str).filter(|_| is_data_tool(&case.tool));
        match (misspelt, entity.filter(|name| !self.knows(name))) {
            _ if case.expect.reason.is_some() => Ok(()),
            (Some((role, known)), _) => Err(format!(
                "the configuration has no role {}. Did you mean {}?",
                quoted(role.as_str()),
                quoted(known.as_str())
            )),
            (_, Some(name)) => Err(unknown_name(name)),
            _ => Ok(()),
        }
    }

    fn knows(&self, name: &str) -> bool {
        name.split('.').all(|part| self.names.contains(&folded(part)))
    }

    /// The database decides about row access, so the data tools run: a read for real, and a write as a preview. Any
    /// other tool may reach outside, so it runs only if its rows are asked for.
    async fn call(&self, case: &Case, Verdict { effect, why, .. }: Verdict) -> Result<Found, String> {
        let snapshot = self.engine.snapshot();
        let writes =
            snapshot.registry.get(&case.tool).is_some_and(|tool| tool.spec.security.risk.changes_state());
        let found = Found { decision: effect, why, reason: None, result: Value::Null };
        let is_needed = is_data_tool(&case.tool) || (case.expect.rows.is_some() && !writes);
        if effect != Effect::Deny && (case.rules_only || !is_needed) {
            return Ok(found);
        }
        let request =
            CallRequest::new(case.caller.clone().issue(), &case.tool, case.arguments.clone().into());
        match self.engine.calls().call(CallRequest { dry_run: writes, ..request }).await {
            Ok(reply) => Ok(Found { result: reply.result.into_value(), ..found }),
            Err(refusal) if effect == Effect::Deny => {
                Ok(Found { reason: Some(refusal.error.reason().as_str().into()), ..found })
            }
            // That the values break a constraint does not change who may make the write.
            Err(refusal)
                if writes && refusal.error.code() == ErrorCode::Conflict && !is_denial(&refusal.error) =>
            {
                Ok(found)
            }
            Err(refusal) => self.denial(case, &refusal.error),
        }
    }

    /// Any other error fails the case, so that a mistake in it cannot pass for a denial.
    fn denial(&self, case: &Case, error: &Error) -> Result<Found, String> {
        let reason = error.reason().as_str();
        let name = error.details().and_then(|details| details["name"].as_str());
        let typo = name.filter(|name| !self.knows(name));
        let is_no_sql = error.details().is_some_and(|details| details["syntax"] == true);
        match typo {
            _ if case.expect.reason.as_deref() == Some(reason) => {}
            Some(name) => return Err(format!("{}\n{error}", unknown_name(name))),
            None if is_no_sql || !is_denial(error) => return Err(format!("the call fails: {error}")),
            None => {}
        }
        Ok(Found {
            decision: Effect::Deny,
            why: error.to_string(),
            reason: Some(reason.into()),
            result: Value::Null,
        })
    }
}

fn unknown_name(name: &str) -> String {
    format!("nothing in the configuration or the database is named {}", quoted(name))
}

fn is_denial(error: &Error) -> bool {
    error.code() == ErrorCode::Forbidden
        || DENIALS.contains(&error.reason().as_str())
        || error.reason().as_str() == "cascade_refused"
}

fn compare(case: &Case, found: &Found, rules: &[RuleName]) -> Result<(), String> {
    let expect = &case.expect;
    let differs = |expected: String, actual: String| Err(format!("expected: {expected}\nfound:    {actual}"));
    if found.decision != expect.decision {
        return differs(
            expect.decision.to_string(),
            format!("{} ({})", found.decision, found.why.trim_end_matches('.')),
        );
    }
    if let Some(reason) = expect.reason.as_ref().filter(|reason| found.reason.as_ref() != Some(reason)) {
        return differs(format!("the reason {reason}"), found.reason.clone().unwrap_or_default());
    }
    if let Some(rule) = expect.rule.as_ref().filter(|rule| !rules.contains(rule)) {
        let actual = if rules.is_empty() {
            found.why.clone()
        } else {
            quoted_list(rules.iter().map(RuleName::as_str))
        };
        return differs(format!("the rule {}", quoted(rule.as_str())), actual);
    }
    expect.rows.as_ref().map_or(Ok(()), |expected| rows::compare(expected, &found.result, &case.arguments))
}
