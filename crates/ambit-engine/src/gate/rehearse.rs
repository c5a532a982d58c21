//! Looks at the steps of an undo before it is made.

use std::sync::Arc;

use ambit_core::{Caller, Error, run::CallId};
use ambit_store::Run;
use tokio_util::sync::CancellationToken;

use super::{
    approve::preview,
    authorize::{Denied, RecordedCall, authorize_recorded},
    outcome::Outcome,
    supervise::{CallInRun, Supervisor, ToolError},
};
use crate::{definitions::preview::Preview, records::ids::new_request_id, runtime::Runtime};

/// Authorizes the reversal of each of these writes, and previews it. A later step may need the earlier ones to have
/// been made, so only the first one's failure counts.
pub(crate) async fn preview_undo(
    runtime: &Runtime,
    caller: &Caller,
    run: &Run,
    writes: &[CallId],
) -> Result<Vec<Preview>, Error> {
    let snapshot = runtime.snapshot();
    let stop = CancellationToken::new();
    let supervisor =
        Supervisor { runtime, caller, request_id: &new_request_id(), stop: &stop, progress: None };
    let _permit = runtime.admission.admit_call(caller, &stop).await?;
    let mut previews = Vec::new();
    for (position, write) in writes.iter().enumerate() {
        let step = authorize_recorded(&snapshot, caller, RecordedCall::reversing(run, *write)?, run.now());
        match preview(step.map_err(Denied::into_error)?.call(), supervisor).await {
            Ok(previewed) => previews.push(previewed.preview),
            Err(error) if position == 0 => return Err(error),
            Err(_) => {}
        }
    }
    Ok(previews)
}

/// Tries all the steps without committing them, so that the real undo does not stop halfway.
pub(super) async fn rehearse_undo(run: &Run, call: CallInRun<'_>) -> Result<(), Outcome> {
    let CallInRun { snapshot, supervisor, .. } = call;
    let mut steps = Vec::new();
    for id in (0..run.state.calls().len()).map(CallId) {
        steps.push(authorize_recorded(snapshot, supervisor.caller, RecordedCall::of(run, id)?, run.now())?);
    }
    let actions: Arc<[_]> = steps.iter().map(|step| step.plan().action.clone()).collect();
    for (position, step) in steps.iter().enumerate() {
        let action = step.plan().action.clone();
        let actions = actions.clone();
        let work = async move |context| action.rehearse(&actions, position, context).await;
        supervisor.run(supervisor.context_for(step.call()), work).await.map_err(ToolError::into_error)?;
    }
    Ok(())
}
