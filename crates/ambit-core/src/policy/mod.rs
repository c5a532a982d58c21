//! Rules permit calls. Deny beats approve, approve beats allow, and no match denies.

mod condition;
mod decision;
mod outlook;
mod rule;

use std::collections::BTreeSet;

pub use decision::{Approver, Decision, Denial, Requirement};
pub use outlook::Outlook;
pub use rule::{Effect, RuleSpec};
use serde_json::Value;

use self::{
    condition::Variables,
    rule::{Facet, Rule},
};
use crate::{
    caller::Caller,
    digest::Digest,
    names::{Resource, Role, RuleName, Scope},
    problem::{KeyPath, Problem},
    seen::{Mark, Seen},
    text::quoted,
    tool::{Risk, ToolSpec},
};

/// A call as rules see it: canonical arguments, and the resources that its tool derived from them.
#[derive(Debug, Clone, Copy)]
pub struct PolicyRequest<'a> {
    pub caller: &'a Caller,
    pub tool: &'a ToolSpec,
    pub arguments: &'a Value,
    pub resources: &'a [Resource],
    /// What the model had read when it proposed the call.
    pub seen: &'a Seen,
}

fn facets<'a>(tool: &'a ToolSpec, resources: &'a [Resource]) -> Vec<Facet<'a>> {
    fn each_or_none<T>(items: impl ExactSizeIterator<Item = T>) -> impl Iterator<Item = Option<T>> {
        let none = (items.len() == 0).then_some(None);
        items.map(Some).chain(none)
    }
    let classes = || each_or_none(tool.security.data_classes.iter());
    each_or_none(resources.iter())
        .flat_map(|resource| classes().map(move |class| Facet { resource, class }))
        .collect()
}

#[derive(Debug)]
pub struct Policy {
    /// Sorted by name, so that the rule that a decision cites does not depend on the order in the file.
    rules: Vec<Rule>,
    /// See [`Self::hold_after_untrusted`].
    after_untrusted: Vec<Approver>,
    digest: Digest,
}

/// The default policy has no rules, and so denies everything.
impl Default for Policy {
    fn default() -> Self {
        Self {
            rules: Vec::new(),
            after_untrusted: vec![Approver::Requester],
            digest: Digest::of_json(Value::Array(Vec::new())),
        }
    }
}

impl Policy {
    pub fn compile(specs: &[RuleSpec]) -> Result<Self, Vec<Problem>> {
        let mut rules = Vec::new();
        let mut names = BTreeSet::new();
        let mut problems = Vec::new();
        for (index, spec) in specs.iter().enumerate() {
            let at = KeyPath::of("rules").join(index);
            let name = spec.name.clone().unwrap_or_else(|| RuleName::positional(index + 1));
            if !names.insert(name.clone()) || name == RuleName::after_untrusted() {
                problems
                    .push(at.join("name").error(format!("another rule is named {}", quoted(name.as_str()))));
            }
            match Rule::compile(name, spec, &at) {
                Ok(rule) => rules.push(rule),
                Err(found) => problems.extend(found),
            }
        }
        rules.sort_by(|a, b| a.name.cmp(&b.name));
        let digest = Digest::of_json(serde_json::json!(specs));
        if problems.is_empty() { Ok(Self { rules, digest, ..Self::default() }) } else { Err(problems) }
    }

    /// Replaces the requester as the one who approves after untrusted text. With nobody, such a call does not wait.
    #[must_use]
    pub fn with_approvers_after_untrusted(self, approvers: Vec<Approver>) -> Self {
        let digest = Digest::of_json(serde_json::json!([self.digest, approvers]));
        Self { after_untrusted: approvers, digest, ..self }
    }

    /// The digest of the rules as they were written.
    pub fn digest(&self) -> Digest {
        self.digest
    }

    pub fn rule_names(&self) -> impl Iterator<Item = &RuleName> {
        self.rules.iter().map(|rule| &rule.name)
    }

    /// The roles that rules select callers by.
    pub fn roles(&self) -> impl Iterator<Item = &Role> {
        self.rules.iter().flat_map(Rule::roles)
    }

    /// For the operator's overview. It looks only at the caller's roles, and permits nothing.
    pub fn outlook(&self, caller: &Caller, tool: &ToolSpec, resource: Option<&Resource>) -> Outlook {
        let facets = facets(tool, resource.map(std::slice::from_ref).unwrap_or_default());
        Outlook::of(&Vec::from_iter(self.selecting(caller, tool)), tool, &facets)
    }

    pub fn asks_for_approvals(&self) -> bool {
        self.rules.iter().any(|rule| rule.effect == Effect::Approve)
    }

    pub fn decide(&self, call: PolicyRequest<'_>) -> Decision {
        self.evaluate(call).unwrap_or_else(Decision::Deny)
    }

    /// Untrusted text may have told the model what to do. So after it, a call that could do harm waits for a person even
    /// if the rules allow it.
    pub fn hold_after_untrusted(&self, decision: Decision, tool: &ToolSpec, seen: &Seen) -> Decision {
        let could_harm = tool.security.risk.changes_state() || tool.security.sends_outside();
        match decision {
            Decision::Allow(_)
                if could_harm && seen.has(Mark::Untrusted) && !self.after_untrusted.is_empty() =>
            {
                let approvers = self.after_untrusted.clone();
                Decision::Approve(vec![Requirement { rule: RuleName::after_untrusted(), approvers }])
            }
            decision => decision,
        }
    }

