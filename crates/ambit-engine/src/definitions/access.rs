//! What a tool is given when it plans.

use std::sync::Arc;

use ambit_core::{
    Caller, Resource, Seen,
    policy::{Decision, Denial, Policy, PolicyRequest},
    tool::ToolSpec,
};
use jiff::Timestamp;
use serde_json::Value;

/// The caller, the time, and what the rules let the caller reach.
#[derive(Clone, Copy)]
pub struct Access<'a> {
    pub(crate) caller: &'a Caller,
    pub(crate) now: Timestamp,
    pub(crate) seen: &'a Seen,
    pub(crate) policy: &'a Arc<Policy>,
    pub(crate) tool: &'a ToolSpec,
    pub(crate) find_tool: &'a dyn Fn(&str) -> Option<ToolSpec>,
}

impl<'a> Access<'a> {
    pub fn caller(self) -> &'a Caller {
        self.caller
    }

    /// Planning must not read a clock of its own, so that a call can be judged again as of another time.
    pub fn now(self) -> Timestamp {
        self.now
    }

    /// Whether any call of this tool could be permitted on the resource. If not, no message should name it.
    pub fn may_reach(self, resource: &Resource) -> bool {
        self.policy.offers(self.caller, self.tool, Some(resource)).is_ok()
    }

    /// Whether these arguments are allowed on the resource, for a tool that searches whatever its caller may read.
    pub fn permits(self, arguments: &Value, resource: &Resource) -> bool {
        let call = PolicyRequest {
            caller: self.caller,
            tool: self.tool,
            arguments,
            resources: std::slice::from_ref(resource),
            seen: self.seen,
        };
        matches!(self.policy.decide(call), Decision::Allow(_))
    }

    /// Whether the rules decide all of this caller's calls of the named tool alike, on the same resources.
    pub fn rules_ignore_arguments_of(self, tool: &str) -> bool {
        (self.find_tool)(tool).is_some_and(|tool| self.policy.ignores_arguments(self.caller, &tool))
    }

    /// For an action that finds things as it runs, such as files, and must judge each as a call of the named tool.
    pub fn policy_for(self, tool: &str, resource: &Resource) -> Option<ToolPolicy> {
        Some(ToolPolicy {
            policy: self.policy.clone(),
            caller: self.caller.clone(),
            tool: (self.find_tool)(tool)?.into(),
            resource: resource.clone(),
            seen: self.seen.clone(),
        })
    }
}

/// The rules for one caller's calls of one tool on one resource.
#[derive(Clone)]
pub struct ToolPolicy {
    policy: Arc<Policy>,
    caller: Caller,
    tool: Arc<ToolSpec>,
    resource: Resource,
    seen: Seen,
}

impl ToolPolicy {
    pub fn offers(&self) -> Result<(), Denial> {
        self.policy.offers(&self.caller, &self.tool, Some(&self.resource))
    }

    pub fn decide(&self, arguments: &Value) -> Decision {
        let resources = std::slice::from_ref(&self.resource);
        self.policy.decide(PolicyRequest {
            caller: &self.caller,
            tool: &self.tool,
            arguments,
            resources,
            seen: &self.seen,
        })
    }
}
