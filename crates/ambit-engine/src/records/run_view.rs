//! A run, its events and its output, as the API returns them.

use ambit_core::{
    AgentName, ConversationId, Digest, Error, ErrorBody, Identity, RequestId, RunId, Seen, TenantId, UserId,
    canonical_json,
    run::{
        ApprovalStatus, CallId, Event, EventKind, PayloadDigest, Rating, Reversal, RunKind, Status, Used,
        Verification, verifications,
    },
};
use ambit_store::Run;
use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;

use super::{approval_view::ApprovalView, payloads::ConversationMessage, question::Question};
use crate::definitions::lazy_json::LazyJson;

#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RunView {
    pub run_id: RunId,
    pub status: Status,
    pub kind: RunKind,
    pub agent: Option<AgentName>,
    pub tool: Option<String>,
    pub tenant: Option<TenantId>,
    pub user: Option<UserId>,
    #[serde(skip)]
    pub user_name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub conversation_id: Option<ConversationId>,
    pub request_id: RequestId,
    pub started_at: Timestamp,
    pub ended_at: Option<Timestamp>,
    pub output: Option<LazyJson>,
    pub error: Option<ErrorBody>,
    pub question: Option<Question>,
    /// Only the pending ones.
    pub approvals: Vec<ApprovalView>,
    /// Empty unless the run was loaded with its events, or as part of a conversation.
    #[serde(skip)]
    pub closed_approvals: Vec<ApprovalView>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub undoes: Option<Undoes>,
    pub used: Used,
    #[serde(skip_serializing_if = "Seen::is_empty")]
    pub seen: Seen,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub feedback: Option<Feedback>,
    pub erased: bool,
    /// It touched a field that the viewer's roles hide, so its content is left out.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub hidden: bool,
    pub event_types: Vec<&'static str>,
    pub chain_head: Digest,
    pub evidence_digest: Option<Digest>,
    /// Empty unless the run was loaded with its events.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub events: Vec<EventView>,
}

impl RunView {
    /// Hides nothing, so it is only for the host and the run's own user. Others get [`RunReader::view`](super::reader::RunReader::view).
    pub(crate) fn of(run: &Run) -> Self {
        let state = &run.state;
        let accepted = state.acceptance();
        let identity = run.payload::<Identity>(accepted.caller);
        let error = state.failure().map(|failure| {
            let erased = || Error::new(failure.reason.clone(), "The message was erased.");
            ErrorBody::new(run.payload(failure.error).unwrap_or_else(erased), accepted.request_id.clone())
        });
        Self {
            run_id: run.id.clone(),
            status: state.status(),
            kind: accepted.kind,
            agent: state.pins().map(|pins| pins.agent.clone()),
            tool: state.direct_call().and_then(|call| Some(call.tool.as_ref()?.id.name().into())),
            tenant: accepted.tenant.clone(),
            user_name: identity.as_ref().and_then(|identity| identity.name.clone()),
            user: identity.map(|identity| identity.user),
            conversation_id: ConversationMessage::of(run).map(|message| message.conversation),
            request_id: accepted.request_id.clone(),
            started_at: accepted.at,
            ended_at: state.ended_at(),
            output: state
                .artifact()
                .filter(|_| state.status() == Status::Completed)
                .and_then(|output| run.payload(output)),
            error,
            question: Question::of(run),
            approvals: state
                .holds()
                .filter_map(|(call, _)| ApprovalView::of(run, call))
                .filter(|approval| approval.status == ApprovalStatus::Pending)
                .collect(),
            closed_approvals: Vec::new(),
            undoes: state
                .reversal()
                .map(|reversal| Undoes { run_id: reversal.of.clone(), irreversible: irreversible(reversal) }),
            used: state.used(),
            seen: state.seen().clone(),
            feedback: Feedback::of(run),
            erased: state.is_erased(),
            hidden: false,
            event_types: run.events.iter().map(|event| event.kind.name()).collect(),
            chain_head: run.chain_head(),
            evidence_digest: run.statement().map(|statement| Digest::of(&[statement.as_bytes()])),
            events: Vec::new(),
        }
    }

    /// Those that wait and those that are closed, in the order of their calls.
    pub fn all_approvals(&self) -> Vec<&ApprovalView> {
        let mut approvals = Vec::from_iter(self.approvals.iter().chain(&self.closed_approvals));
        approvals.sort_by_key(|approval| approval.id.call.0);
        approvals
    }

