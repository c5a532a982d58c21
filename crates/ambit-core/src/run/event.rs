//! The stored events of a run. Users keep these for years, so only add variants and optional members.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Budget, Cost, Tokens};
use crate::{
    audience::Audience,
    caller::Issuer,
    digest::Digest,
    error::Reason,
    names::{AgentName, RequestId, RuleName, RunId, TenantId, VerifierName},
    policy::Requirement,
    seen::Seen,
    tool::ToolId,
};

pub const EVENT_VERSION: u32 = 1;

/// The salted digest of a payload. An event holds this, and the payload is sealed elsewhere.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct PayloadDigest(pub Digest);

/// A call's position among the calls of its run.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct CallId(pub usize);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RunKind {
    /// One tool call, with no model.
    Direct,
    Agent,
    /// It reverses the writes of another run.
    Undo,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CallKind {
    Read,
    Write,
    /// A dry run, which executes nothing.
    Preview,
    /// A question for a person. No tool runs.
    Question,
    /// The user's client runs the tool, and reports a result that Ambit cannot verify.
    Client,
}

/// How a model's reply ended.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Finish {
    /// The model said what it had to say.
    #[default]
    Whole,
    /// The model, or its provider's filter, declined. The run fails as `model_refused`.
    Refusal,
    /// It reached its limit of tokens. The run fails as `model_length`.
    Length,
    /// The run was cancelled while the model wrote. The text is what had arrived by then.
    Stopped,
    /// The reply broke off, or was too large to keep. The run fails, and the text is what had arrived by then.
    Broken,
}

/// What a user thought of an answer.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::EnumString, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Rating {
    Up,
    Down,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum OnDenied {
    /// The model reads the denial.
    #[default]
    Continue,
    Fail,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    #[serde(flatten)]
    pub reason: Reason,
    pub error: PayloadDigest,
}

/// The digests of an agent and its model, recorded when they differ from those that the run began with.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct AgentRevision {
    pub agent: Digest,
    pub model: Digest,
}

/// The settings that an agent's run is fixed to at its start, whichever process drives it later.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Pins {
    pub agent: AgentName,
    pub digest: Digest,
    pub model: Digest,
    /// A digest of the parts of the agent and model that must not change during the run. If it is absent, `model`
    /// must not change.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub binding: Option<Digest>,
    pub tools: Vec<ToolRef>,
    pub budget: Budget,
    pub on_denied: OnDenied,
    pub verifiers: Vec<VerifierName>,
    pub goal: PayloadDigest,
}

/// The plan of an undo run.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Reversal {
    pub of: RunId,
    /// For each call of the undo, the call of the original run that it reverses.
    pub reverses: Vec<CallId>,
    /// The writes of the original run that cannot be undone.
    pub irreversible: Vec<(CallId, ToolId)>,
}

/// The exact registration that a call reached.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ToolRef {
    pub id: ToolId,
    pub digest: Digest,
    /// See [`ToolSpec::effect_digest`](crate::tool::ToolSpec::effect_digest). Older journals lack it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub effect: Option<Digest>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Event {
    #[serde(rename = "v")]
    pub version: u32,
    pub seq: u64,
    pub at: Timestamp,
    #[serde(flatten)]
    pub kind: EventKind,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(tag = "type", rename_all_fields = "camelCase")]
