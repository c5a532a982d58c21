//! Asks a tool whether someone may see the rows of another person's call that waits for approval.

use ambit_core::{Caller, Error};
use ambit_store::Run;
use tokio_util::sync::CancellationToken;

use super::{
    authorize::{RecordedCall, plan_recorded},
    supervise::{Supervisor, ToolError},
};
use crate::{
    records::{approval_view::ApprovalView, payloads::caller_of},
    runtime::Runtime,
};

/// It reads the database only if the viewer's roles alone do not settle that.
pub(crate) async fn sees_previewed_rows(
    runtime: &Runtime,
    viewer: &Caller,
    run: &Run,
    approval: &ApprovalView,
) -> Result<bool, Error> {
    let snapshot = runtime.snapshot();
    if !approval.may_hide_rows_from(viewer, &snapshot) {
        return Ok(true);
    }
    let planned = caller_of(run).and_then(|requester| {
        plan_recorded(&snapshot, &requester, RecordedCall::of(run, approval.id.call)?, run.now())
    });
    // A call that can no longer be planned can no longer be executed either.
    let Ok(planned) = planned else { return Ok(false) };
    let request_id = &run.state.acceptance().request_id;
    let supervisor =
        Supervisor { runtime, caller: viewer, request_id, stop: &CancellationToken::new(), progress: None };
    let context = supervisor.context(planned.tool.spec.name(), planned.tool.spec.security.timeout);
    let action = planned.plan.action;
    supervisor
        .run(context, async move |context| action.is_visible_to(context).await)
        .await
        .map_err(ToolError::into_error)
}
