//! The model's last words → an artifact, and its verification.

use std::time::Duration;

use ambit_core::{
    Error, ErrorCode, Reason, VerifierName,
    run::{EventKind, Failure},
};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::{Driver, Setback, unreadable};
use crate::{
    Agent,
    gate::{Ending, supervise},
    history::irreversible,
};

const REPLY_EMPTY: Reason = Reason::new(ErrorCode::UpstreamError, "model_reply_empty");
const VERIFIER_TIME: Duration = Duration::from_secs(30);

impl Driver {
    /// Text is its own artifact, and is not stored again.
    pub(super) async fn produce(&self) -> Result<(), Setback> {
        let mut run = self.run.lock().await;
        if let Some(reversal) = run.state.reversal() {
            let summary = json!({ "undone": reversal.reverses, "irreversible": irreversible(reversal) });
            let content = run.keep(&summary)?;
            return Ok(run.record(EventKind::ArtifactProduced { content })?);
        }
        drop(run);
        let (agent, mut run) = (self.agent().await?, self.run.lock().await);
        let text = run.state.turns().last().ok_or_else(unreadable)?.text;
        let words: String = run.payload(text).ok_or_else(unreadable)?;
        if words.trim().is_empty() {
            let message = "The model gave no answer. Any change that it made before that stands. Ask again.";
            return Err(Error::new(REPLY_EMPTY, message).into());
        }
        let object = agent.output.as_ref().and_then(|_| object_in(&words));
        let content = object.map_or(Ok(text), |object| run.keep(&object))?;
        Ok(run.record(EventKind::ArtifactProduced { content })?)
    }

    pub(super) async fn verify(
        &self,
        agent: &Agent,
        verifier: VerifierName,
        stop: &CancellationToken,
    ) -> Result<(), Setback> {
        let run = self.run.lock().await;
        let output: Value =
            run.state.artifact().and_then(|output| run.payload(output)).ok_or_else(unreadable)?;
        drop(run);
        let objection = match agent.spec.verifiers.iter().find(|(name, _)| *name == verifier) {
            Some((_, check)) => {
                let (check, surroundings) = (check.clone(), self.surroundings(stop));
                let context = surroundings.context(verifier.as_str(), VERIFIER_TIME);
                match supervise(context, surroundings, move |context| check(output, context)).await {
                    Ending::Returned(()) => None,
                    _ if stop.is_cancelled() => return Err(Setback::Stopped),
                    Ending::Failed(error) | Ending::Cut(error) => Some(error),
                }
            }
            None => agent.output.as_ref().ok_or_else(unreadable)?.check(&output).err().map(|mismatch| {
                Error::new(
                    Reason::INVALID_OUTPUT,
                    format!("The model's answer does not fit the output schema. {mismatch}"),
                )
            }),
        };
        objection
            .as_ref()
            .and_then(Error::cause)
            .inspect(|cause| tracing::warn!(%verifier, cause, "a verifier failed"));
        let mut run = self.run.lock().await;
        let objection = match objection {
            Some(error) => Some(Failure { reason: error.reason().clone(), error: run.keep(&error)? }),
            None => None,
        };
        Ok(run.record(EventKind::VerificationRecorded { verifier, objection })?)
    }
}

/// Models like to put their JSON in a fence. An object in the middle of a sentence may be only an example.
fn object_in(text: &str) -> Option<Value> {
    let fenced = || text.split_once("```")?.1.trim_start_matches("json").rsplit_once("```")?.0.parse().ok();
    text.parse().ok().or_else(fenced)
}
