//! Asks a tool whether a write happened, after a crash or a timeout left that open.

use ambit_core::Error;
use ambit_store::Run;
use tokio_util::sync::CancellationToken;

use super::{
    approve::is_executable,
    authorize::{PlannedCall, RecordedCall, plan_recorded},
    supervise::{CallInRun, CheckedOutput, Supervisor, ToolError},
};
use crate::{
    definitions::{
        context::CallContext,
        effect::{Effect, Proof},
    },
    records::payloads::{ApprovalBasis, unreadable_payload},
};

/// A tool's [`Proof`], with its output checked.
pub(crate) enum Evidence {
    Happened(CheckedOutput),
    DidNotHappen,
    NotFound,
    None,
}

/// Cancelling the run does not stop this, because the run cannot end before it knows.
pub(crate) async fn prove(call: CallInRun<'_>) -> Result<Evidence, Error> {
    let (planned, effect) = plan_again(call, &*call.run.lock().await)?;
    let supervisor = Supervisor { stop: &CancellationToken::new(), ..call.supervisor };
    let context = CallContext { effect: Some(effect), ..supervisor.context_for(&planned) };
    let action = planned.plan.action.clone();
    let proof = supervisor.run(context, async move |context| action.prove(context).await).await;
    Ok(match proof.map_err(ToolError::into_error)? {
        Proof::Happened(output) => Evidence::Happened(CheckedOutput::new(&planned, output)?),
        Proof::DidNotHappen => Evidence::DidNotHappen,
        Proof::NotFound => Evidence::NotFound,
        Proof::None => Evidence::None,
    })
}

/// The rules decide only whether the write may be sent again in order to find out.
fn plan_again(call: CallInRun<'_>, run: &Run) -> Result<(PlannedCall, Effect), Error> {
    let caller = call.supervisor.caller;
    let planned = plan_recorded(call.snapshot, caller, RecordedCall::of(run, call.id)?, run.now())?;
    let write = run.state.calls().get(call.id.0).ok_or_else(unreadable_payload)?;
    let basis = write.hold.as_ref().and_then(|hold| run.payload::<ApprovalBasis>(hold.basis));
    let left_receipt_by_digest = || write.tool.as_ref().is_some_and(|tool| planned.tool.left_receipt(tool));
    let effect = Effect {
        may_resend: !run.state.is_cancelling() && is_executable(call.snapshot, caller, run, call.id),
        left_receipt: write.left_receipt.unwrap_or_else(left_receipt_by_digest),
        ..Effect::of(run, call.id, basis.map(|basis| basis.state))
    };
    Ok((planned, effect))
}
