//! The last steps of a run: producing its output, and verifying that.

use std::time::Duration;

use ambit_core::{
    Error, ErrorCode, Reason, VerifierName,
    run::{EventKind, Failure},
};
use serde_json::{Value, json};

use super::state::{Step, StepError};
use crate::{
    definitions::agent::Agent,
    records::{payloads::unreadable_payload, run_view::irreversible},
};

const REPLY_EMPTY: Reason = Reason::new(ErrorCode::UpstreamError, "model_reply_empty");
const VERIFIER_TIME: Duration = Duration::from_secs(30);

impl Step<'_> {
    pub(super) async fn produce_undo_summary(&self) -> Result<(), StepError> {
        let mut run = self.driver.run.lock().await;
        let reversal = run.state.reversal().ok_or_else(unreadable_payload)?;
        let summary = json!({ "undone": reversal.reverses, "irreversible": irreversible(reversal) });
        let content = run.keep(&summary)?;
        Ok(run.record(EventKind::ArtifactProduced { content })?)
    }

    /// A text answer is the payload of the model's last turn, and is not stored again.
    pub(super) async fn produce_answer(&self, agent: &Agent) -> Result<(), StepError> {
        let mut run = self.driver.run.lock().await;
        let text = run.state.turns().last().ok_or_else(unreadable_payload)?.text;
        let words: String = run.payload(text).ok_or_else(unreadable_payload)?;
        if words.trim().is_empty() {
            let message = "The model gave no answer. Any change that it made before that stands. Ask again.";
            return Err(Error::new(REPLY_EMPTY, message).into());
        }
        let object = agent.output.as_ref().and_then(|_| object_in(&words));
        let content = object.map_or(Ok(text), |object| run.keep(&object))?;
        Ok(run.record(EventKind::ArtifactProduced { content })?)
    }

    pub(super) async fn verify(&self, agent: &Agent, verifier: VerifierName) -> Result<(), StepError> {
        let run = self.driver.run.lock().await;
        let output: Value =
            run.state.artifact().and_then(|output| run.payload(output)).ok_or_else(unreadable_payload)?;
        drop(run);
        let objection = match agent.spec.verifiers.iter().find(|(name, _)| *name == verifier) {
            Some((_, check)) => {
                let check = check.clone();
                let context = self.supervisor().context(verifier.as_str(), VERIFIER_TIME);
                match self.supervisor().run(context, move |context| check(output, context)).await {
                    Ok(()) => None,
                    Err(_) if self.stop.is_cancelled() => return Err(StepError::Stopped),
                    Err(error) => Some(error.into_error()),
                }
            }
            None => {
                agent.output.as_ref().ok_or_else(unreadable_payload)?.check(&output).err().map(|mismatch| {
                    Error::new(
                        Reason::INVALID_OUTPUT,
                        format!("The model's answer does not fit the output schema. {mismatch}"),
                    )
                })
            }
        };
        objection
            .as_ref()
            .and_then(Error::cause)
            .inspect(|cause| tracing::warn!(%verifier, cause, "a verifier failed"));
        let mut run = self.driver.run.lock().await;
        let objection = match objection {
            Some(error) => Some(Failure { reason: error.reason().clone(), error: run.keep(&error)? }),
            None => None,
        };
        Ok(run.record(EventKind::VerificationRecorded { verifier, objection })?)
    }
}

/// Models often put their JSON in a code fence. An object in the middle of a sentence may be only an example.
fn object_in(text: &str) -> Option<Value> {
    let fenced = || text.split_once("```")?.1.trim_start_matches("json").rsplit_once("```")?.0.parse().ok();
    text.parse().ok().or_else(fenced)
}
