//! Direct calls: one tool call, whose caller waits for the result. Each is recorded as a run without a model.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use ambit_core::{
    Caller, Error, IdempotencyKey, Seen,
    run::{CallId, CallKind, RunKind, Status},
    text::prefix,
};
use ambit_store::{RequestKeys, Run, RunWriter, StoreError};
use serde_json::{Value, json};
use tokio::sync::Mutex;
use tracing::Instrument;

use super::{
    call_request::{CallReply, CallRequest, Refusal},
    idempotency::{IdempotencyCheck, check_idempotency},
};
use crate::{
    definitions::{
        capability::{Route, RouteInput},
        model::ToolCall,
    },
    gate::{
        authorize::authorize_by_name,
        execute::{execute, watch_for_cancellation},
        explain::{Explanation, explain},
        outcome::{Outcome, outcome_unknown},
        supervise::{CallInRun, Supervisor, ToolError},
    },
    limits::admission::cancelled,
    records::{
        append::{AppendError, advance, record_request, retry_on_conflict},
        approval_view::ApprovalView,
        ids::new_run_id,
        payloads::Repetition,
        viewer::{Permission, Viewer},
    },
    run::scheduler::wait_until_idle,
    runtime::Runtime,
    telemetry::spans::{call_ended, log_error, tool_span},
};

/// How much of a refused call's arguments the journal keeps, so that refusals cannot fill it.
const MAX_REFUSED_BYTES: usize = 2048;
const ROUTE_TIME: Duration = Duration::from_secs(30);
const THE_CALL: CallId = CallId(0);

#[derive(Clone, Copy)]
pub struct Calls<'a>(pub(super) &'a Arc<Runtime>);

/// A direct call whose record is durable, or may be.
enum DirectCall {
    /// An earlier request had the same idempotency key.
    Repeated(Box<Run>),
    Made {
        run: Box<RunWriter>,
        outcome: Outcome,
    },
}

impl Calls<'_> {
    /// Authorizes and executes one call, and returns once its outcome is durable.
    ///
    /// Dropping the future cancels the call. It is still recorded, because it runs in a task of its own.
    pub async fn call(self, request: CallRequest) -> Result<CallReply, Refusal> {
        self.call_repeating(request, None).await
    }

    pub(super) async fn call_repeating(
        self,
        request: CallRequest,
        repeats: Option<Box<Repetition>>,
    ) -> Result<CallReply, Refusal> {
        let runtime = self.0.clone();
        let arrived = Instant::now();
        let tool = runtime.snapshot().registry.label(&request.tool).to_owned();
        let span = tool_span(&tool, &request.request_id);
        let request_id = request.request_id.clone();
        let work = |request: CallRequest| async move {
            let reply = match admit_and_make(&runtime, &request, repeats.as_deref()).await {
                Ok(call) => call.into_reply(request),
                Err(error) => Err(Refusal { error, request_id: request.request_id, run_id: None }),
            };
            call_ended(&runtime.metrics, &tool, reply.as_ref().err().map(|refusal| &refusal.error), arrived);
            reply
        };
        let ended = self.spawn(request, |request| work(request).instrument(span)).await;
        ended.unwrap_or_else(|error| Err(Refusal { error, request_id, run_id: None }))
    }

    /// A head calls this before it handles a request. Under load, it makes calls cheaper by having them start together.
    pub async fn gather_requests(self) {
        self.0.admission.gather_requests().await;
    }

    /// How a call would be decided. It changes and records nothing.
    pub async fn explain(self, caller: &Caller, tool: &str, arguments: Value) -> Result<Explanation, Error> {
        self.explain_after(Seen::NOTHING, caller, tool, arguments).await
    }

    /// Like [`Self::explain`], for a call in a run that has seen this.
    pub async fn explain_after(
        self,
        seen: &Seen,
        caller: &Caller,
        tool: &str,
        arguments: Value,
    ) -> Result<Explanation, Error> {
        explain(self.0, caller, tool, arguments, seen).await
    }

    /// Runs a capability's route under the same limits as a call. No rule applies to it, and it leaves no record.
    pub async fn call_route(
        self,
        route: &Route,
        input: RouteInput,
        request: CallRequest,
    ) -> Result<Value, Error> {
        let runtime = self.0.clone();
        let handler = route.handler.clone();
        let work = |request: CallRequest| async move {
            let CallRequest { caller, request_id, cancel: stop, .. } = &request;
            let _permit = runtime.admission.admit_call(caller, stop).await?;
            let supervisor = Supervisor { runtime: &runtime, caller, request_id, stop, progress: None };
            let context = supervisor.context(&request.tool, ROUTE_TIME);
            supervisor
                .run(context, move |context| handler(input, context))
                .await
                .map_err(ToolError::into_error)
        };
        self.spawn(request, |request| work(request).in_current_span()).await?.inspect_err(log_error)
    }

    /// Runs the work in a task that a shutdown waits for. The request's `cancel` then also fires if this future is
    /// dropped, or the drain time is up.
    async fn spawn<F>(
        self,
        mut request: CallRequest,
        work: impl FnOnce(CallRequest) -> F,
    ) -> Result<F::Output, Error>
    where
        F: Future<Output: Send> + Send + 'static,
    {
        let stop = self.0.admission.halt.child_token();
        let cancelled = std::mem::replace(&mut request.cancel, stop.clone());
        let stop_if_dropped = stop.drop_guard();
        let mut task = self.0.admission.work.spawn(Box::pin(work(request)));
        let ended = cancelled.run_until_cancelled(&mut task).await;
        drop(stop_if_dropped);
        self.0.admission.end_stage().await;
        match ended {
            Some(ended) => ended,
            None => task.await,
        }
        .map_err(Error::internal)
    }
}

