//! Has a tool read what its plan depends on, and authorizes the plan that results.

use ambit_core::Error;

use super::{
    authorize::{Authorized, PlanInput, RecordedCall, authorize_recorded},
    outcome::Outcome,
    supervise::{CallInRun, Supervisor, ToolError},
};
use crate::definitions::lazy_json::LazyJson;

/// Any other call is returned as it is.
pub(super) async fn resolved(authorized: Authorized, call: CallInRun<'_>) -> Result<Authorized, Outcome> {
    let Some(found) = resolution(&authorized, call.supervisor).await? else { return Ok(authorized) };
    let run = call.run.lock().await;
    let mut recorded = RecordedCall::of(&run, call.id)?;
    recorded.input = Some(PlanInput::Resolution(found));
    let authorized = authorize_recorded(call.snapshot, call.supervisor.caller, recorded, run.now())?;
    match authorized.plan().action.is_unresolved() {
        true => Err(Error::internal("the tool's resolved plan is unresolved").into()),
        false => Ok(authorized),
    }
}

/// `None` if the call has nothing to resolve.
pub(super) async fn resolution(
    authorized: &Authorized,
    supervisor: Supervisor<'_>,
) -> Result<Option<LazyJson>, Error> {
    if !authorized.plan().action.is_unresolved() {
        return Ok(None);
    }
    let action = authorized.plan().action.clone();
    let work = async move |context| action.resolve(context).await;
    let found = Box::pin(supervisor.run(supervisor.context_for(authorized.call()), work)).await;
    found.map(Some).map_err(ToolError::into_error)
}
