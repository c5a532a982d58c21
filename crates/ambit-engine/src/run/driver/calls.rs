//! The steps that make a run's tool calls, and that put its questions to a person.

use std::time::Instant;

use ambit_core::{
    Error,
    run::{CallId, CallKind, EventKind, RunKind},
};
use futures_util::future::try_join_all;
use tracing::Instrument;

use super::state::{Driver, Step, StepError};
use crate::{
    definitions::agent::Agent,
    gate::{
        authorize::{RecordedCall, authorize_recorded},
        execute::execute,
        outcome::Outcome,
    },
    records::{append::record_call_failure, payloads::RequestedCall, question::check_question},
    telemetry::spans::{call_ended, tool_span},
};

impl Step<'_> {
    pub(super) async fn make_calls(&self, calls: Vec<CallId>) -> Result<(), StepError> {
        try_join_all(calls.into_iter().map(|call| self.make_call(call))).await.map(drop)
    }

    /// Each outcome is committed as it comes, so that a crash during a slow call does not repeat a finished one.
    async fn make_call(&self, id: CallId) -> Result<(), StepError> {
        let Driver { runtime, run, caller, request_id, .. } = self.driver;
        let began = Instant::now();
        let state = run.lock().await;
        let recorded = RecordedCall::of(&state, id)?;
        let tool = state.state.calls().get(id.0).and_then(|call| call.tool.clone());
        let is_direct = state.state.acceptance().kind == RunKind::Direct;
        let now = state.now();
        drop(state);

        let tool = tool.as_ref().map_or("unknown", |tool| tool.id.name());
        let span = tool_span(tool, request_id);
        let outcome = match authorize_recorded(self.snapshot, caller, recorded, now) {
            Ok(authorized) => execute(authorized, self.call(id)).instrument(span.clone()).await,
            Err(denied) => Outcome::from(denied).record_error(&mut *run.lock().await, id),
        };
        match outcome {
            Outcome::NotRecorded(error) => return Err(error.into()),
            Outcome::Previewed | Outcome::AwaitingApproval | Outcome::Interrupted => return Ok(()),
            // It was counted when it was proposed, and its outcome is committed along with the end of its run.
            _ if is_direct => return Ok(()),
            _ => span.in_scope(|| call_ended(&runtime.metrics, tool, outcome.error(), began)),
        }
        Ok(run.lock().await.commit().await?)
    }

    /// For a call of `ask_user`, or of a tool that the person's client runs.
    pub(super) async fn ask_person(&self, agent: &Agent, call: CallId) -> Result<(), StepError> {
        let mut run = self.driver.run.lock().await;
        let request = RequestedCall::of(&run, call)?;
        let is_for_client = run.state.calls().get(call.0).is_some_and(|call| call.kind == CallKind::Client);
        let checked =
            if is_for_client { request.into_arguments().map(drop) } else { check_question(request) };
        let expires_at = run.now().saturating_add(agent.answer_time()).map_err(Error::internal)?;
        match checked {
            Ok(()) => run.record(EventKind::InputRequested { call, expires_at })?,
            Err(error) => record_call_failure(&mut run, call, &error)?,
        }
        Ok(())
    }
}