/// After an error, nothing has happened and nothing is recorded.
async fn admit_and_make(
    runtime: &Arc<Runtime>,
    request: &CallRequest,
    repeats: Option<&Repetition>,
) -> Result<DirectCall, Error> {
    let _permit = runtime.admission.admit_call(&request.caller, &request.cancel).await?;
    runtime.admission.end_stage().await;
    retry_on_conflict(|| async {
        let Some(key) = request.idempotency_key.as_ref().filter(|_| !request.dry_run) else {
            return make(runtime, request, repeats, None).await;
        };
        Box::pin(make_unless_repeated(runtime, request, repeats, key)).await
    })
    .await
}

async fn make_unless_repeated(
    runtime: &Arc<Runtime>,
    request: &CallRequest,
    repeats: Option<&Repetition>,
    key: &IdempotencyKey,
) -> Result<DirectCall, AppendError> {
    let route = format!("/tools/{}", request.tool);
    let arguments = if request.arguments.is_null() { &json!({}) } else { &request.arguments };
    match check_idempotency(&runtime.ledger, Viewer::Caller(&request.caller), &route, Some(key), arguments)
        .await?
    {
        IdempotencyCheck::New(key) => make(runtime, request, repeats, key).await,
        IdempotencyCheck::Repeated(run) if run.state.status() == Status::Running => {
            let first_request = wait_until_idle(runtime, Viewer::Host, &run.id);
            request.cancel.run_until_cancelled(first_request).await.ok_or_else(cancelled)??;
            Ok(DirectCall::Repeated(
                runtime.reader.open(Viewer::Host, &run.id, Permission::Read).await?.into(),
            ))
        }
        IdempotencyCheck::Repeated(run) => Ok(DirectCall::Repeated(run)),
    }
}

