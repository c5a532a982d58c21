//! One rule: its settings, its validation, and what it matches.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use wildmatch::WildMatch;

use super::{
    condition::{Condition, Variables},
    decision::{Approver, Denial, Requirement},
};
use crate::{
    caller::Caller,
    names::{DataClass, Resource, Role, RuleName},
    problem::{KeyPath, Problem},
    spelling::{folded, hint, is_typo},
    text::quoted,
    tool::{Risk, ToolSpec},
};

// Later variants are stricter.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema, strum::Display,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Effect {
    Allow,
    Approve,
    Deny,
}

/// A rule as the operator wrote it. A selector that is left out matches everything.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct RuleSpec {
    pub name: Option<RuleName>,
    pub effect: Effect,
    pub roles: Option<Vec<Role>>,
    pub tools: Option<Vec<String>>,
    pub risk: Option<Vec<Risk>>,
    pub resources: Option<Vec<String>>,
    pub data_classes: Option<Vec<DataClass>>,
    pub when: Option<String>,
    #[serde(default)]
    pub approvers: Vec<Approver>,
}

impl RuleSpec {
    /// A rule that matches every call.
    pub fn new(effect: Effect) -> Self {
        Self {
            name: None,
            effect,
            roles: None,
            tools: None,
            risk: None,
            resources: None,
            data_classes: None,
            when: None,
            approvers: Vec::new(),
        }
    }

    /// Reports selectors and conditions that match nothing. In a deny rule, such a typo would let calls through.
    pub fn check_names(&self, at: &KeyPath, tools: &[&ToolSpec], resources: &[&str]) -> Vec<Problem> {
        let tool_names: Vec<_> = tools.iter().flat_map(|tool| [tool.name(), tool.id.as_str()]).collect();
        let classes: Vec<_> =
            tools.iter().flat_map(|tool| &tool.security.data_classes).map(DataClass::as_str).collect();
        let selectors: [(_, Vec<&str>, &[&str]); 3] = [
            ("tools", self.tools.iter().flatten().map(String::as_str).collect(), &tool_names),
            ("resources", self.resources.iter().flatten().map(String::as_str).collect(), resources),
            ("data_classes", self.data_classes.iter().flatten().map(DataClass::as_str).collect(), &classes),
        ];
        let likely_mistake =
            self.when.as_deref().and_then(|source| Condition::compile(source).ok()?.likely_mistake(source));
        let mut problems =
            Vec::from_iter(likely_mistake.map(|likely_mistake| at.join("when").warning(likely_mistake)));
        for (key, patterns, known) in selectors {
            for (index, pattern) in patterns.into_iter().enumerate() {
                let exact = WildMatch::new(pattern);
                let loose = WildMatch::new(&folded(pattern));
                if known.iter().any(|name| exact.matches(name)) {
                    continue;
                }
                let at = at.join(key).join(index);
                let message =
                    format!("{} matches nothing.{}", quoted(pattern), hint(pattern, known.iter().copied()));
                let restricts = self.effect != Effect::Allow;
                let misspelt = known
                    .iter()
                    .any(|name| loose.matches(&folded(name)) || (restricts && is_typo(pattern, name)));
                problems.push(if misspelt { at.error(message) } else { at.warning(message) });
            }
        }
        problems
    }
}

/// One resource and one data class of a call. Each pair needs a rule of its own that permits it.
#[derive(Clone, Copy)]
pub(super) struct Facet<'a> {
    pub(super) resource: Option<&'a Resource>,
    pub(super) class: Option<&'a DataClass>,
}

#[derive(Debug)]
pub(super) struct Rule {
    pub(super) name: RuleName,
    pub(super) effect: Effect,
    roles: Option<Vec<Role>>,
    tools: Option<Vec<WildMatch>>,
    risks: Option<Vec<Risk>>,
    resources: Option<Vec<WildMatch>>,
    classes: Option<Vec<DataClass>>,
    condition: Option<Condition>,
    approvers: Vec<Approver>,
}

