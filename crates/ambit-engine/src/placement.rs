//! Where a run is driven: here, or by whichever replica takes its job.

use std::time::Duration;

use ambit_core::{Caller, Error, run::RunKind};
use ambit_store::Run;

use crate::{Engine, Slot, admission::too_many_runs};

pub(crate) enum Placement {
    /// Without a cluster, it may have to wait for its turn.
    Here(Slot),
    Elsewhere,
}

impl Engine {
    /// As in one process's queue, a tenant gets half of the places at most.
    pub(crate) async fn place_new(&self, run: &Run, caller: &Caller) -> Result<Placement, Error> {
        let placement = self.place(run, caller, None)?;
        if let (Placement::Elsewhere, Some(cluster)) = (&placement, self.ledger().cluster())
            && cluster.queued(caller.tenant()).await?
                >= self.admission().limits.queued_runs.div_ceil(2) as u64
        {
            return Err(too_many_runs());
        }
        Ok(placement)
    }

    /// `reserved` is a slot that has been waited for.
    pub(crate) fn place(
        &self,
        run: &Run,
        caller: &Caller,
        reserved: Option<Slot>,
    ) -> Result<Placement, Error> {
        let admission = self.admission();
        if self.ledger().cluster().is_none() {
            return admission.place_for_run(caller).map(Placement::Here);
        }
        admission.check_serving()?;
        // A direct call or an undo has someone waiting for its reply, and is made wherever it arrives.
        let is_for_workers = run.state.acceptance().kind == RunKind::Agent && !admission.limits.is_worker;
        if is_for_workers || self.leaves_to_its_like(run) {
            return Ok(Placement::Elsewhere);
        }
        let free = reserved.or_else(|| admission.runs.enter(caller.into())).filter(|slot| !slot.is_waiting());
        Ok(free.map_or(Placement::Elsewhere, Placement::Here))
    }

    /// In a rolling deploy, another replica may have what this one lacks. Once that time is up, the run fails here.
    fn leaves_to_its_like(&self, run: &Run) -> bool {
        !self.gate().has_definitions_of(&run.state) && overdue(run) < self.admission().limits.handover
    }
}

/// For how long it has had something to do, and nothing has happened.
pub(crate) fn overdue(run: &Run) -> Duration {
    let since = run.state.last_at().max(run.state.due_at().unwrap_or_default());
    run.now().duration_since(since).try_into().unwrap_or_default()
}
