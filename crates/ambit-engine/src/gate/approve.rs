//! Holds a call for approval, and later checks that the approval still covers it.

use ambit_core::{
    Caller, Error, Reason, json_size,
    run::{ApprovalStatus, CallId, CallKind, EventKind, Hold},
};
use ambit_store::Run;
use serde_json::Value;

use super::{
    authorize::{Authorized, PlannedCall, RecordedCall, authorize_recorded},
    outcome::Outcome,
    supervise::{CallInRun, Supervisor, ToolError},
};
use crate::{
    definitions::{
        preview::{Preview, PreviewedCall, RowOperation, RowPreview},
        snapshot::Snapshot,
        tool::Plan,
    },
    records::payloads::{ApprovalBasis, ApprovalPreview, unreadable_payload},
};

const MAX_PREVIEW_BYTES: usize = 4 * 1024 * 1024;
/// A change set may exceed that, while its rows take no more than this on average.
const PREVIEW_BYTES_PER_ROW: usize = 2048;

pub(super) enum Approval {
    NotNeeded,
    /// `previewed` is the state of the target that the approvers saw.
    Granted {
        previewed: Value,
    },
    /// The call is a dry run, or nobody has been asked to approve it yet.
    NeedsPreview,
}

pub(super) fn check_approval(
    authorized: &Authorized,
    run: &Run,
    call: CallInRun<'_>,
) -> Result<Approval, Error> {
    let recorded = run.state.calls().get(call.id.0).ok_or_else(unreadable_payload)?;
    call.snapshot.writes.check(recorded.kind)?;
    match &recorded.hold {
        _ if recorded.kind == CallKind::Preview => Ok(Approval::NeedsPreview),
        Some(hold) => approved_state(authorized, hold, run).map(|previewed| Approval::Granted { previewed }),
        None if authorized.requirements().is_empty() => Ok(Approval::NotNeeded),
        None => Ok(Approval::NeedsPreview),
    }
}

/// Whether a recorded call could be executed under this snapshot, with the approval that it has, if any.
pub(crate) fn is_executable(snapshot: &Snapshot, caller: &Caller, run: &Run, id: CallId) -> bool {
    let authorized = RecordedCall::of(run, id)
        .ok()
        .and_then(|call| authorize_recorded(snapshot, caller, call, run.now()).ok());
    authorized.zip(run.state.calls().get(id.0)).is_some_and(|(authorized, call)| {
        snapshot.writes.check(call.kind).is_ok()
            && match &call.hold {
                Some(hold) => approved_state(&authorized, hold, run).is_ok(),
                None => authorized.requirements().is_empty(),
            }
    })
}

/// Returns the state that was previewed. Fails if the rules now want more approvers, or the call would do something else.
fn approved_state(authorized: &Authorized, hold: &Hold, run: &Run) -> Result<Value, Error> {
    let ApprovalBasis { arguments, state, binding, .. } =
        run.payload(hold.basis).ok_or_else(unreadable_payload)?;
    let plan = authorized.plan();
    let shown = || run.payload::<ApprovalPreview>(hold.preview).unwrap_or_default().preview.into_value();
    let has_every_approver = hold.status() == ApprovalStatus::Approved
        && authorized.requirements().iter().all(|requirement| hold.requirements.contains(requirement));
    // Another version of Ambit may have put the members in another order.
    let has_same_arguments = arguments.get() == authorized.call().arguments_json().get()
        || serde_json::from_str::<Value>(arguments.get()).is_ok_and(|approved| approved == plan.arguments);
    let is_same_effect = has_same_arguments
        && binding.is_none_or(|bound| Some(bound) == plan.action.binding())
        && plan.action.is_as_shown(&shown);
    let message = "The rules, the configuration or Ambit's version have changed since this was approved, so nothing was changed. Propose it again.";
    (has_every_approver && is_same_effect)
        .then_some(state)
        .ok_or_else(|| Error::new(Reason::STALE_PREVIEW, message))
}

/// Previews the call, and records that as the result of a dry run or as a request for approval.
pub(super) async fn record_preview(authorized: &Authorized, call: CallInRun<'_>) -> Result<Outcome, Outcome> {
    let planned = authorized.call();
    let PreviewedCall { preview, restricted, state } = preview(planned, call.supervisor).await?;
    let audience = planned.audience();
    let mut run = call.run.lock().await;
    if run.state.calls().get(call.id.0).is_some_and(|call| call.kind == CallKind::Preview) {
        let preview = run.keep(&preview)?;
        run.record(EventKind::ToolCallPreviewed {
            call: call.id,
            preview,
            audience,
            reads: planned.reads(),
        })?;
        return Ok(Outcome::Previewed);
    }
    let Plan { resources, action, .. } = &planned.plan;
    let deletes_for_good = |row: &RowPreview| row.operation == RowOperation::Delete && !row.soft;
    let undoable = !planned.is_undo
        && match preview.rows() {
            [] => planned.tool.features.undoes,
            rows => !rows.iter().any(deletes_for_good),
        };
    let requested = EventKind::ApprovalRequested {
        call: call.id,
        requirements: authorized.requirements().into(),
        expires_at: run.now().saturating_add(call.snapshot.writes.approval_time).map_err(Error::internal)?,
        preview: run.keep(&ApprovalPreview {
            preview: preview.into(),
            restricted,
            rows: planned.tool.row_audience(resources),
            reason: action.stated_reason().map(Into::into),
            undoable: planned.tool.spec.security.risk.changes_state().then_some(undoable),
        })?,
        basis: run.keep(&ApprovalBasis {
            arguments: planned.arguments_json(),
            state,
            binding: action.binding(),
            resolution: planned.resolution.clone(),
        })?,
        audience,
    };
    run.record(requested)?;
    Ok(Outcome::AwaitingApproval)
}

/// If the tool gives no preview, approvers are shown the arguments.
pub(super) async fn preview(call: &PlannedCall, supervisor: Supervisor<'_>) -> Result<PreviewedCall, Error> {
    let action = call.plan.action.clone();
    let given = supervisor
        .run(supervisor.context_for(call), async move |context| action.preview(context).await)
        .await
        .map_err(ToolError::into_error)?;
    let previewed =
        given.unwrap_or_else(|| Preview::Arguments { arguments: call.plan.arguments.clone() }.into());
    let room = MAX_PREVIEW_BYTES.max(previewed.preview.rows().len() * PREVIEW_BYTES_PER_ROW);
    if json_size(&(&previewed.preview, &previewed.state)) > room {
        let message = "The preview exceeds 4 MiB, so nobody could read it. Change less at once.";
        return Err(Error::new(Reason::INVALID_OUTPUT, message));
    }
    Ok(previewed)
}
