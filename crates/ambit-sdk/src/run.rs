//! Runs of agents and of calls, from their start to their evidence.

pub use ambit_core::run::Status;
use ambit_core::{Caller, Error, RunId};
use ambit_engine::{Engine, FollowOptions, RunView, Update, Viewer, new_request_id};
pub use ambit_engine::{Question, Resolution};
use futures_util::{StreamExt, TryStreamExt, stream::BoxStream};
use serde::Serialize;
use serde_json::{Value, json};

use crate::approval::Approval;

/// A handle on a run, with the rights of one caller. Dropping it changes nothing.
#[derive(Clone)]
pub struct Run {
    pub(crate) engine: Engine,
    pub(crate) caller: Caller,
    pub(crate) id: RunId,
}

impl Run {
    /// The id by which [`Host::run`](crate::Host::run) finds the run, also in another process.
    pub fn id(&self) -> &str {
        self.id.as_str()
    }

    /// The run's current state.
    pub async fn report(&self) -> Result<Report, Error> {
        self.engine.runs().get(self.viewer(), &self.id).await.map(Report::of)
    }

    /// Returns when it has ended or waits for a person. If no process is driving it, this one does.
    ///
    /// A run that has failed is a report with an error. The error here is one of waiting.
    pub async fn wait(&self) -> Result<Report, Error> {
        self.engine.runs().wait(self.viewer(), &self.id).await.map(Report::of)
    }

    /// Its events from the first to the last, as they are recorded, with the model's text between them.
    pub async fn events(&self) -> Result<Events, Error> {
        let options = FollowOptions { with_text: true, ..FollowOptions::default() };
        self.engine.runs().follow(self.viewer(), &self.id, options).await.map(Events)
    }

    /// Answers its question, and carries it on. An answer that does not fit leaves the question open.
    pub async fn answer(&self, question: &Question, answer: Value) -> Result<(), Error> {
        self.engine.runs().answer(self.viewer(), &self.id, Some(question.id), answer, None).await.map(drop)
    }

    /// Stops its model request and its tools. A run that has ended stays as it is.
    pub async fn cancel(&self) -> Result<Report, Error> {
        self.engine.runs().cancel(self.viewer(), &self.id).await.map(Report::of)
    }

    /// Starts a run that reverses this one's writes, last first, as this handle's caller and under the same rules.
    /// It returns once that has ended or waits for approval. Undoing twice reverses once.
    pub async fn undo(&self) -> Result<Self, Error> {
        Ok(Self {
            id: self.engine.runs().undo(self.viewer(), &self.id, new_request_id(), None).await?.run_id,
            ..self.clone()
        })
    }

    /// Settles a write whose outcome is unknown, and carries the run on. The caller needs the role `operator`.
    pub async fn resolve(&self, resolution: Resolution) -> Result<Report, Error> {
        self.engine.runs().resolve(self.viewer(), &self.id, resolution, None).await.map(Report::of)
    }

    /// Its output, once it has one, with what the verifiers found.
    pub async fn artifacts(&self) -> Result<Vec<Artifact>, Error> {
        Ok(self.engine.runs().artifacts(self.viewer(), &self.id).await?.into_iter().map(Artifact).collect())
    }

    /// A signed DSSE envelope, once it has ended. [`Host::evidence_key`](crate::Host::evidence_key) verifies it.
    pub async fn evidence(&self) -> Result<Value, Error> {
        self.engine.runs().evidence(self.viewer(), &self.id).await.map(|envelope| json!(envelope))
    }

    /// Erases its payloads, once it has ended. The caller needs the role `operator`.
    pub async fn erase(&self) -> Result<(), Error> {
        self.engine.runs().erase(self.viewer(), &self.id).await.map(drop)
    }

    fn viewer(&self) -> Viewer<'_> {
        Viewer::Caller(&self.caller)
    }
}

/// A run at one moment. It serializes as `GET /runs/{id}` replies.
#[derive(Debug, Clone, Serialize)]
pub struct Report(Box<RunView>);

impl Report {
    pub(crate) fn of(view: RunView) -> Self {
        Self(view.into())
    }

    /// The run's status.
    pub fn status(&self) -> Status {
        self.0.status
    }

    /// The model's final text, JSON under an output schema, or a direct call's result.
    pub fn output(&self) -> Option<&Value> {
        self.0.output.as_deref()
    }

    /// Why it failed, or is paused.
    pub fn error(&self) -> Option<&Error> {
        self.0.error.as_ref().map(|body| &body.error)
    }

    /// The question that the run waits to have answered.
    pub fn question(&self) -> Option<&Question> {
        self.0.question.as_ref()
    }

    /// Its calls that wait for a person.
    pub fn approvals(&self) -> Vec<Approval> {
        self.0.approvals.iter().cloned().map(Approval::new).collect()
    }

    /// The type of each event, in order.
    pub fn event_types(&self) -> &[&str] {
        &self.0.event_types
    }

    /// The SHA-256 of its evidence's payload, once it has ended.
    pub fn evidence_digest(&self) -> Option<String> {
        self.0.evidence_digest.map(|digest| digest.to_string())
    }
}

/// A run's events, in order.
pub struct Events(BoxStream<'static, Result<Update, Error>>);

impl Events {
    /// `None` after the run's end. Dropping the future loses nothing.
    pub async fn next(&mut self) -> Result<Option<Event>, Error> {
        Ok(self.0.by_ref().try_next().await?.map(|update| match update {
            Update::Event(view) => Event::Recorded { kind: view.event.kind.name(), body: json!(view) },
            Update::Text { offset, text } => Event::Text { offset, text },
        }))
    }
}

/// Something that happened in a run.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Event {
    /// An event of the journal.
    #[non_exhaustive]
    Recorded {
        /// Its type, such as `ToolCallCompleted`.
        kind: &'static str,
        /// All of it, with its payload, as `GET /runs/{id}/events` sends it.
        body: Value,
    },
    /// More text of the model's reply in progress. `ModelReplied` will hold the whole reply.
    #[non_exhaustive]
    Text {
        /// How many bytes of the reply precede this part. Zero means that the reply starts again.
        offset: usize,
        /// The new part.
        text: String,
    },
}

/// A run's output. It serializes as `GET /runs/{id}/artifacts` lists it.
#[derive(Debug, Clone, Serialize)]
pub struct Artifact(ambit_engine::Artifact);

impl Artifact {
    /// Its address: the SHA-256 of its text, or of its JSON in the form of RFC 8785. `None` once it is erased.
    pub fn digest(&self) -> Option<String> {
        self.0.digest.map(|digest| digest.to_string())
    }

    /// `None` once it is erased.
    pub fn content(&self) -> Option<&Value> {
        self.0.content.as_ref()
    }

    /// Each verifier that has run, and whether it passed.
    pub fn verifications(&self) -> impl Iterator<Item = (&str, bool)> {
        self.0.verifications.iter().map(|verification| (verification.verifier.as_str(), verification.passed))
    }
}
