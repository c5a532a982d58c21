//! Decides whether this process drives a run, or leaves it to whichever replica takes its job.

use std::{borrow::Cow, time::Duration};

use ambit_core::{
    Caller, Error,
    run::{ApprovalStatus, CallState, RunKind},
};
use ambit_store::Run;

use crate::{
    definitions::snapshot::Snapshot,
    gate::approve::is_executable,
    limits::{admission::too_many_runs, fair_semaphore::Permit},
    runtime::Runtime,
};

pub(crate) enum Placement {
    /// Without a cluster, the permit may still be queued.
    Here(Permit),
    Elsewhere,
}

/// Like [`place`], for a run that has not been committed yet and so can still be refused.
pub(crate) async fn place_new(runtime: &Runtime, run: &Run, caller: &Caller) -> Result<Placement, Error> {
    runtime.journal_quota.check(caller)?;
    let placement = place(runtime, run, caller, None)?;
    // As in a single process, one tenant gets at most half of the queue.
    if let (Placement::Elsewhere, Some(cluster)) = (&placement, runtime.ledger.cluster())
        && cluster.queued(caller.tenant()).await? >= runtime.admission.limits.queued_runs.div_ceil(2) as u64
    {
        return Err(too_many_runs());
    }
    runtime.journal_quota.charge(caller, run.payload_bytes());
    Ok(placement)
}

/// `reserved` is a permit that the caller has already waited for.
pub(super) fn place(
    runtime: &Runtime,
    run: &Run,
    caller: &Caller,
    reserved: Option<Permit>,
) -> Result<Placement, Error> {
    let admission = &runtime.admission;
    if runtime.ledger.cluster().is_none() {
        return admission.admit_run(caller).map(Placement::Here);
    }
    admission.check_serving()?;
    // A direct call or an undo has someone waiting for its response, so any replica makes it.
    let is_for_workers = run.state.acceptance().kind == RunKind::Agent && !admission.limits.is_worker;
    // In a rolling deploy, another replica may have the configuration that the run needs. If none takes the run within
    // the handover time, it fails here.
    let is_for_other_configuration =
        overdue(run) < admission.limits.handover && would_fail_under(&runtime.snapshot(), run, caller);
    if is_for_workers || is_for_other_configuration {
        return Ok(Placement::Elsewhere);
    }
    let permit = reserved.or_else(|| admission.runs.try_enqueue(caller.into()));
    Ok(permit.filter(|permit| !permit.is_waiting()).map_or(Placement::Elsewhere, Placement::Here))
}

fn would_fail_under(snapshot: &Snapshot, run: &Run, caller: &Caller) -> bool {
    if !snapshot.has_definitions_of(&run.state) {
        return true;
    }
    // If this file is the newer one, a key or permission that it lacks was revoked, and that applies at once.
    if !snapshot.age.is_some_and(|age| age.may_be_older_than(run.state.acceptance()))
        || run.state.is_cancelling()
    {
        return false;
    }
    let has_same_key = matches!(snapshot.api_keys.confirm(caller), Ok(Cow::Borrowed(_)));
    let agent = run.state.pins().and_then(|pins| snapshot.agents.get(&pins.agent));
    let mut approved = run.state.open_calls().filter(|(_, call)| is_approved(call));
    !has_same_key
        || agent.is_some_and(|agent| agent.check_may_start(caller).is_err())
        || approved.any(|(id, _)| !is_executable(snapshot, caller, run, id))
}

pub(crate) fn is_approved(call: &CallState) -> bool {
    call.hold.as_ref().is_some_and(|hold| hold.status() == ApprovalStatus::Approved)
}

/// How long the run has had work to do without anything happening.
pub(super) fn overdue(run: &Run) -> Duration {
    let since = run.state.last_at().max(run.state.due_at().unwrap_or_default());
    run.now().duration_since(since).try_into().unwrap_or_default()
}
