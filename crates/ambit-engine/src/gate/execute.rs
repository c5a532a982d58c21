//! Executes an authorized call: budget, approval, intent, the tool's action, and the record of its outcome.

use std::{convert::Infallible, time::Duration};

use ambit_core::{
    Error, ErrorCode, Reason,
    run::{CallId, EventKind, RunKind},
};
use ambit_store::{Ledger, Run, RunWriter, StoreError};
use futures_util::{FutureExt, future::try_join};
use serde_json::{Value, json};
use tokio::{
    sync::{Mutex, MutexGuard, mpsc},
    time::sleep,
};
use tokio_util::sync::CancellationToken;

use super::{
    approve::{Approval, check_approval, record_preview},
    authorize::{Authorized, PlannedCall},
    outcome::{Outcome, outcome_unknown},
    prove::{Evidence, prove},
    rehearse::rehearse_undo,
    resolve::resolved,
    supervise::{CallInRun, CheckedOutput, ToolError},
};
use crate::{
    definitions::{
        context::CallContext,
        effect::{Effect, Output, PrepareRequest},
    },
    limits::admission::cancelled,
    records::{append::record_result, payloads::AuthorizedPlan},
};

const APPROVAL_SPENT: Reason = Reason::new(ErrorCode::Conflict, "approval_spent");
/// Most calls are over before this, and so pay nothing for watching the journal.
const WATCH_AFTER: Duration = Duration::from_millis(100);

/// Appends the call's outcome to its run. The caller commits it.
pub(crate) async fn execute(authorized: Authorized, call: CallInRun<'_>) -> Outcome {
    let output = match run_stages(authorized, call).await {
        // The write may still be on its way, so only proof that it has arrived settles anything.
        Err(Outcome::Unknown(_)) if let Ok(Evidence::Happened(output)) = Box::pin(prove(call)).await => {
            Ok(output)
        }
        output => output,
    };
    let mut run = call.run.lock().await;
    match output {
        Ok(CheckedOutput { result, undo }) => record_result(&mut run, call.id, &result, undo.as_ref())
            .map_or_else(Outcome::NotRecorded, |()| Outcome::Completed(result)),
        Err(Outcome::Failed(error)) if is_interrupted_by_shutdown(&error, &run, call) => Outcome::Interrupted,
        Err(outcome) => outcome.record_error(&mut run, call.id),
    }
}

async fn run_stages(authorized: Authorized, call: CallInRun<'_>) -> Result<CheckedOutput, Outcome> {
    let authorized = &resolved(authorized, call).await?;
    let planned = authorized.call();
    // The lock is held until the intent is recorded, so that no other call can take this one's share of the budget.
    let run = call.run.lock().await;
    run.state.check_call_budget(&planned.tool.spec)?;
    let previewed = match check_approval(authorized, &run, call)? {
        Approval::NotNeeded => None,
        Approval::Granted { previewed } => Some(previewed),
        Approval::NeedsPreview => {
            drop(run);
            return Err(Box::pin(record_preview(authorized, call)).await?);
        }
    };
    if call.id == CallId(0) && run.state.reversal().is_some_and(|undo| undo.reverses.len() > 1) {
        Box::pin(rehearse_undo(&run, call)).await?;
    }
    let effect = record_intent(authorized, previewed, run, call.id).await?;
    let admission = &call.supervisor.runtime.admission;
    admission.end_stage().await;
    let output = run_action(planned, effect, call).await?;
    admission.end_stage().await;
    CheckedOutput::new(planned, output).map_err(|error| without_usable_answer(planned, error))
}

/// A write's intent is durable before the write starts. A read's is committed along with its result.
async fn record_intent(
    authorized: &Authorized,
    previewed: Option<Value>,
    mut run: MutexGuard<'_, RunWriter>,
    call: CallId,
) -> Result<Option<Effect>, Outcome> {
    let PlannedCall { tool, plan, resolution, .. } = authorized.call();
    let is_write = tool.spec.security.risk.changes_state();
    let requested = run.state.calls().get(call.0).and_then(|call| call.tool.as_ref()).map(|tool| tool.digest);
    let plan = run.keep(&AuthorizedPlan {
        arguments: authorized.call().arguments_json(),
        resources: &plan.resources,
        binding: plan.action.binding(),
        resolution: resolution.as_ref(),
    })?;
    run.record(EventKind::ToolCallAllowed {
        call,
        rules: authorized.rules().into(),
        audience: authorized.call().audience(),
        registration: Some(tool.reference.digest).filter(|digest| Some(*digest) != requested),
        receipt: is_write.then_some(tool.features.leaves_receipts),
        plan: Some(plan),
        reads: authorized.call().reads(),
    })?;
    if is_write {
        run.commit().await?;
    }
    // The commit may have found a cancellation that was requested before the intent.
    if run.state.is_cancelling() {
        return Err(Outcome::Failed(cancelled()));
    }
    Ok(is_write.then(|| Effect::of(&run, call, previewed)))
}

