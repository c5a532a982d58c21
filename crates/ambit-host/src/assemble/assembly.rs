//! Puts the parts together as one snapshot, and checks the rules and agents against its tools.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use ambit_core::{
    KeyPath, Problem,
    policy::{Effect, Policy, RuleSpec},
    text::quoted,
};
use ambit_engine::{
    Dropped, MountedCapability, Registry, Snapshot, Unserved, WriteSettings, status_capability,
};

use super::{
    agents::build_agents,
    capability_report::{Abilities, Shortfall, assess},
    parts::{Extras, Inputs, Parts},
    resources::Resources,
};
use crate::{
    config::file::Config,
    error::{Finding, SetupError},
    purpose::{Profile, Purpose},
};

/// Everything but the journal, and what the operator should know about it. Nothing has been started.
pub struct Assembly {
    pub snapshot: Snapshot,
    pub entities: Vec<String>,
    pub warnings: Vec<Finding>,
    /// Where the file names a table or column that the database lacks. The snapshot leaves out what they affect.
    pub mismatches: Vec<Finding>,
    /// Tools, tables and columns that no caller can reach.
    pub dropped: Vec<Dropped>,
    pub abilities: Abilities,
    /// What keeps it from production.
    pub shortfalls: Vec<Shortfall>,
    pub(crate) resources: Resources,
}

impl Assembly {
    /// The result of the operator's own query for this caller, whether or not `data_sql` is offered to them.
    #[cfg(feature = "database")]
    pub async fn query_as(
        &self,
        caller: &ambit_core::Caller,
        sql: &str,
    ) -> Result<serde_json::Value, ambit_core::Error> {
        let missing = || ambit_core::Error::invalid_arguments("The configuration has no `[database]`.");
        let open = self.resources.database.as_ref().ok_or_else(missing)?;
        open.tools.catalog.query_as(caller, sql, &*open.pool, &open.settings).await
    }

    /// `None` without a `[database]`.
    #[cfg(feature = "database")]
    pub fn catalog(&self) -> Option<&ambit_data::Catalog> {
        self.resources.database.as_ref().map(|open| &*open.tools.catalog)
    }

    /// For `ambit check`. A server starts despite mismatches, so that a migration cannot keep it down.
    pub fn deny_mismatches(self) -> Result<Self, SetupError> {
        if self.mismatches.is_empty() {
            return Ok(self);
        }
        let mut findings = [self.warnings, self.mismatches].concat();
        Finding::sort(&mut findings);
        Err(SetupError::Mistakes(findings))
    }
}

impl Config {
    pub async fn assemble(&self, purpose: Purpose, extras: &Extras) -> Result<Assembly, SetupError> {
        assemble(Inputs { config: self, purpose, extras, previous: &Resources::default() }).await
    }
}

pub(crate) async fn assemble(inputs: Inputs<'_>) -> Result<Assembly, SetupError> {
    let Inputs { config, purpose, extras, .. } = inputs;
    let mut parts = Parts { resource_names: extras.resources.clone(), ..Parts::default() };
    #[cfg(feature = "database")]
    Box::pin(super::database::add_database(inputs, &mut parts)).await?;
    #[cfg(feature = "sources")]
    Box::pin(super::sources::add_sources(inputs, &mut parts)).await?;
    parts.capabilities.extend(extras.capabilities.iter().cloned());

    let mut snapshot = build_snapshot(inputs, &mut parts)?;
    #[cfg(feature = "http")]
    super::web::add_authentication(inputs, &mut snapshot, &mut parts);
    if purpose != Purpose::Local {
        snapshot.agents = build_agents(inputs, &snapshot, &mut parts);
    }
    parts.problems.extend(snapshot.spending.mistakes(snapshot.agents.values().map(AsRef::as_ref)));
    let (abilities, shortfalls) = assess(config, &snapshot, &parts);
    if purpose == Purpose::Serving(Profile::Production) {
        parts.problems.extend(shortfalls.iter().map(Shortfall::problem));
    }

    let Parts { problems, mismatches, entities, dropped, resources, .. } = parts;
    let mismatches = config.findings(purpose, mismatches);
    let warnings = config.judge(purpose, problems).map_err(|error| error.with_findings(&mismatches))?;
    Ok(Assembly { snapshot, entities, warnings, mismatches, dropped, abilities, shortfalls, resources })
}

/// The snapshot lacks only its keys and agents.
fn build_snapshot(
    Inputs { config, extras, .. }: Inputs<'_>,
    parts: &mut Parts,
) -> Result<Snapshot, SetupError> {
    let rules = [config.settings.rules.as_slice(), &extras.rules].concat();
    let mut capabilities = std::mem::take(&mut parts.capabilities);
    let mut tools = capabilities.iter().flat_map(|capability| &capability.tools);
    if rules.iter().any(|rule| rule.effect == Effect::Approve)
        || tools.any(|tool| tool.spec().security.always_waits)
    {
        capabilities.push(status_capability().mount());
    }
    let registry = register(&capabilities)?;
    let registry =
        if config.settings.approvals.allow_critical { registry } else { registry.without_critical() };
    if !parts.is_partial {
        parts.problems.extend(check_rule_names(&rules, &registry, &parts.resource_names));
    }
    let policy = Policy::compile(&rules).map_err(|found| parts.problems.extend(found)).unwrap_or_default();
    let policy = match config.settings.approvals.after_untrusted.clone() {
        Some(approvers) => policy.with_approvers_after_untrusted(approvers),
        None => policy,
    };

    let mut unserved = Unserved::default();
    for capability in &capabilities {
        unserved.client_tools.extend_from_slice(&capability.unserved.client_tools);
        unserved.dropped.extend_from_slice(&capability.unserved.dropped);
    }
    parts.dropped.extend_from_slice(&unserved.dropped);
    parts.dropped.extend(registry.withheld().map(|(_, dropped)| dropped));
    let instructions = capabilities.iter().map(|capability| capability.instructions.trim());
    let instructions = Vec::from_iter(instructions.filter(|text| !text.is_empty())).join("\n\n");
    let approval_time =
        config.settings.approvals.expires_s.map(|seconds| Duration::from_secs(seconds.get().into()));
    let writes = WriteSettings {
        read_only: config.is_read_only(),
        approval_time: approval_time.unwrap_or(WriteSettings::default().approval_time),
    };
    let spending = config.settings.spending.clone();
    Ok(Snapshot { writes, spending, capabilities, instructions, unserved, ..Snapshot::new(registry, policy) })
}

fn register(capabilities: &[Arc<MountedCapability>]) -> Result<Registry, SetupError> {
    let registry =
        Registry::new(capabilities.iter().flat_map(|capability| capability.tools.clone()).collect());
    let mut taken = BTreeSet::new();
    let repeated =
        capabilities.iter().map(|capability| &capability.manifest.name).filter(|name| !taken.insert(*name));
    let mut defects: Vec<_> =
        repeated.map(|name| format!("two capabilities are named {}", quoted(name))).collect();
    let registry = registry.map_err(|errors| defects.extend(errors.iter().map(ToString::to_string)));
    registry.ok().filter(|_| defects.is_empty()).ok_or(SetupError::Capabilities(defects))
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
