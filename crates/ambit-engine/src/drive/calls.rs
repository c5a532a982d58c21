//! Recording a call, and taking it through the gate.

use std::time::Instant;

use ambit_core::{
    Error, Reason, check_argument_size,
    run::{CallId, CallKind, EventKind, RunKind},
    text::abridged,
};
use ambit_store::{RunWriter, StoreError};
use futures_util::future::try_join_all;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::{Driver, Setback, unreadable};
use crate::{
    Proof, Registration, ToolCall,
    gate::{Halt, Passage, Surroundings, record_result},
    observe,
};

const MAX_RECORDED_NAME_BYTES: usize = 128;

/// The payload of a request.
#[derive(Serialize, Deserialize)]
pub(super) struct Asked {
    #[serde(flatten)]
    pub(super) call: ToolCall,
    /// In place of arguments that were too large to keep.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) refusal: Option<Error>,
}

impl Asked {
    pub(super) fn passage(self, call: CallId, surroundings: Surroundings<'_>) -> Passage<'_> {
        Passage {
            call,
            tool: self.call.tool,
            arguments: self.refusal.map_or(Ok(self.call.arguments), Err),
            surroundings,
        }
    }
}

/// Records that a call was asked for, and which registration its name meant then. Its kind is
/// `special`, or else follows from that.
pub(crate) fn request(
    run: &mut RunWriter,
    mut call: ToolCall,
    tool: Option<&Registration>,
    special: Option<CallKind>,
) -> Result<(), StoreError> {
    call.tool = abridged(&call.tool, MAX_RECORDED_NAME_BYTES).into_owned();
    let refusal = check_argument_size(&call.arguments).inspect_err(|_| call.arguments = Value::Null).err();
    let is_write = tool.is_some_and(|tool| tool.spec.security.risk.changes_state());
    let kind = special.unwrap_or(if is_write { CallKind::Write } else { CallKind::Read });
    let (request, tool) = (run.keep(&Asked { call, refusal })?, tool.map(|tool| tool.reference.clone()));
    run.record(EventKind::ToolCallRequested { call: run.state.next_call(), tool, kind, request, undo: None })
}

impl Driver {
    /// Returns the outcome of the last of them.
    pub(super) async fn call(
        &self,
        calls: Vec<CallId>,
        stop: &CancellationToken,
    ) -> Result<Option<Result<Value, Error>>, Setback> {
        let kind = self.run.lock().await.state.acceptance().kind;
        match kind {
            RunKind::Direct => {
                return Ok(try_join_all(calls.into_iter().map(|call| self.pass(call, stop))).await?.pop());
            }
            RunKind::Agent => _ = self.agent().await?,
            RunKind::Undo => {}
        }
        try_join_all(calls.into_iter().map(|call| self.call_in_run(call, stop))).await?;
        Ok(None)
    }

    /// Each outcome is committed as it comes, so that a slow call beside it cannot cause a repeat.
    async fn call_in_run(&self, call: CallId, stop: &CancellationToken) -> Result<(), Setback> {
        let tool = self.run.lock().await.state.calls().get(call.0).and_then(|call| call.tool.clone());
        let (tool, began) = (tool.as_ref().map_or("unknown", |tool| tool.id.name()), Instant::now());
        let span = observe::tool_span(tool, &self.request_id);
        let outcome = match self.pass(call, stop).instrument(span.clone()).await {
            Err(Setback::Stopped) => return Ok(()),
            outcome => outcome?,
        };
        span.in_scope(|| observe::call_ended(self.engine.metrics(), tool, outcome.as_ref().err(), began));
        Ok(self.run.lock().await.commit().await?)
    }

    /// Takes a call through the gate, and records why if it does not come through.
    async fn pass(&self, call: CallId, stop: &CancellationToken) -> Result<Result<Value, Error>, Setback> {
        let passage = self.asked(call).await?.passage(call, self.surroundings(stop));
        let halt = match self.engine.gate().pass(passage, &self.run).await {
            Ok(result) => return Ok(Ok(result)),
            // That attempt may yet arrive, so only proof that it has is of use.
            Err(Halt::Unresolved(_))
                if let Ok(Proof::Happened(output)) = Box::pin(self.prove(call)).await =>
            {
                record_result(&mut *self.run.lock().await, call, &output)?;
                return Ok(Ok(output.result));
            }
            Err(halt) => halt,
        };
        let mut run = self.run.lock().await;
        let has_written = run.state.calls().get(call.0).is_some_and(|call| call.is_unsettled_write());
        let is_handed_on = self.engine.admission().halt.is_cancelled()
            && run.state.acceptance().kind != RunKind::Direct
            && !has_written;
        match halt {
            // The next driver reads again, and the model never hears of the shutdown.
            Halt::Failed(error) if is_handed_on && *error.reason() == Reason::CANCELLED => {
                Err(Setback::Stopped)
            }
            halt => refused(&mut run, call, halt)?.map(Err).ok_or(Setback::Stopped),
        }
    }

    pub(super) async fn asked(&self, CallId(call): CallId) -> Result<Asked, Error> {
        let run = self.run.lock().await;
        run.state.calls().get(call).and_then(|call| run.payload(call.request)).ok_or_else(unreadable)
    }
}

/// Records why a call did not come through the gate, and returns that. `None` if it was only previewed.
pub(crate) fn refused(run: &mut RunWriter, call: CallId, halt: Halt) -> Result<Option<Error>, StoreError> {
    let (event, error) = match halt {
        Halt::Journal(error) => return Err(error),
        Halt::Shown => return Ok(None),
        Halt::Failed(error) => (failed(run, call, &error)?, error),
        Halt::Denied { error, rule } => {
            let reason = error.reason().clone();
            (EventKind::ToolCallDenied { call, reason, rule, error: run.keep(&error)? }, error)
        }
        Halt::Unresolved(error) => (EventKind::ToolCallUnresolved { call, error: run.keep(&error)? }, error),
    };
    run.record(event).map(|()| Some(error))
}

pub(crate) fn failed(run: &mut RunWriter, call: CallId, error: &Error) -> Result<EventKind, StoreError> {
    Ok(EventKind::ToolCallFailed { call, reason: error.reason().clone(), error: run.keep(error)? })
}