/// A read is committed once, at its end. A write is also committed before it is sent.
async fn make(
    runtime: &Runtime,
    request: &CallRequest,
    repeats: Option<&Repetition>,
    key: Option<RequestKeys>,
) -> Result<DirectCall, AppendError> {
    let CallRequest { caller, tool, arguments, request_id, cancel: stop, .. } = request;
    let Runtime { ledger, journal_quota, admission, .. } = runtime;
    journal_quota.check(caller)?;
    let snapshot = runtime.snapshot();
    let seen = repeats.map_or(Seen::NOTHING, |repetition| &repetition.origin.seen);
    let authorized = authorize_by_name(&snapshot, caller, tool, arguments.clone(), None, seen, ledger.now());
    admission.end_stage().await;

    let mut run = snapshot.begin_run(ledger, new_run_id(), RunKind::Direct, caller, request_id.clone())?;
    let recorded = if authorized.is_ok() { arguments.clone() } else { truncated(arguments) };
    let kind = request.dry_run.then_some(CallKind::Preview);
    record_request(
        &mut run,
        ToolCall::new(tool, recorded),
        snapshot.registry.get(tool).map(AsRef::as_ref),
        kind,
        repeats.cloned(),
    )?;
    run.bind(key);

    let mut outcome = match authorized {
        Err(denied) => Outcome::from(denied).record_error(&mut run, THE_CALL),
        Ok(authorized) => {
            let shared = Mutex::new(run);
            let supervisor =
                Supervisor { runtime, caller, request_id, stop, progress: request.progress.as_ref() };
            let outcome = tokio::select! {
                biased;
                outcome = execute(authorized, CallInRun { id: THE_CALL, run: &shared, snapshot: &snapshot, supervisor }) => outcome,
                Err(lost) = watch_for_cancellation(ledger, &shared, stop) => Outcome::NotRecorded(lost),
            };
            run = shared.into_inner();
            outcome
        }
    };
    admission.end_stage().await;
    if !matches!(outcome, Outcome::NotRecorded(_))
        && let Err(error) = finish(&mut run).await
    {
        outcome = Outcome::NotRecorded(error);
    }
    journal_quota.charge(caller, run.payload_bytes());
    match outcome {
        Outcome::NotRecorded(error) if !may_have_committed(&run, &error) => Err(error.into()),
        outcome => Ok(DirectCall::Made { run: run.into(), outcome }),
    }
}

fn truncated(arguments: &Value) -> Value {
    let whole = arguments.to_string();
    if whole.len() <= MAX_REFUSED_BYTES {
        return arguments.clone();
    }
    json!({ "truncated": true, "bytes": whole.len(), "start": prefix(&whole, MAX_REFUSED_BYTES / 2) })
}

async fn finish(run: &mut RunWriter) -> Result<(), StoreError> {
    advance(run)?;
    run.commit().await?;
    // The commit may have found a request to cancel, which can end a run that was about to wait.
    advance(run)?;
    run.commit().await
}

/// If a write's intent may be in the journal, whichever process finds it will make the write. So the caller must not be
/// told to retry.
fn may_have_committed(run: &RunWriter, error: &StoreError) -> bool {
    let has_intent = run.state.direct_call().is_some_and(|call| call.is_unsettled_write());
    run.committed() > 0 || (has_intent && matches!(error, StoreError::Unconfirmed(_)))
}

impl DirectCall {
    fn into_reply(self, CallRequest { tool, request_id, .. }: CallRequest) -> Result<CallReply, Refusal> {
        let (run, outcome) = match self {
            Self::Made { run, outcome } => (run, outcome),
            Self::Repeated(run) => {
                return CallReply::of(&run, ApprovalView::of(&run, THE_CALL).map(ApprovalView::undecided));
            }
        };
        let run_id = run.id.clone();
        let error = match outcome {
            Outcome::Completed(result) => {
                return Ok(CallReply {
                    tool,
                    request_id,
                    run_id,
                    status: Status::Completed,
                    result,
                    approval: None,
                    preview: None,
                });
            }
            Outcome::Previewed | Outcome::AwaitingApproval | Outcome::Interrupted => {
                return CallReply::of(&run, ApprovalView::of(&run, THE_CALL));
            }
            Outcome::Denied { error, .. } | Outcome::Failed(error) | Outcome::Unknown(error) => error,
            Outcome::NotRecorded(error) => outcome_unknown(&error.into()),
        };
        Err(Refusal { error, request_id, run_id: Some(run_id) })
    }
}
