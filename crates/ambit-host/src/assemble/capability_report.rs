//! What a host can do, derived from its parts, and what it lacks for production.

use ambit_core::{
    KeyPath, Problem,
    text::quoted,
    tool::{NetworkEnforcement, Risk, Security},
};
use ambit_engine::Snapshot;
#[cfg(feature = "sources")]
use ambit_tools::enforced as confinement;
use serde::Serialize;

use super::parts::Parts;
use crate::config::file::Config;

/// What a host can do. Each field follows from the parts in use, and none can be declared.
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Abilities {
    /// The journal outlives the process.
    pub durable_storage: bool,
    /// Payloads are sealed with a key that lasts, and that other users of the machine cannot read.
    pub protected_payloads: bool,
    /// Some agent's model passes its text on as it comes.
    pub streaming: bool,
    /// There are tools or agents, which a cancellation reaches.
    pub cancellation: bool,
    /// Some tool runs confined.
    pub sandbox: bool,
    /// What the kernel holds those tools to: `files`, `network`, `modes` and, from Linux 6.12, `signals`.
    pub confinement: Vec<&'static str>,
    /// `enforced` if every tool is held to its egress, and otherwise `declared`.
    pub network_policy: &'static str,
    /// A server resumes runs and expires their questions and approvals, with no request.
    pub background_wake_up: bool,
    /// A command and the time to wake its run are durable in one commit.
    pub atomic_command_and_wake_up: bool,
    /// Some rule has calls wait for a person's approval.
    pub human_decisions: bool,
    /// Some agent may ask a question with a schema.
    pub typed_input: bool,
    /// Some tool writes, and a write of unknown outcome pauses its run, across restarts too.
    pub reconciliation: bool,
    /// Some tool's writes can be undone.
    pub compensation: bool,
    /// The ways to sign in.
    pub credentials: Vec<&'static str>,
    /// Which of logs, metrics and traces go out.
    pub telemetry: Vec<&'static str>,
    /// The stores that commit apart from one another. No transaction spans two.
    pub transaction_domains: Vec<&'static str>,
}

/// Something that production needs and the host lacks.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Shortfall {
    /// What is lacking, in snake_case.
    pub lacks: &'static str,
    /// What is wrong, and what to do about it.
    pub remedy: String,
    #[serde(skip)]
    at: KeyPath,
}

impl Shortfall {
    pub(crate) fn problem(&self) -> Problem {
        self.at.error(format!("production needs {}: {}", self.lacks.replace('_', " "), self.remedy))
    }
}

#[cfg(not(feature = "sources"))]
fn confinement() -> &'static [&'static str] {
    &[]
}

pub(super) fn assess(config: &Config, snapshot: &Snapshot, parts: &Parts) -> (Abilities, Vec<Shortfall>) {
    let tools = || snapshot.registry.served().map(|tool| &tool.spec.security);
    // The registry serves a tool only with what its metadata requires.
    let is_confined = |tool: &Security| tool.network_enforcement == NetworkEnforcement::Required;
    let is_durable = config.journal_place().is_some();
    let exposure = config.key_exposure();
    let is_served = parts.credentials.is_some();
    let has_tools = tools().next().is_some();
    let has_database = config.mentions(&KeyPath::of("database"));
    let chosen = |all: &[(&'static str, bool)]| {
        all.iter().filter(|(_, is_on)| *is_on).map(|(name, _)| *name).collect()
    };
    let abilities = Abilities {
        durable_storage: is_durable,
        protected_payloads: exposure.is_none(),
        streaming: snapshot.agents.values().any(|agent| agent.streams()),
        cancellation: has_tools || !snapshot.agents.is_empty(),
        sandbox: tools().any(is_confined),
        confinement: if tools().any(is_confined) { confinement().into() } else { Vec::new() },
        network_policy: if has_tools && tools().all(is_confined) { "enforced" } else { "declared" },
        background_wake_up: is_durable && is_served,
        atomic_command_and_wake_up: is_durable,
        human_decisions: has_tools && snapshot.asks_for_approvals(),
        typed_input: snapshot.agents.values().any(|agent| agent.may_ask()),
        reconciliation: is_durable && tools().any(|tool| tool.risk.changes_state()),
        compensation: snapshot.registry.served().any(|tool| tool.features.undoes),
        credentials: parts.credentials.clone().unwrap_or_default(),
        telemetry: chosen(&[
            ("logs", true),
            ("metrics", is_served),
            ("traces", ambit_server::observe::exports_traces()),
        ]),
        transaction_domains: chosen(&[("journal", true), ("database", has_database)]),
    };

    let store = KeyPath::of("store").join("url");
    let lack = |lacks, at: &KeyPath, remedy: &str| Shortfall { lacks, remedy: remedy.into(), at: at.clone() };
    let general = [
        (!is_durable).then(|| {
            lack("durable_storage", &store, "a journal in memory keeps nothing; write `sqlite:PATH`")
        }),
        exposure.map(|remedy| lack("protected_payloads", &store, &remedy)),
        abilities.credentials.is_empty().then(|| {
            lack("authentication", &KeyPath::of("auth"), "nobody signs in; `ambit keys new` makes a key")
        }),
    ];
    let for_tools = snapshot.registry.unfit().map(|(spec, dropped)| {
        let lacks = match spec.security.risk {
            _ if is_confined(&spec.security) => "enforced_network_policy",
            Risk::R5 if !config.settings.approvals.allow_critical => "critical_writes",
            _ => "previews_and_undos",
        };
        lack(
            lacks,
            &KeyPath::default(),
            &format!(
                "the tool {} is withheld, as {}; change or remove it",
                quoted(&dropped.name),
                dropped.reason
            ),
        )
    });
    let remedy = "the kernel does not confine this program; use Linux 6.2 or later, and no `unsafe_local`";
    let for_commands = parts.unconfined.iter().map(|at| lack("sandbox", at, remedy));
    let shortfalls = general.into_iter().flatten().chain(for_tools).chain(for_commands).collect();
    (abilities, shortfalls)
}