pub enum EventKind {
    RunAccepted {
        kind: RunKind,
        request_id: RequestId,
        tenant: Option<TenantId>,
        issuer: Issuer,
        caller: PayloadDigest,
        /// The rules in force, until a `RunResumed` names others.
        policy: Digest,
        /// On a journal that replicas share: when the configuration that accepted the run was introduced.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        configured_at: Option<Timestamp>,
    },
    AgentPinned(Box<Pins>),
    UndoPlanned(Box<Reversal>),
    /// One `ToolCallRequested` follows for each of its calls.
    ModelReplied {
        text: PayloadDigest,
        /// What the provider wants back with the history, such as its reasoning.
        opaque: Option<PayloadDigest>,
        calls: u16,
        finish: Finish,
        tokens: Tokens,
        cost: Option<Cost>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        revision: Option<AgentRevision>,
        /// What the model had read by then, in its conversation too. Rules judge this turn's calls by it.
        #[serde(default, skip_serializing_if = "Seen::is_empty")]
        seen: Seen,
    },
    /// `tool` is absent when no tool has the name that was asked for.
    ToolCallRequested {
        call: CallId,
        tool: Option<ToolRef>,
        kind: CallKind,
        request: PayloadDigest,
        /// In an undo, the undo data that the original write left.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        undo: Option<PayloadDigest>,
    },
    /// The caller may not make this call. `rule` is the one that decided, if one did.
    ToolCallDenied {
        call: CallId,
        #[serde(flatten)]
        reason: Reason,
        rule: Option<RuleName>,
        error: PayloadDigest,
    },
    ToolCallPreviewed {
        call: CallId,
        preview: PayloadDigest,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        audience: Option<Audience>,
        #[serde(default, skip_serializing_if = "Seen::is_empty")]
        reads: Seen,
    },
    ApprovalRequested {
        call: CallId,
        requirements: Vec<Requirement>,
        expires_at: Timestamp,
        preview: PayloadDigest,
        basis: PayloadDigest,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        audience: Option<Audience>,
    },
    /// One person's decision, for these rules.
    ApprovalRecorded {
        call: CallId,
        approved: bool,
        rules: Vec<RuleName>,
        by: PayloadDigest,
    },
    /// The intent to execute.
    ToolCallAllowed {
        call: CallId,
        rules: Vec<RuleName>,
        /// Who may see the fields that it touches, if its tool has any restricted ones.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        audience: Option<Audience>,
        /// The digest of the tool's registration, if that has changed since the call was requested.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        registration: Option<Digest>,
        /// Whether this attempt at a write leaves a receipt in its target.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        receipt: Option<bool>,
        /// What the rules judged: the canonical arguments, the resources, and a digest of the definitions used.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        plan: Option<PayloadDigest>,
        /// The marked text that its result, or its error, may hold.
        #[serde(default, skip_serializing_if = "Seen::is_empty")]
        reads: Seen,
    },
    /// A write's target is about to commit it. The payload says how to check whether it did, and holds the write's
    /// output.
    WritePrepared {
        call: CallId,
        prepared: PayloadDigest,
    },
    ToolCallCompleted {
        call: CallId,
        result: PayloadDigest,
        /// The data needed to undo the call.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        undo: Option<PayloadDigest>,
    },
    /// The call could not be made, or failed without effect.
    ToolCallFailed {
        call: CallId,
        #[serde(flatten)]
        reason: Reason,
        error: PayloadDigest,
    },
    /// A write was sent, and nothing proves whether it happened.
    ToolCallUnresolved {
        call: CallId,
        error: PayloadDigest,
    },
    /// Whether the write happened is now known, either from the tool's proof or from the operator in `by`.
    WriteReconciled {
        call: CallId,
        happened: bool,
        by: Option<PayloadDigest>,
    },
    InputRequested {
        call: CallId,
        expires_at: Timestamp,
    },
    InputProvided {
        call: CallId,
        result: PayloadDigest,
        by: PayloadDigest,
    },
    ArtifactProduced {
        content: PayloadDigest,
    },
    VerificationRecorded {
        verifier: VerifierName,
        objection: Option<Failure>,
    },
    /// The driver has stopped, and left the run for another process to resume.
    RunSuspended,
    /// A new driver takes the run over from any earlier one. `policy` is absent if the driver only ends the run.
    RunResumed {
        policy: Option<Digest>,
    },
    /// The one event that others may append while the run has a driver.
    CancellationRequested {
        by: PayloadDigest,
    },
    RunCompleted,
    RunFailed(Failure),
    RunCancelled,
    /// This and the next two are the only events that may follow the end.
    UndoStarted {
        run: RunId,
    },
    /// It replaces any earlier one. Without a `rating`, it takes that back.
    FeedbackGiven {
        rating: Option<Rating>,
        comment: Option<PayloadDigest>,
    },
    PayloadsErased,
}

impl EventKind {
    pub fn name(&self) -> &'static str {
        self.into()
    }

    /// The call that this event is about.
    pub fn call(&self) -> Option<CallId> {
        match self {
            Self::ToolCallRequested { call, .. }
            | Self::ToolCallDenied { call, .. }
            | Self::ToolCallPreviewed { call, .. }
            | Self::ApprovalRequested { call, .. }
            | Self::ApprovalRecorded { call, .. }
            | Self::ToolCallAllowed { call, .. }
            | Self::WritePrepared { call, .. }
            | Self::ToolCallCompleted { call, .. }
            | Self::ToolCallFailed { call, .. }
            | Self::ToolCallUnresolved { call, .. }
            | Self::WriteReconciled { call, .. }
            | Self::InputRequested { call, .. }
            | Self::InputProvided { call, .. } => Some(*call),
            _ => None,
        }
    }

    /// The event's main payload. Any other payloads of the event are internal, and never shown.
    pub fn payload(&self) -> Option<PayloadDigest> {
        match self {
            Self::RunAccepted { caller: payload, .. }
            | Self::ModelReplied { text: payload, .. }
            | Self::ToolCallRequested { request: payload, .. }
            | Self::ToolCallCompleted { result: payload, .. }
            | Self::ToolCallDenied { error: payload, .. }
            | Self::ToolCallFailed { error: payload, .. }
            | Self::ToolCallUnresolved { error: payload, .. }
            | Self::InputProvided { result: payload, .. }
            | Self::ToolCallPreviewed { preview: payload, .. }
            | Self::ApprovalRequested { preview: payload, .. }
            | Self::ApprovalRecorded { by: payload, .. }
            | Self::ArtifactProduced { content: payload }
            | Self::CancellationRequested { by: payload }
            | Self::RunFailed(Failure { error: payload, .. }) => Some(*payload),
            Self::AgentPinned(pins) => Some(pins.goal),
            Self::VerificationRecorded { objection, .. } => objection.as_ref().map(|failure| failure.error),
            Self::WriteReconciled { by: payload, .. } | Self::FeedbackGiven { comment: payload, .. } => {
                *payload
            }
            Self::ToolCallAllowed { .. }
            | Self::WritePrepared { .. }
            | Self::UndoPlanned(_)
            | Self::UndoStarted { .. }
            | Self::InputRequested { .. }
            | Self::RunSuspended
            | Self::RunResumed { .. }
            | Self::RunCompleted
            | Self::RunCancelled
            | Self::PayloadsErased => None,
        }
    }

    pub fn payloads(&self) -> impl Iterator<Item = PayloadDigest> {
        let further = match self {
            Self::ModelReplied { opaque: further, .. }
            | Self::ToolCallAllowed { plan: further, .. }
            | Self::ToolCallRequested { undo: further, .. }
            | Self::ToolCallCompleted { undo: further, .. } => *further,
            Self::InputProvided { by: further, .. }
            | Self::WritePrepared { prepared: further, .. }
            | Self::ApprovalRequested { basis: further, .. } => Some(*further),
            _ => None,
        };
        self.payload().into_iter().chain(further)
    }
}
