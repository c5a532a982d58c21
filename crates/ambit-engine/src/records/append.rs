//! Appending events to a run. Nothing here commits.

use ambit_core::{
    Error, ErrorCode, Reason, check_argument_size,
    run::{Action, CallId, CallKind, EventKind, Failure, Work},
    text::abridged,
};
use ambit_store::{RunWriter, StoreError};
use serde_json::Value;

use super::payloads::{Repetition, RequestedCall};
use crate::definitions::{lazy_json::LazyJson, model::ToolCall, registry::Registration};

const MAX_RECORDED_NAME_BYTES: usize = 128;
const MAX_ATTEMPTS: usize = 50;

/// Why a change to a run was not made.
pub(crate) enum AppendError {
    /// Another writer appended first. Load the run and decide again.
    Conflict,
    Failed(Error),
}

impl From<Error> for AppendError {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

impl From<StoreError> for AppendError {
    fn from(error: StoreError) -> Self {
        if matches!(error, StoreError::Conflict) { Self::Conflict } else { Self::Failed(error.into()) }
    }
}

/// Optimistic concurrency: each attempt loads a run, decides, and appends. It does not pause, because a conflict
/// means that the other writer has finished.
pub(crate) async fn retry_on_conflict<T, F>(mut attempt: impl FnMut() -> F) -> Result<T, Error>
where
    F: Future<Output = Result<T, AppendError>>,
{
    const RUN_BUSY: Reason = Reason::new(ErrorCode::Busy, "run_busy");
    for _ in 0..MAX_ATTEMPTS {
        match attempt().await {
            Ok(done) => return Ok(done),
            Err(AppendError::Failed(error)) => return Err(error),
            Err(AppendError::Conflict) => {}
        }
    }
    Err(Error::new(RUN_BUSY, "The run is changing quickly. Try again."))
}

/// Records a requested call, and the tool that its name means now. Without a `kind`, it is a read or a write as that
/// tool is.
pub(crate) fn record_request(
    run: &mut RunWriter,
    ToolCall { id, tool: name, mut arguments }: ToolCall,
    tool: Option<&Registration>,
    kind: Option<CallKind>,
    repeats: Option<Repetition>,
) -> Result<(), StoreError> {
    let name = abridged(&name, MAX_RECORDED_NAME_BYTES).into_owned();
    let refusal = check_argument_size(&arguments).inspect_err(|_| arguments = Value::Null).err();
    let is_write = tool.is_some_and(|tool| tool.spec.security.risk.changes_state());
    let request = run.keep(&RequestedCall { id, tool: name, arguments, refusal, repeats })?;
    run.record(EventKind::ToolCallRequested {
        call: run.state.next_call(),
        tool: tool.map(|tool| tool.reference.clone()),
        kind: kind.unwrap_or(if is_write { CallKind::Write } else { CallKind::Read }),
        request,
        undo: None,
    })
}

pub(crate) fn record_result(
    run: &mut RunWriter,
    call: CallId,
    result: &LazyJson,
    undo: Option<&LazyJson>,
) -> Result<(), StoreError> {
    let result = run.keep(result)?;
    let undo = undo.map(|undo| run.keep(undo)).transpose()?;
    run.record(EventKind::ToolCallCompleted { call, result, undo })
}

pub(crate) fn record_call_failure(
    run: &mut RunWriter,
    call: CallId,
    error: &Error,
) -> Result<(), StoreError> {
    let payload = run.keep(error)?;
    run.record(EventKind::ToolCallFailed { call, reason: error.reason().clone(), error: payload })
}

pub(crate) fn record_run_failure(run: &mut RunWriter, error: &Error) -> Result<(), StoreError> {
    if let Some(cause) = error.cause() {
        tracing::warn!(run = %run.id, reason = error.reason().as_str(), cause, "a run failed");
    }
    let failure = Failure { reason: error.reason().clone(), error: run.keep(error)? };
    run.record(EventKind::RunFailed(failure))
}

/// Records whatever follows from the run's state alone, such as an expiry or its end. Returns the work that is then due.
pub(crate) fn advance(run: &mut RunWriter) -> Result<Option<Work>, StoreError> {
    loop {
        match run.state.next_action(run.now()) {
            Action::Work(work) => return Ok(Some(work)),
            Action::Rest => return Ok(None),
            Action::End(event) => run.record(event)?,
            Action::Fail(error) => record_run_failure(run, &error)?,
            Action::Lapse(call, error) => record_call_failure(run, call, &error)?,
        }
    }
}