async fn run_action(
    planned: &PlannedCall,
    effect: Option<Effect>,
    call: CallInRun<'_>,
) -> Result<Output, Outcome> {
    let action = planned.plan.action.clone();
    let work = async move |context| action.run(context).await;
    let context = call.supervisor.context_for(planned);
    let was_approved = effect.as_ref().is_some_and(|effect| effect.previewed.is_some());
    let output = match effect {
        None => call.supervisor.run(context, work).await,
        Some(effect) => {
            let (recorder, requests) = mpsc::channel(1);
            let call_ended = context.stop.clone();
            let context =
                CallContext { effect: Some(Effect { recorder: Some(recorder), ..effect }), ..context };
            let writing = call.supervisor.run(context, work).map(Ok);
            try_join(writing, record_preparations(requests, &call_ended, call)).await?.0
        }
    };
    output.map_err(|error| match error {
        ToolError::Failed(error)
            if was_approved && error.code().is_retryable() && *error.reason() != Reason::CANCELLED =>
        {
            Outcome::Failed(approval_spent(&error))
        }
        ToolError::Failed(error) if *error.reason() != Reason::OUTCOME_UNKNOWN => Outcome::Failed(error),
        error => without_usable_answer(planned, error.into_error()),
    })
}

/// Serves [`Effect::prepare`] until the call ends. A commit that has begun is never abandoned, so that the run's
/// writer always knows what is durable.
async fn record_preparations(
    mut requests: mpsc::Receiver<PrepareRequest>,
    call_ended: &CancellationToken,
    call: CallInRun<'_>,
) -> Result<(), StoreError> {
    while let Some(request) = call_ended.run_until_cancelled(requests.recv()).await.flatten() {
        let mut run = call.run.lock().await;
        let prepared = run.keep(&request.prepared)?;
        run.record(EventKind::WritePrepared { call: call.id, prepared })?;
        run.commit().await?;
        // If the tool has stopped waiting, it rolls back.
        let _ = request.recorded.send(());
    }
    Ok(())
}

/// A read has then simply failed, but a write may have happened.
fn without_usable_answer(call: &PlannedCall, error: Error) -> Outcome {
    if call.tool.spec.security.risk.changes_state() {
        Outcome::Unknown(outcome_unknown(&error))
    } else {
        Outcome::Failed(error)
    }
}

/// Nobody resumes a direct call, so its caller is told that it was cancelled.
fn is_interrupted_by_shutdown(error: &Error, run: &Run, call: CallInRun<'_>) -> bool {
    *error.reason() == Reason::CANCELLED
        && call.supervisor.runtime.admission.halt.is_cancelled()
        && run.state.acceptance().kind != RunKind::Direct
        && !run.state.calls().get(call.id.0).is_some_and(|call| call.is_unsettled_write())
}

/// An approval is good for one attempt, so a retryable error must not invite the approver to try again.
fn approval_spent(cause: &Error) -> Error {
    let reason = cause.reason().as_str();
    let message = format!(
        "The approved write could not be made ({reason}), and nothing was changed. Propose it again."
    );
    Error::new(APPROVAL_SPENT, message)
        .with_details(json!({ "cause": reason }))
        .with_cause(cause.cause().unwrap_or(cause.message()))
}

/// Fires `stop` when any process asks to cancel the run. It returns only if another process has taken the run over.
pub(crate) async fn watch_for_cancellation(
    ledger: &Ledger,
    run: &Mutex<RunWriter>,
    stop: &CancellationToken,
) -> Result<Infallible, StoreError> {
    loop {
        sleep(WATCH_AFTER).await;
        let mut run = run.lock().await;
        // The journal alone may not report a request that this same process has appended.
        let mut subscription = ledger.subscribe(&run.id);
        if let Err(StoreError::Conflict) = Box::pin(run.catch_up()).await {
            return Err(StoreError::Conflict);
        }
        if run.state.is_cancelling() {
            stop.cancel();
        }
        let length = run.committed();
        drop(run);
        // If the journal is down, the next commit reports that.
        let _ = subscription.wait_for_append(length).await;
    }
}
