//! Defines a policy rule in code.

use ambit_core::{
    InvalidName,
    policy::{Approver, Effect, RuleSpec},
    tool::Risk,
};

/// A rule in code. It counts exactly as a `[[rules]]` entry of the configuration does.
///
/// A call that no rule permits is denied, deny beats approve, approve beats allow, and order does not matter.
/// A rule matches a call if all of its selectors do, so one without any matches every call.
#[derive(Debug, Clone)]
pub struct Rule(pub(crate) Result<RuleSpec, InvalidName>);

impl Rule {
    /// A rule that permits. It permits a write only if [`Self::tools`] has that tool's whole name, or
    /// [`Self::risks`] has its risk.
    pub fn allow() -> Self {
        Self(Ok(RuleSpec::new(Effect::Allow)))
    }

    /// A rule that holds a call until someone with one of these roles has approved it. `requester` stands for
    /// the person who asked, whom no role lets approve their own call.
    pub fn approve<'a>(approvers: impl IntoIterator<Item = &'a str>) -> Self {
        let approver = |name: &str| {
            if name == "requester" { Ok(Approver::Requester) } else { name.parse().map(Approver::Role) }
        };
        let approvers = approvers.into_iter().map(approver).collect::<Result<_, _>>();
        Self(approvers.map(|approvers| RuleSpec { approvers, ..RuleSpec::new(Effect::Approve) }))
    }

    /// A rule that denies.
    pub fn deny() -> Self {
        Self(Ok(RuleSpec::new(Effect::Deny)))
    }

    /// The name under which its decisions are recorded.
    pub fn named(self, name: &str) -> Self {
        self.with(|rule| Ok(RuleSpec { name: Some(name.parse()?), ..rule }))
    }

    /// Selects callers who hold one of these roles.
    pub fn roles<'a>(self, roles: impl IntoIterator<Item = &'a str>) -> Self {
        self.with(|rule| {
            Ok(RuleSpec { roles: Some(roles.into_iter().map(str::parse).collect::<Result<_, _>>()?), ..rule })
        })
    }

    /// Selects tools by name or id, with `*` and `?`.
    pub fn tools<'a>(self, patterns: impl IntoIterator<Item = &'a str>) -> Self {
        self.with(|rule| Ok(RuleSpec { tools: Some(patterns.into_iter().map(Into::into).collect()), ..rule }))
    }

    /// Selects tools of these risks.
    pub fn risks(self, risks: impl IntoIterator<Item = Risk>) -> Self {
        self.with(|rule| Ok(RuleSpec { risk: Some(risks.into_iter().collect()), ..rule }))
    }

    /// Selects resources, with `*` and `?`.
    pub fn resources<'a>(self, patterns: impl IntoIterator<Item = &'a str>) -> Self {
        self.with(|rule| {
            Ok(RuleSpec { resources: Some(patterns.into_iter().map(Into::into).collect()), ..rule })
        })
    }

    /// Selects tools that handle one of these data classes.
    pub fn data_classes<'a>(self, classes: impl IntoIterator<Item = &'a str>) -> Self {
        self.with(|rule| {
            Ok(RuleSpec {
                data_classes: Some(classes.into_iter().map(str::parse).collect::<Result<_, _>>()?),
                ..rule
            })
        })
    }

    /// A CEL condition over `args` and `caller`. If it cannot be evaluated, the call is denied.
    pub fn when(self, condition: &str) -> Self {
        self.with(|rule| Ok(RuleSpec { when: Some(condition.into()), ..rule }))
    }

    fn with(self, change: impl FnOnce(RuleSpec) -> Result<RuleSpec, InvalidName>) -> Self {
        Self(self.0.and_then(change))
    }
}
