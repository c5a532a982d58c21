//! Runs a tool's code with a timeout, a cancellation token and a guard against panics, and checks what it returns.

use std::{panic::AssertUnwindSafe, time::Duration};

use ambit_core::{Caller, Error, Reason, RequestId, run::CallId};
use ambit_store::RunWriter;
use futures_util::FutureExt;
use tokio::{
    sync::{Mutex, mpsc},
    time::{Instant, sleep_until, timeout},
};
use tokio_util::sync::CancellationToken;

use super::authorize::PlannedCall;
use crate::{
    definitions::{
        context::{CallContext, Progress},
        effect::Output,
        lazy_json::LazyJson,
        snapshot::Snapshot,
    },
    limits::admission::cancelled,
    runtime::Runtime,
    telemetry::metrics::Telemetry,
};

/// How long a tool may go on cleaning up after it was told to stop.
const GRACE: Duration = Duration::from_secs(2);
const MAX_RESULT_BYTES: usize = 4 * 1024 * 1024;

/// The request on whose behalf a tool, route or verifier runs.
#[derive(Clone, Copy)]
pub(crate) struct Supervisor<'a> {
    pub(crate) runtime: &'a Runtime,
    pub(crate) caller: &'a Caller,
    pub(crate) request_id: &'a RequestId,
    pub(crate) stop: &'a CancellationToken,
    pub(crate) progress: Option<&'a mpsc::Sender<Progress>>,
}

/// One call of a run, and all that executing it needs.
#[derive(Clone, Copy)]
pub(crate) struct CallInRun<'a> {
    pub(crate) id: CallId,
    /// The reads of one turn execute side by side, so each holds the lock only while it appends.
    pub(crate) run: &'a Mutex<RunWriter>,
    pub(crate) snapshot: &'a Snapshot,
    pub(crate) supervisor: Supervisor<'a>,
}

pub(crate) enum ToolError {
    /// The tool reported a failure, or never started.
    Failed(Error),
    /// The tool started, and then was cancelled, timed out or panicked.
    Aborted(Error),
}

impl ToolError {
    pub(crate) fn into_error(self) -> Error {
        let (Self::Failed(error) | Self::Aborted(error)) = self;
        error
    }
}

impl Supervisor<'_> {
    /// `source` labels the measurements that the code records.
    pub(crate) fn context(self, source: &str, time_limit: Duration) -> CallContext {
        CallContext {
            caller: self.caller.clone(),
            request_id: self.request_id.clone(),
            deadline: (Instant::now() + time_limit).into_std(),
            stop: self.stop.child_token(),
            telemetry: Telemetry::new(self.runtime.metrics.clone(), source),
            progress: self.progress.cloned(),
            effect: None,
            ledger: self.runtime.ledger.clone(),
        }
    }

    pub(super) fn context_for(self, call: &PlannedCall) -> CallContext {
        Supervisor { caller: &call.caller, ..self }
            .context(call.tool.spec.name(), call.tool.spec.security.timeout)
    }

    pub(crate) async fn run<T, F>(
        self,
        context: CallContext,
        work: impl FnOnce(CallContext) -> F + Send + 'static,
    ) -> Result<T, ToolError>
    where
        T: Send + 'static,
        F: Future<Output = Result<T, Error>> + Send + 'static,
    {
        let stop = context.stop.clone();
        let deadline = context.deadline;
        let is_write = context.effect.is_some();
        if stop.is_cancelled() {
            return Err(ToolError::Failed(cancelled()));
        }
        // However the call ends, tasks that the tool has spawned learn that it is over.
        let _cancel_on_return = stop.drop_guard_ref();
        let mut running = AssertUnwindSafe(async { work(context).await }).catch_unwind().boxed();
        let error = tokio::select! {
            // A tool that obeys the token fails with an error of its own, and the caller should not see that one.
            biased;
            () = stop.cancelled() => cancelled(),
            () = sleep_until(deadline.into()) => timed_out(),
            outcome = &mut running => return match outcome {
                Ok(Ok(output)) => Ok(output),
                Ok(Err(error)) if is_write => Err(ToolError::Failed(error)),
                Ok(Err(_)) if stop.is_cancelled() => Err(ToolError::Aborted(cancelled())),
                Ok(Err(_)) if deadline <= std::time::Instant::now() => Err(ToolError::Aborted(timed_out())),
                Ok(Err(error)) => Err(ToolError::Failed(error)),
                Err(_) => Err(ToolError::Aborted(Error::internal("the tool panicked"))),
            },
        };
        if !is_write {
            self.runtime.admission.work.spawn(timeout(GRACE, running));
            return Err(ToolError::Aborted(error));
        }
        // Wait a little for a write, because only its answer says whether it happened.
        stop.cancel();
        match timeout(GRACE, running).await {
            Ok(Ok(Ok(output))) => Ok(output),
            Ok(Ok(Err(own))) if *own.reason() != Reason::OUTCOME_UNKNOWN => Err(ToolError::Failed(error)),
            _ => Err(ToolError::Aborted(error)),
        }
    }
}

/// A tool's output, within the size limit and true to its schema.
pub(crate) struct CheckedOutput {
    pub(crate) result: LazyJson,
    pub(crate) undo: Option<LazyJson>,
}

impl CheckedOutput {
    /// The output schema does not describe the result of an undo, and an undo cannot itself be undone.
    pub(super) fn new(call: &PlannedCall, Output { result, undo }: Output) -> Result<Self, Error> {
        let result = LazyJson::from(result);
        let fits = match result.json().get().len() {
            ..=MAX_RESULT_BYTES if call.is_undo => return Ok(Self { result, undo: None }),
            ..=MAX_RESULT_BYTES => call.tool.output.check(&result),
            _ => Err(format!("it exceeds {MAX_RESULT_BYTES} bytes")),
        };
        let message = "The tool's result is too large or does not fit its schema, so it was withheld. Tell the operator.";
        fits.map_err(|mismatch| Error::new(Reason::INVALID_OUTPUT, message).with_cause(mismatch))?;
        Ok(Self { result, undo })
    }
}

fn timed_out() -> Error {
    Error::new(Reason::TIMEOUT, "The call ran past its time limit. Ask for less, or try again.")
}