impl Rule {
    pub(super) fn compile(name: RuleName, spec: &RuleSpec, at: &KeyPath) -> Result<Self, Vec<Problem>> {
        let lengths = [
            ("roles", spec.roles.as_ref().map(Vec::len)),
            ("tools", spec.tools.as_ref().map(Vec::len)),
            ("risk", spec.risk.as_ref().map(Vec::len)),
            ("resources", spec.resources.as_ref().map(Vec::len)),
            ("data_classes", spec.data_classes.as_ref().map(Vec::len)),
        ];
        let mut problems: Vec<_> = lengths
            .into_iter()
            .filter(|(_, length)| *length == Some(0))
            .map(|(key, _)| {
                at.join(key).error("an empty list matches nothing; leave the key out to match everything")
            })
            .collect();
        match (spec.effect, spec.approvers.is_empty()) {
            (Effect::Approve, true) => problems.push(at.error("an `approve` rule needs `approvers`")),
            (Effect::Allow | Effect::Deny, false) => {
                problems.push(at.join("approvers").error("only an `approve` rule has approvers"));
            }
            _ => {}
        }
        let condition = spec.when.as_deref().map(Condition::compile).transpose().unwrap_or_else(|message| {
            problems.push(at.join("when").error(message));
            None
        });
        if !problems.is_empty() {
            return Err(problems);
        }
        let globs = |patterns: &Vec<String>| patterns.iter().map(|pattern| WildMatch::new(pattern)).collect();
        Ok(Self {
            name,
            effect: spec.effect,
            roles: spec.roles.clone(),
            tools: spec.tools.as_ref().map(globs),
            risks: spec.risk.clone(),
            resources: spec.resources.as_ref().map(globs),
            classes: spec.data_classes.clone(),
            condition,
            approvers: spec.approvers.clone(),
        })
    }

    pub(super) fn selects_caller(&self, caller: &Caller) -> bool {
        matches(&self.roles, |role| caller.roles().contains(role))
    }

    /// Whether this `allow` rule skips a write tool. A write needs no approval only if the rule gives the tool's
    /// exact name or its risk.
    pub(super) fn leaves_out_write(&self, tool: &ToolSpec) -> bool {
        let is_named = |name: &str| {
            self.tools.iter().flatten().any(|glob| glob.pattern_chars().iter().copied().eq(name.chars()))
        };
        self.effect == Effect::Allow
            && tool.security.risk.changes_state()
            && self.risks.is_none()
            && !(is_named(tool.name()) || is_named(tool.id.as_str()))
    }

    pub(super) fn selects(&self, caller: &Caller, tool: &ToolSpec) -> bool {
        self.selects_caller(caller)
            && matches(&self.tools, |glob| glob.matches(tool.name()) || glob.matches(tool.id.as_str()))
            && matches(&self.risks, |risk| *risk == tool.security.risk)
    }

    pub(super) fn covers(&self, facet: Facet<'_>) -> bool {
        self.may_cover(facet) && (facet.resource.is_some() || self.resources.is_none())
    }

    /// As [`Self::covers`], where a missing resource means that it is not known yet.
    pub(super) fn may_cover(&self, facet: Facet<'_>) -> bool {
        matches(&self.classes, |class| Some(class) == facet.class)
            && matches(&self.resources, |glob| {
                facet.resource.is_none_or(|resource| glob.matches(resource.as_str()))
            })
    }

    pub(super) fn roles(&self) -> impl Iterator<Item = &Role> {
        self.roles.iter().flatten()
    }

    pub(super) fn has_condition(&self) -> bool {
        self.condition.is_some()
    }

    pub(super) fn depends_on_call(&self) -> bool {
        self.condition.as_ref().is_some_and(Condition::depends_on_call)
    }

    pub(super) fn holds(&self, variables: &Variables<'_>) -> Result<bool, Denial> {
        let verdict = self.condition.as_ref().map_or(Ok(true), |condition| condition.holds(variables));
        verdict.map_err(|cause| Denial::Unevaluable { rule: self.name.clone(), cause })
    }

    pub(super) fn requirement(&self) -> Option<Requirement> {
        (self.effect == Effect::Approve)
            .then(|| Requirement { rule: self.name.clone(), approvers: self.approvers.clone() })
    }
}

fn matches<T>(selector: &Option<Vec<T>>, test: impl FnMut(&T) -> bool) -> bool {
    selector.as_ref().is_none_or(|items| items.iter().any(test))
}
