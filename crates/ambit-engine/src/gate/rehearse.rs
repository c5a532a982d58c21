//! Tries all the steps of an undo without committing them, so that the real undo does not stop halfway.

use std::sync::Arc;

use ambit_core::run::CallId;
use ambit_store::Run;

use super::{
    authorize::{RecordedCall, authorize_recorded},
    outcome::Outcome,
    supervise::{CallInRun, ToolError},
};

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
