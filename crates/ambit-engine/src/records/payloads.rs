//! The payloads that the engine stores with a run's events. Their JSON is part of the journal's format.

use ambit_core::{
    AgentName, Audience, Caller, ConversationId, Digest, Error, IdempotencyKey, MAX_ARGUMENT_BYTES, Reason,
    Resource, Seen, StoredCaller, check_argument_size, run::CallId, text::abridged,
};
use ambit_store::Run;
use serde::{Deserialize, Serialize};
use serde_json::{Value, value::RawValue};

use super::client_context::ClientContext;
use crate::definitions::{
    agent::Agent,
    lazy_json::LazyJson,
    preview::{Preview, RestrictedField},
};

/// What an agent's run was asked to do.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Goal {
    pub(crate) goal: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) input: Option<Value>,
    #[serde(rename = "remark", default, skip_serializing_if = "Option::is_none")]
    pub(crate) message: Option<ConversationMessage>,
    /// Each write of the run is only previewed, by whichever process drives it.
    #[serde(rename = "dryRun", default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) is_dry_run: bool,
}

impl Goal {
    /// Checks the goal's size, and the input against the agent's schema.
    pub(crate) fn new(agent: &Agent, goal: String, input: Option<Value>) -> Result<Self, Error> {
        if goal.trim().is_empty() {
            return Err(Error::invalid_arguments("The goal is blank. Say what the agent should do."));
        }
        if goal.len() > MAX_ARGUMENT_BYTES {
            let message = format!("A goal holds at most {MAX_ARGUMENT_BYTES} bytes.");
            return Err(Error::new(Reason::ARGUMENTS_TOO_LARGE, message));
        }
        let input = match &agent.input {
            Some(schema) => schema.admit(input.unwrap_or_default()).map(Some),
            None => input.map(|input| check_argument_size(&input).map(|()| input)).transpose(),
        };
        let in_input =
            |error: Error| Error::new(error.reason().clone(), format!("In the input: {}", error.message()));
        Ok(Self { goal, input: input.map_err(in_input)?, message: None, is_dry_run: false })
    }
}

/// Places a run in a conversation.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ConversationMessage {
    pub(crate) conversation: ConversationId,
    pub(crate) message_id: IdempotencyKey,
    pub(crate) position: u64,
    #[serde(rename = "surface")]
    pub(crate) client: ClientContext,
}

impl ConversationMessage {
    pub(crate) fn of(run: &Run) -> Option<Self> {
        run.payload::<Goal>(run.state.pins()?.goal)?.message
    }
}

/// A call as its caller or model wrote it.
#[derive(Serialize, Deserialize)]
pub(crate) struct RequestedCall {
    /// See [`ToolCall::id`](crate::ToolCall::id).
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub(crate) id: String,
    pub(crate) tool: String,
    #[serde(default)]
    pub(crate) arguments: Value,
    /// Stored in place of arguments that were too large to keep.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) refusal: Option<Error>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) repeats: Option<Repetition>,
}

impl RequestedCall {
    pub(crate) fn of(run: &Run, CallId(call): CallId) -> Result<Self, Error> {
        run.state.calls().get(call).and_then(|call| run.payload(call.request)).ok_or_else(unreadable_payload)
    }

    pub(crate) fn into_arguments(self) -> Result<Value, Error> {
        self.refusal.map_or(Ok(self.arguments), Err)
    }
}

/// What a call that is asked for again keeps of the first.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Repetition {
    pub(crate) origin: Origin,
    /// Who may see the content of the first call's run, which its origin and arguments may repeat.
    pub(crate) audience: Audience,
}

impl Repetition {
    pub(super) fn of(run: &Run) -> Option<Self> {
        /// The part of a [`RequestedCall`] that can be read without its arguments.
        #[derive(Deserialize)]
        struct Requested {
            repeats: Option<Repetition>,
        }
        run.payload::<Requested>(run.state.direct_call()?.request)?.repeats
    }
}

/// Where a call came from, and why it was made.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Origin {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agent: Option<AgentName>,
    /// What the person asked the agent for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub request: Option<String>,
    /// A model's words, which nothing has checked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// What the model had read when it proposed the call.
    #[serde(default, skip_serializing_if = "Seen::is_empty")]
    pub seen: Seen,
}

impl Origin {
    /// Without a `stated_reason`, the reason is what the model said along with its call.
    pub(super) fn of(run: &Run, call: CallId, stated_reason: Option<String>) -> Self {
        /// Approvers read these texts on a phone.
        const MAX_BYTES: usize = 1000;
        if let Some(repetition) = Repetition::of(run) {
            return repetition.origin;
        }
        let pins = run.state.pins();
        let turn = run.state.turn_of(call);
        let cut =
            |text: String| Some(abridged(text.trim(), MAX_BYTES).into_owned()).filter(|it| !it.is_empty());
        Self {
            agent: pins.map(|pins| pins.agent.clone()),
            request: pins.and_then(|pins| cut(run.payload::<Goal>(pins.goal)?.goal)),
            reason: stated_reason.and_then(cut).or_else(|| cut(run.payload(turn?.text)?)),
            seen: turn.map(|turn| turn.seen.clone()).unwrap_or_default(),
        }
    }
}

/// What the rules judged when they allowed a call.
#[derive(Serialize)]
pub(crate) struct AuthorizedPlan<'a> {
    pub(crate) arguments: &'a RawValue,
    pub(crate) resources: &'a [Resource],
    /// See [`Action::binding`](crate::Action::binding).
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) binding: Option<Digest>,
    /// See [`Action::resolve`](crate::Action::resolve).
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) resolution: Option<&'a LazyJson>,
}

/// The part of an [`AuthorizedPlan`] or an [`ApprovalBasis`] that planning its call again needs.
#[derive(Deserialize)]
pub(crate) struct StoredResolution {
    pub(crate) resolution: Option<LazyJson>,
}

/// The part of an [`AuthorizedPlan`] that is read back.
#[derive(Deserialize)]
pub(crate) struct PlannedResources {
    pub(crate) resources: Vec<Resource>,
}

/// What an approval shows to its approvers.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct ApprovalPreview {
    pub(crate) preview: LazyJson<Preview>,
    #[serde(rename = "private", default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) restricted: Vec<RestrictedField>,
    /// Who could see every row of its entities at the time.
    #[serde(default, skip_serializing_if = "Audience::is_everyone")]
    pub(crate) rows: Audience,
    /// See [`Action::stated_reason`](crate::Action::stated_reason).
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) reason: Option<String>,
    /// Approvals of release 0.1 do not say.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) undoable: Option<bool>,
}

/// What an approval is bound to, besides its run's caller and its call's tool.
#[derive(Serialize, Deserialize)]
pub(crate) struct ApprovalBasis<'a> {
    #[serde(borrow)]
    pub(crate) arguments: &'a RawValue,
    /// The state of the target that the preview showed.
    pub(crate) state: Value,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) binding: Option<Digest>,
    /// See [`Action::resolve`](crate::Action::resolve).
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) resolution: Option<LazyJson>,
}

/// The caller who started a run, as whom it goes on. `authorize` checks that their API key is still valid.
pub(crate) fn caller_of(run: &Run) -> Result<Caller, Error> {
    let accepted = run.state.acceptance();
    let stored = run.payload::<StoredCaller>(accepted.caller).ok_or_else(unreadable_payload)?;
    Ok(accepted.issuer.issue_stored(stored))
}

/// Only a run that has ended can be erased, so for any other run this is a bug.
pub(crate) fn unreadable_payload() -> Error {
    Error::internal("a payload of the run cannot be read")
}
