//! Whether work may begin, and waiting for what has.

use std::{num::NonZeroUsize, time::Duration};

use ambit_core::{Caller, Error, ErrorCode, Reason};
use parking_lot::Mutex;
use serde::Serialize;
use tokio::time::timeout;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::{
    gate::cancelled,
    slots::{Slot, Slots},
};

const QUEUE_FULL: Reason = Reason::new(ErrorCode::Busy, "queue_full");
const NOT_SERVING: Reason = Reason::new(ErrorCode::NotReady, "not_serving");
const MAX_QUEUE_WAIT: Duration = Duration::from_secs(10);
/// For calls that were cut short to be recorded, and for their tools to tidy up.
const LAST_WAIT: Duration = Duration::from_secs(3);

#[derive(Debug, Clone, Copy)]
pub struct Limits {
    pub concurrent_calls: NonZeroUsize,
    pub queued_calls: usize,
    pub concurrent_runs: NonZeroUsize,
    pub queued_runs: usize,
    /// How long a shutdown lets calls go on.
    pub drain: Duration,
    /// Otherwise agents' runs, and all that is scheduled, are left to other replicas.
    pub is_worker: bool,
    /// How long a run whose definitions this process lacks is left to other replicas.
    pub handover: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            concurrent_calls: const { NonZeroUsize::new(128).unwrap() },
            queued_calls: 1024,
            concurrent_runs: const { NonZeroUsize::new(256).unwrap() },
            queued_runs: 4096,
            drain: Duration::from_secs(10),
            is_worker: true,
            handover: Duration::from_mins(1),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    Starting,
    Ready,
    Draining,
    Stopped,
}

pub(crate) struct Admission {
    phase: Mutex<Phase>,
    pub(crate) slots: Slots,
    pub(crate) runs: Slots,
    pub(crate) work: TaskTracker,
    /// Fires when starting is over, however it went.
    pub(crate) started: CancellationToken,
    /// Fires when a shutdown begins.
    pub(crate) draining: CancellationToken,
    /// The parent of every call's signal to stop.
    pub(crate) halt: CancellationToken,
    pub(crate) limits: Limits,
}

impl Admission {
    pub(crate) fn new(limits: Limits, phase: Phase) -> Self {
        let admission = Self {
            phase: Mutex::new(Phase::Starting),
            started: CancellationToken::new(),
            slots: Slots::new(limits.concurrent_calls.get(), limits.queued_calls),
            runs: Slots::new(limits.concurrent_runs.get(), limits.queued_runs),
            work: TaskTracker::new(),
            draining: CancellationToken::new(),
            halt: CancellationToken::new(),
            limits,
        };
        admission.advance(phase);
        admission
    }

    pub(crate) fn phase(&self) -> Phase {
        *self.phase.lock()
    }

    /// Phases never go back.
    pub(crate) fn advance(&self, to: Phase) {
        let mut phase = self.phase.lock();
        *phase = to.max(*phase);
        if *phase >= Phase::Ready {
            self.started.cancel();
        }
        if *phase >= Phase::Draining {
            self.draining.cancel();
        }
    }

    /// For a task of [`Self::work`], so that a drain which begins after the check waits for it.
    pub(crate) async fn admit(&self, caller: &Caller, stop: &CancellationToken) -> Result<Slot, Error> {
        self.check_serving()?;
        let slot = timeout(MAX_QUEUE_WAIT, self.slots.take(caller.into()));
        // A call that is cancelled at once still gets a free slot, and so a record.
        let slot = tokio::select! {
            biased;
            slot = slot => slot.ok().flatten(),
            () = stop.cancelled() => return self.check_serving().and(Err(cancelled())),
        };
        slot.ok_or_else(|| Error::new(QUEUE_FULL, "Too many calls are waiting. Try again shortly."))
    }

    /// Runs last long, so they have slots of their own, and nobody is kept waiting for one.
    pub(crate) fn place_for_run(&self, caller: &Caller) -> Result<Slot, Error> {
        self.check_serving()?;
        self.runs.enter(caller.into()).ok_or_else(too_many_runs)
    }

    pub(crate) fn check_serving(&self) -> Result<(), Error> {
        let message = "Ambit is starting or shutting down. Try again shortly.";
        (self.phase() == Phase::Ready).then_some(()).ok_or_else(|| Error::new(NOT_SERVING, message))
    }

    /// Refuses new work and waits for the rest. Returns whether it all ended by itself.
    pub(crate) async fn drain(&self) -> bool {
        self.advance(Phase::Draining);
        self.work.close();
        let is_drained = timeout(self.limits.drain, self.work.wait()).await.is_ok();
        self.halt.cancel();
        timeout(LAST_WAIT, self.work.wait()).await.is_ok() && is_drained
    }
}

pub(crate) fn too_many_runs() -> Error {
    Error::new(QUEUE_FULL, "Too many runs are waiting. Try again shortly.")
}