    pub(crate) fn without_content(self) -> Self {
        let error = self.error.map(|ErrorBody { error, request_id, .. }| {
            ErrorBody::new(Error::new(error.reason().clone(), "Your roles hide this message."), request_id)
        });
        let feedback = self.feedback.map(|feedback| Feedback { comment: None, ..feedback });
        Self { hidden: true, output: None, question: None, error, feedback, ..self }
    }
}

/// What the run's user last said of its answer.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Feedback {
    pub rating: Rating,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub comment: Option<String>,
}

impl Feedback {
    pub(crate) fn of(run: &Run) -> Option<Self> {
        let (rating, comment) = run.events.iter().rev().find_map(|event| match event.kind {
            EventKind::FeedbackGiven { rating, comment } => Some((rating, comment)),
            _ => None,
        })?;
        Some(Self { rating: rating?, comment: comment.and_then(|comment| run.payload(comment)) })
    }
}

/// The original's calls that an undo has reversed.
pub(crate) fn reversed_by(undo: &Run) -> impl Iterator<Item = CallId> {
    let planned = undo.state.reversal().into_iter().flat_map(|reversal| &reversal.reverses);
    planned
        .zip(undo.state.calls())
        .filter(|(_, call)| matches!(call.outcome(), Some(Ok(_))))
        .map(|(reversed, _)| *reversed)
}

/// The run that an undo reverses.
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Undoes {
    pub run_id: RunId,
    pub irreversible: Vec<Irreversible>,
}

/// A write that an undo leaves as it is.
#[derive(Debug, Clone, Serialize)]
pub struct Irreversible {
    pub call: CallId,
    pub tool: String,
}

pub(crate) fn irreversible(reversal: &Reversal) -> Vec<Irreversible> {
    reversal
        .irreversible
        .iter()
        .map(|(call, tool)| Irreversible { call: *call, tool: tool.name().into() })
        .collect()
}

#[derive(Debug, Clone, Serialize)]
pub struct EventView {
    #[serde(flatten)]
    pub event: Event,
    /// The decrypted payload whose digest the event holds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub payload: Option<Value>,
    /// The viewer's roles hide its payload, or part of it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub hidden: bool,
}

impl EventView {
    /// Even if the content is hidden, the viewer sees who did what.
    pub(crate) fn of(event: &Event, run: &Run, hides_content: bool) -> Self {
        let mut payload = event.kind.payload().and_then(|digest| run.payload::<Value>(digest));
        let hidden = match event.kind {
            _ if !hides_content => false,
            EventKind::RunAccepted { .. }
            | EventKind::CancellationRequested { .. }
            | EventKind::WriteReconciled { .. } => false,
            EventKind::ApprovalRecorded { .. } => payload
                .as_mut()
                .and_then(Value::as_object_mut)
                .and_then(|by| by.shift_remove("comment"))
                .is_some(),
            _ => payload.take().is_some(),
        };
        Self { event: event.clone(), payload, hidden }
    }
}

/// A run's output. Evidence holds only its salted digest, because a short output could be guessed from a plain one.
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Artifact {
    pub name: &'static str,
    /// Of the text, or of the JSON in RFC 8785 form. This and the next three fields are `None` once the run is erased.
    pub digest: Option<Digest>,
    pub media_type: Option<&'static str>,
    pub content: Option<Value>,
    pub salt: Option<String>,
    pub salted_digest: PayloadDigest,
    pub verifications: Vec<Verification>,
}

impl Artifact {
    pub(crate) fn of(run: &Run, hides_content: bool) -> Option<Self> {
        let salted_digest = run.state.artifact()?;
        let content: Option<Value> = run.payload(salted_digest).filter(|_| !hides_content);
        let addressed = content.clone().map(|content| match content {
            Value::String(text) => (text, "text/plain"),
            json => (canonical_json(json), "application/json"),
        });
        Some(Self {
            name: "output",
            digest: addressed.as_ref().map(|(text, _)| Digest::of(&[text.as_bytes()])),
            media_type: addressed.map(|(_, media_type)| media_type),
            content,
            salt: run.salted(salted_digest).filter(|_| !hides_content).map(|(salt, _)| salt.into()),
            salted_digest,
            verifications: verifications(&run.events).collect(),
        })
    }
}
