//! What a driver holds, and how one of its steps can fail.

use std::sync::Arc;

use ambit_core::{Caller, Error, RequestId, run::CallId};
use ambit_store::{RunWriter, StoreError};
use tokio::sync::Mutex;
use tokio_util::sync::CancellationToken;

use crate::{
    definitions::snapshot::Snapshot,
    gate::supervise::{CallInRun, Supervisor},
    runtime::Runtime,
};

pub(crate) struct Driver {
    pub(crate) runtime: Arc<Runtime>,
    pub(crate) run: Mutex<RunWriter>,
    pub(crate) caller: Caller,
    pub(crate) request_id: RequestId,
    /// Fires when the run is cancelled, or the host's drain time is up.
    pub(crate) stop: CancellationToken,
}

/// One step of a run. Each takes the snapshot anew, so a reload applies to a running agent's next step.
pub(super) struct Step<'a> {
    pub(super) driver: &'a Driver,
    pub(super) snapshot: &'a Snapshot,
    /// Also fires when the run's time budget ends.
    pub(super) stop: &'a CancellationToken,
}

pub(super) enum StepError {
    /// The run ends with this error.
    Fatal(Error),
    /// The step was cancelled. The state machine decides what follows.
    Stopped,
    NotRecorded(StoreError),
}

impl From<Error> for StepError {
    fn from(error: Error) -> Self {
        Self::Fatal(error)
    }
}

impl From<StoreError> for StepError {
    fn from(error: StoreError) -> Self {
        Self::NotRecorded(error)
    }
}

impl Driver {
    /// For work that another replica can simply do again, and that therefore need not hold up a shutdown.
    pub(crate) async fn until_draining<T>(
        &self,
        stop: &CancellationToken,
        work: impl Future<Output = T>,
    ) -> Option<T> {
        self.runtime.admission.draining.run_until_cancelled(stop.run_until_cancelled(work)).await.flatten()
    }
}

impl Step<'_> {
    pub(super) fn supervisor(&self) -> Supervisor<'_> {
        let Driver { runtime, caller, request_id, .. } = self.driver;
        Supervisor { runtime, caller, request_id, stop: self.stop, progress: None }
    }

    pub(super) fn call(&self, id: CallId) -> CallInRun<'_> {
        CallInRun { id, run: &self.driver.run, snapshot: self.snapshot, supervisor: self.supervisor() }
    }
}