    fn evaluate(&self, call: PolicyRequest<'_>) -> Result<Decision, Denial> {
        check_scopes(call.caller, call.tool)?;
        let facets = facets(call.tool, call.resources);
        let variables = Variables::new(call.caller, Some((call.arguments, call.seen)));
        let mut matching = Vec::new();
        for rule in self.selecting(call.caller, call.tool) {
            if facets.iter().any(|facet| rule.covers(*facet)) && rule.holds(&variables)? {
                if rule.effect == Effect::Deny {
                    return Err(Denial::Rule(rule.name.clone()));
                }
                matching.push(rule);
            }
        }
        if let Some(facet) = facets.iter().find(|facet| !matching.iter().any(|rule| rule.covers(**facet))) {
            return Err(self.no_rule(call.caller, call.tool, facet.resource));
        }
        let mut requirements: Vec<_> = matching.iter().filter_map(|rule| rule.requirement()).collect();
        if requirements.is_empty() && call.tool.security.always_waits {
            let confirm =
                |rule: &&Rule| Requirement { rule: rule.name.clone(), approvers: vec![Approver::Requester] };
            requirements.extend(matching.first().map(confirm));
        }
        for requirement in requirements.iter_mut().filter(|_| call.tool.security.risk == Risk::R5) {
            requirement.approvers.retain(|approver| *approver != Approver::Requester);
        }
        if requirements.iter().any(|requirement| requirement.approvers.is_empty()) {
            Err(Denial::NoApprovers)
        } else if !requirements.is_empty() {
            Ok(Decision::Approve(requirements))
        } else if call.tool.security.risk >= Risk::R4 {
            Err(Denial::NoApprovers)
        } else {
            Ok(Decision::Allow(matching.iter().map(|rule| rule.name.clone()).collect()))
        }
    }

    /// Whether some call of this tool by this caller could be permitted, on `resource` if one is given. Use it to
    /// choose which tools to list and to refuse early. Only [`Self::decide`] permits a call.
    pub fn offers(
        &self,
        caller: &Caller,
        tool: &ToolSpec,
        resource: Option<&Resource>,
    ) -> Result<(), Denial> {
        let facets = facets(tool, resource.map(std::slice::from_ref).unwrap_or_default());
        let variables = Variables::new(caller, None);
        let mut possible = Vec::new();
        for rule in self.selecting(caller, tool) {
            let may_cover = |facet: &Facet<'_>| rule.may_cover(*facet);
            if !facets.iter().any(may_cover) {
                continue;
            }
            let surely_applies = facets.iter().any(|facet| rule.covers(*facet));
            let holds = if rule.depends_on_call() { None } else { Some(rule.holds(&variables)) };
            match (rule.effect, holds) {
                (_, Some(Err(denial))) if surely_applies => return Err(denial),
                (Effect::Deny, Some(Ok(true))) if surely_applies => {
                    return Err(Denial::Rule(rule.name.clone()));
                }
                (Effect::Allow | Effect::Approve, None | Some(Ok(true))) => possible.push(rule),
                _ => {}
            }
        }
        if !facets.iter().all(|facet| possible.iter().any(|rule| rule.may_cover(*facet))) {
            return Err(self.no_rule(caller, tool, resource));
        }
        let has_approvers =
            tool.security.always_waits || possible.iter().any(|rule| rule.effect == Effect::Approve);
        if tool.security.risk >= Risk::R4 && !has_approvers {
            return Err(Denial::NoApprovers);
        }
        check_scopes(caller, tool)
    }

    /// Whether no rule for this caller and tool has a condition, so that arguments cannot affect a decision.
    pub fn ignores_arguments(&self, caller: &Caller, tool: &ToolSpec) -> bool {
        !self.selecting(caller, tool).any(Rule::has_condition)
    }

    /// Whether some rule could permit this caller anything.
    pub fn names(&self, caller: &Caller) -> bool {
        let variables = Variables::new(caller, None);
        let mut permitting = self.rules.iter().filter(|rule| rule.effect != Effect::Deny);
        permitting.any(|rule| {
            rule.selects_caller(caller) && (rule.depends_on_call() || rule.holds(&variables) == Ok(true))
        })
    }

    fn selecting(&self, caller: &Caller, tool: &ToolSpec) -> impl Iterator<Item = &Rule> {
        self.rules.iter().filter(move |rule| rule.selects(caller, tool) && !rule.leaves_out_write(tool))
    }

    fn no_rule(&self, caller: &Caller, tool: &ToolSpec, resource: Option<&Resource>) -> Denial {
        let read_only_rule =
            self.rules.iter().find(|rule| rule.selects(caller, tool) && rule.leaves_out_write(tool));
        read_only_rule
            .map_or_else(|| Denial::NoRule(resource.cloned()), |rule| Denial::OnlyReads(rule.name.clone()))
    }
}

fn check_scopes(caller: &Caller, tool: &ToolSpec) -> Result<(), Denial> {
    let mut missing: Vec<_> = tool.security.required_scopes.difference(caller.scopes()).cloned().collect();
    if caller.is_read_only && tool.security.risk.changes_state() {
        missing.extend(Scope::WRITE.parse::<Scope>());
    }
    if missing.is_empty() { Ok(()) } else { Err(Denial::ScopeMissing(missing)) }
}
