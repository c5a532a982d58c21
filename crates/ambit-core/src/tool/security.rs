//! A tool's risk, and the other metadata that rules and the registry act on.

use std::{collections::BTreeSet, fmt, time::Duration};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize, Serializer};

use crate::{
    names::{DataClass, Scope},
    seen::Mark,
};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_TIMEOUT: Duration = Duration::from_secs(24 * 60 * 60);

/// How much harm a call can do.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum Risk {
    /// Computes from its arguments.
    R0,
    /// Reads.
    R1,
    /// A small write, such as a draft.
    R2,
    /// A write that can be undone.
    R3,
    /// A write that cannot be undone.
    R4,
    /// A critical write.
    R5,
}

impl Risk {
    /// Whether a tool of this risk writes.
    pub fn changes_state(self) -> bool {
        self >= Self::R2
    }
}

impl fmt::Display for Risk {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Reversibility {
    NothingToUndo,
    Reversible,
    Irreversible,
}

/// How firmly a tool must be held to its declared egress.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum NetworkEnforcement {
    /// The declaration is enough.
    DeclaredOk,
    /// The tool may run only where other connections are really blocked.
    Required,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Security {
    pub risk: Risk,
    pub data_classes: BTreeSet<DataClass>,
    pub reversibility: Reversibility,
    pub required_scopes: BTreeSet<Scope>,
    /// Where the rules permit a call and name no approver, it waits for the person who asked.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub always_waits: bool,
    /// The hosts that the tool connects to.
    pub egress: BTreeSet<String>,
    pub network_enforcement: NetworkEnforcement,
    pub max_calls_per_run: Option<u32>,
    #[serde(rename = "timeoutMs", serialize_with = "milliseconds")]
    pub timeout: Duration,
    /// It is in no digest, because the gate judges it anew for each call.
    #[serde(skip)]
    pub flow: DataFlow,
}

/// What a tool's results hold, and where its arguments go. `None` means true for a tool that has egress.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct DataFlow {
    pub untrusted: Option<bool>,
    pub sensitive: bool,
    pub sends_outside: Option<bool>,
}

fn milliseconds<S: Serializer>(duration: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_u64(duration.as_millis().try_into().unwrap_or(u64::MAX))
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Contradiction {
    #[error("risk {0} contradicts the reversibility {1:?}")]
    Reversibility(Risk, Reversibility),
    #[error("risk R0 computes from its arguments alone, so it can have no egress")]
    PureWithEgress,
    #[error("with zero calls a run, it could never be called")]
    NoCalls,
    #[error("its timeout must be between 1 ms and 24 hours")]
    Timeout,
}

/// MCP's tool annotations.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Hints {
    pub read_only_hint: bool,
    pub destructive_hint: bool,
    pub idempotent_hint: bool,
    pub open_world_hint: bool,
}

impl Security {
    /// The metadata that follows from a risk alone: no scopes, no egress and 30 seconds.
    pub fn new(risk: Risk) -> Self {
        Self {
            risk,
            data_classes: BTreeSet::new(),
            reversibility: match risk {
                Risk::R0 | Risk::R1 => Reversibility::NothingToUndo,
                Risk::R3 => Reversibility::Reversible,
                Risk::R2 | Risk::R4 | Risk::R5 => Reversibility::Irreversible,
            },
            required_scopes: BTreeSet::new(),
            always_waits: false,
            egress: BTreeSet::new(),
            network_enforcement: NetworkEnforcement::DeclaredOk,
            max_calls_per_run: None,
            timeout: DEFAULT_TIMEOUT,
            flow: DataFlow::default(),
        }
    }

    pub fn sends_outside(&self) -> bool {
        self.flow.sends_outside.unwrap_or(!self.egress.is_empty())
    }

    pub(super) fn marks(&self) -> impl Iterator<Item = Mark> {
        let is_untrusted = self.flow.untrusted.unwrap_or(!self.egress.is_empty());
        is_untrusted
            .then_some(Mark::Untrusted)
            .into_iter()
            .chain(self.flow.sensitive.then_some(Mark::Sensitive))
    }

    pub fn contradictions(&self) -> impl Iterator<Item = Contradiction> {
        let fits_risk = self.reversibility == Self::new(self.risk).reversibility
            || (self.risk, self.reversibility) == (Risk::R2, Reversibility::Reversible);
        [
            (!fits_risk, Contradiction::Reversibility(self.risk, self.reversibility)),
            (self.risk == Risk::R0 && !self.egress.is_empty(), Contradiction::PureWithEgress),
            (self.max_calls_per_run == Some(0), Contradiction::NoCalls),
            (!(Duration::from_millis(1)..=MAX_TIMEOUT).contains(&self.timeout), Contradiction::Timeout),
        ]
        .into_iter()
        .filter_map(|(holds, contradiction)| holds.then_some(contradiction))
    }

    pub fn hints(&self) -> Hints {
        let read_only = !self.risk.changes_state();
        Hints {
            read_only_hint: read_only,
            // To MCP, every write that may overwrite is destructive, even one that can be undone.
            destructive_hint: self.risk >= Risk::R3,
            idempotent_hint: read_only,
            open_world_hint: !self.egress.is_empty(),
        }
    }
}
