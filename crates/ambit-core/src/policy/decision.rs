//! The outcome of evaluating the rules for a call.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{
    caller::Caller,
    error::{Error, Reason},
    names::{Resource, Role, RuleName, Scope},
    text::{quoted, quoted_list},
};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Decision {
    /// Permitted by these rules.
    Allow(Vec<RuleName>),
    /// Permitted once every requirement is met.
    Approve(Vec<Requirement>),
    Deny(Denial),
}

impl Decision {
    /// The decision on two calls that are made together or not at all. It needs the approvers of both.
    pub fn and(self, other: impl FnOnce() -> Self) -> Self {
        fn union<T: PartialEq>(mut first: Vec<T>, second: Vec<T>) -> Vec<T> {
            for item in second {
                if !first.contains(&item) {
                    first.push(item);
                }
            }
            first
        }
        if let Self::Deny(_) = self {
            return self;
        }
        match (self, other()) {
            (Self::Allow(first), Self::Allow(second)) => Self::Allow(union(first, second)),
            (Self::Approve(first), Self::Approve(second)) => Self::Approve(union(first, second)),
            (stricter, Self::Allow(_)) | (_, stricter) => stricter,
        }
    }
}

/// One matching `approve` rule.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Requirement {
    pub rule: RuleName,
    pub approvers: Vec<Approver>,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Approver {
    /// The person who asked.
    Requester,
    #[serde(untagged)]
    Role(Role),
}

impl Approver {
    /// A role never lets people approve their own request: only `requester` does.
    pub fn admits(&self, caller: &Caller, is_requester: bool) -> bool {
        match self {
            Self::Requester => is_requester,
            Self::Role(role) => !is_requester && caller.roles().contains(role),
        }
    }
}

impl fmt::Display for Approver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Requester => f.write_str("requester"),
            Self::Role(role) => role.fmt(f),
        }
    }
}

/// Why a call is denied. Its `Display` is for the operator; callers get [`Self::to_error`].
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Denial {
    ScopeMissing(Vec<Scope>),
    Rule(RuleName),
    Unevaluable {
        rule: RuleName,
        cause: String,
    },
    NoRule(Option<Resource>),
    /// This `allow` rule matches a write, and names neither its tool nor its risk.
    OnlyReads(RuleName),
    NoApprovers,
}

impl Denial {
    pub fn rule(&self) -> Option<&RuleName> {
        match self {
            Self::Rule(rule) | Self::Unevaluable { rule, .. } => Some(rule),
            Self::ScopeMissing(_) | Self::NoRule(_) | Self::OnlyReads(_) | Self::NoApprovers => None,
        }
    }

    /// The error for the caller. It names no rule or resource, because only the operator should see those.
    pub fn to_error(&self) -> Error {
        match self {
            Self::ScopeMissing(scopes) => Error::new(
                Reason::SCOPE_MISSING,
                format!(
                    "This tool needs the scope {}. Sign in with a credential that has it.",
                    quoted_list(scopes.iter().map(Scope::as_str))
                ),
            )
            .with_details(json!({ "scopes": scopes })),
            _ => Error::new(
                Reason::POLICY_DENIED,
                "The rules do not permit this call for this caller. Do not repeat it; ask the operator for access.",
            ),
        }
    }
}

impl fmt::Display for Denial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::ScopeMissing(scopes) => {
                write!(f, "the caller lacks the scope {}", quoted_list(scopes.iter().map(Scope::as_str)))
            }
            Self::Rule(rule) => write!(f, "rule `{rule}` denies it"),
            Self::Unevaluable { rule, cause } => write!(f, "rule `{rule}` cannot be evaluated: {cause}"),
            Self::NoRule(Some(resource)) => write!(f, "no rule permits it on {}", quoted(resource.as_str())),
            Self::NoRule(None) => f.write_str("no rule permits it"),
            Self::OnlyReads(rule) => {
                write!(f, "rule `{rule}` permits only reads, because it names neither this tool nor its risk")
            }
            Self::NoApprovers => {
                f.write_str("it cannot be undone, and no rule gives it an approver who counts")
            }
        }
    }
}
