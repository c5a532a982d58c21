//! Settings and code → one gate over every capability.

use std::{collections::BTreeSet, mem, time::Duration};

use ambit_core::{
    AgentName, KeyPath, Problem,
    policy::{Effect, Policy, RuleSpec},
    text::quoted,
};
use ambit_engine::{
    AgentSpec, Capability, Dropped, Gate, Limits, Models, Registry, Unserved, status_capability,
};
use ambit_server::observe::variable;

use crate::{Abilities, Config, Finding, SetupError, Shortfall, abilities::Parts};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// One trusted caller, and no agent. The profile, `[server]` and `[auth]` have no say.
    Local,
    /// The same, with agents.
    Running,
    Serving(Profile),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Profile {
    Development,
    Production,
}

impl Profile {
    /// The one that is named, or else the one in `AMBIT_PROFILE`.
    pub fn choose(named: Option<&str>) -> Result<Self, SetupError> {
        match named.map(Into::into).or_else(|| variable("AMBIT_PROFILE")).as_deref().map(str::trim) {
            None | Some("development") => Ok(Self::Development),
            Some("production") => Ok(Self::Production),
            Some(other) => Err(SetupError::Usage(format!(
                "the profile is `development` or `production`, not {}",
                quoted(other)
            ))),
        }
    }
}

/// What a program adds to its configuration.
#[derive(Default)]
pub struct Extras {
    pub capabilities: Vec<Capability>,
    /// What its tools may name as resources, for rules to be checked against.
    pub resources: Vec<String>,
    pub rules: Vec<RuleSpec>,
    pub models: Models,
    /// An app's manifest.
    #[cfg(feature = "database")]
    pub contract: Option<serde_json::Value>,
    pub agents: Vec<(AgentName, AgentSpec)>,
    #[cfg(feature = "http")]
    pub authenticators: Vec<std::sync::Arc<dyn ambit_server::auth::Authenticator>>,
}

/// Everything but the journal, and what the operator should know about it. Nothing has been started.
pub struct Assembly {
    pub gate: Gate,
    pub entities: Vec<String>,
    pub warnings: Vec<Finding>,
    /// Tools, tables and columns that no caller can reach.
    pub dropped: Vec<Dropped>,
    pub abilities: Abilities,
    /// What keeps it from production.
    pub shortfalls: Vec<Shortfall>,
    pub(crate) retention: Option<Duration>,
    pub(crate) capabilities: Vec<Capability>,
    pub(crate) limits: Limits,
    #[cfg(feature = "http")]
    pub(crate) web: crate::web::Web,
}

impl Assembly {
    /// Leaves agents' runs, and all that is scheduled, to other replicas.
    pub fn without_worker(self) -> Self {
        Self { limits: Limits { is_worker: false, ..self.limits }, ..self }
    }
}

/// What each table of the configuration contributes.
#[derive(Default)]
pub(crate) struct Gathered {
    pub(crate) capabilities: Vec<Capability>,
    pub(crate) resources: Vec<String>,
    pub(crate) entities: Vec<String>,
    pub(crate) dropped: Vec<Dropped>,
    pub(crate) problems: Vec<Problem>,
    pub(crate) limits: Limits,
    /// The ways to sign in, if HTTP is served.
    pub(crate) credentials: Option<Vec<&'static str>>,
    /// The commands that the kernel does not confine.
    pub(crate) unconfined: Vec<KeyPath>,
    /// A mistake keeps some tools from being known.
    pub(crate) is_partial: bool,
}

