//! The inputs of an assembly, and what the tables of the configuration contribute to it.

use std::sync::Arc;

use ambit_core::{AgentName, KeyPath, Problem, policy::RuleSpec};
use ambit_engine::{AgentSpec, Dropped, Models, MountedCapability};

use super::resources::Resources;
use crate::{config::file::Config, purpose::Purpose};

/// What a program adds to its configuration.
#[derive(Default)]
pub struct Extras {
    pub capabilities: Vec<Arc<MountedCapability>>,
    /// What its tools may name as resources, for rules to be checked against.
    pub resources: Vec<String>,
    pub rules: Vec<RuleSpec>,
    pub models: Models,
    /// An app's manifest.
    #[cfg(feature = "database")]
    pub contract: Option<serde_json::Value>,
    pub agents: Vec<(AgentName, AgentSpec)>,
    #[cfg(feature = "http")]
    pub authenticators: Vec<Arc<dyn ambit_server::auth::Authenticator>>,
}

#[derive(Clone, Copy)]
pub(crate) struct Inputs<'a> {
    pub(crate) config: &'a Config,
    pub(crate) purpose: Purpose,
    pub(crate) extras: &'a Extras,
    /// Those of the snapshot in force, if this is a reload.
    pub(crate) previous: &'a Resources,
}

#[derive(Default)]
pub(super) struct Parts {
    pub(super) capabilities: Vec<Arc<MountedCapability>>,
    pub(super) resources: Resources,
    /// What rules may name under `resources`.
    pub(super) resource_names: Vec<String>,
    pub(super) entities: Vec<String>,
    pub(super) dropped: Vec<Dropped>,
    pub(super) problems: Vec<Problem>,
    /// Where the file names a table or column that the database lacks. What they affect has been left out.
    pub(super) mismatches: Vec<Problem>,
    /// The kinds of credential that are accepted, if HTTP is served.
    pub(super) credentials: Option<Vec<&'static str>>,
    /// The commands and upstream servers that the kernel does not confine.
    pub(super) unconfined: Vec<KeyPath>,
    /// A mistake keeps some tools from being known, so a rule or agent that names an unknown tool may be right.
    pub(super) is_partial: bool,
}