impl Config {
    pub async fn assemble(&self, purpose: Purpose, extras: Extras) -> Result<Assembly, SetupError> {
        let mut gathered = Gathered::default();
        gathered.resources.extend(extras.resources);
        #[cfg(feature = "database")]
        self.gather_data(purpose, extras.contract, &mut gathered).await?;
        #[cfg(feature = "sources")]
        Box::pin(self.gather_sources(&mut gathered)).await?;
        #[cfg(feature = "http")]
        let api_keys = self.api_keys(!extras.authenticators.is_empty());
        #[cfg(feature = "http")]
        let web = self.gather_web(purpose, extras.authenticators, &extras.agents, &mut gathered);
        let Gathered {
            mut capabilities,
            resources,
            entities,
            mut dropped,
            mut problems,
            limits,
            credentials,
            unconfined,
            is_partial,
        } = gathered;
        capabilities.extend(extras.capabilities);

        let rules = [self.settings.rules.clone(), extras.rules].concat();
        let mut tools = capabilities.iter().flat_map(|capability| &capability.tools);
        let may_wait = rules.iter().any(|rule| rule.effect == Effect::Approve)
            || tools.any(|tool| tool.spec().security.always_waits);
        capabilities.extend(may_wait.then(status_capability));
        let unserved = Unserved {
            client_tools: capabilities
                .iter()
                .flat_map(|capability| capability.unserved.client_tools.clone())
                .collect(),
            dropped: capabilities.iter().flat_map(|capability| capability.unserved.dropped.clone()).collect(),
        };
        dropped.extend(unserved.dropped.clone());
        let registry = register(&mut capabilities)?;
        let registry =
            if self.settings.approvals.allow_critical { registry } else { registry.without_critical() };
        if !is_partial {
            problems.extend(check_rule_names(&rules, &registry, &resources));
        }
        dropped.extend(registry.withheld().map(|(_, dropped)| dropped));
        let policy = Policy::compile(&rules).map_err(|found| problems.extend(found)).unwrap_or_default();
        let instructions = capabilities.iter().map(|capability| capability.instructions.trim());
        let instructions = Vec::from_iter(instructions.filter(|text| !text.is_empty())).join("\n\n");
        let gate =
            Gate::new(registry, policy, instructions).with_unserved(unserved).with_writes(self.writes());
        #[cfg(feature = "http")]
        let gate = gate.with_api_keys(api_keys);

        let mut of_agents = Vec::new();
        let agents = match purpose {
            Purpose::Local => Vec::new(),
            _ => self.gather_agents(extras.models, extras.agents, &gate, &mut of_agents),
        };
        let is_about_tools = |problem: &Problem| problem.at.keys().get(2) == Some(&"tools".into());
        problems.extend(of_agents.into_iter().filter(|problem| !(is_partial && is_about_tools(problem))));
        dropped.extend(agents.iter().flat_map(|agent| agent.withheld.clone()));
        let gate = gate.with_agents(agents);
        let has_database = self.mentions(&KeyPath::of("database"));
        let (abilities, shortfalls) = self.assess(&gate, Parts { credentials, has_database, unconfined });
        if purpose == Purpose::Serving(Profile::Production) {
            problems.extend(shortfalls.iter().map(Shortfall::problem));
        }
        let warnings = self.judge(purpose, problems)?;
        Ok(Assembly {
            gate,
            abilities,
            shortfalls,
            retention: self.retention(),
            entities,
            warnings,
            dropped,
            capabilities,
            limits: Limits { handover: self.handover().unwrap_or(limits.handover), ..limits },
            #[cfg(feature = "http")]
            web,
        })
    }
}

fn register(capabilities: &mut [Capability]) -> Result<Registry, SetupError> {
    let registry = Registry::new(
        capabilities.iter_mut().flat_map(|capability| mem::take(&mut capability.tools)).collect(),
    );
    let mut taken = BTreeSet::new();
    let repeated =
        capabilities.iter().map(|capability| &capability.manifest.name).filter(|name| !taken.insert(*name));
    let mut flaws: Vec<_> =
        repeated.map(|name| format!("two capabilities are named {}", quoted(name))).collect();
    let registry = registry.map_err(|errors| flaws.extend(errors.iter().map(ToString::to_string)));
    registry.ok().filter(|_| flaws.is_empty()).ok_or(SetupError::Capabilities(flaws))
}

fn check_rule_names(rules: &[RuleSpec], registry: &Registry, resources: &[String]) -> Vec<Problem> {
    let at = KeyPath::of("rules");
    if rules.is_empty() {
        return vec![at.warning("there are no rules, so every call is denied")];
    }
    let served = registry.served().map(|registration| &registration.spec);
    let tools: Vec<_> = served.chain(registry.withheld().map(|(spec, _)| spec)).collect();
    let resources: Vec<_> = resources.iter().map(String::as_str).collect();
    rules
        .iter()
        .enumerate()
        .flat_map(|(index, rule)| rule.check_names(&at.join(index), &tools, &resources))
        .collect()
}
