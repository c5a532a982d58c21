//! Admits calls and runs while the host is serving, and waits for them at shutdown.

use std::{
    num::{NonZeroU64, NonZeroUsize},
    time::Duration,
};

use ambit_core::{Caller, Error, ErrorCode, Reason};
use parking_lot::Mutex;
use serde::Serialize;
use tokio::time::timeout;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::fair_semaphore::{FairSemaphore, Permit};

const QUEUE_FULL: Reason = Reason::new(ErrorCode::Busy, "queue_full");
const NOT_SERVING: Reason = Reason::new(ErrorCode::NotReady, "not_serving");
const MAX_QUEUE_WAIT: Duration = Duration::from_secs(10);
/// After the drain time, cancelled calls get this long to be recorded and to clean up.
const LAST_WAIT: Duration = Duration::from_secs(3);

#[derive(Debug, Clone, Copy)]
pub struct Limits {
    pub concurrent_calls: NonZeroUsize,
    pub queued_calls: usize,
    pub concurrent_runs: NonZeroUsize,
    pub queued_runs: usize,
    /// How long a shutdown lets calls go on.
    pub drain: Duration,
    /// If false, agents' runs and background jobs are left to other replicas.
    pub is_worker: bool,
    /// How long a run that this process's configuration would fail is left to other replicas.
    pub handover: Duration,
    /// For each tenant. `None` is no limit.
    pub journal_bytes_per_hour: Option<NonZeroU64>,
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
            journal_bytes_per_hour: NonZeroU64::new(1024 * 1024 * 1024),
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
    pub(crate) calls: FairSemaphore,
    pub(crate) runs: FairSemaphore,
    pub(crate) work: TaskTracker,
    /// Fires when startup is over, whether or not it succeeded.
    pub(crate) started: CancellationToken,
    /// Fires when a shutdown begins.
    pub(crate) draining: CancellationToken,
    /// Fires when the drain time is up. Every call's cancellation token is a child of it.
    pub(crate) halt: CancellationToken,
    pub(crate) limits: Limits,
}

impl Admission {
    pub(crate) fn new(limits: Limits) -> Self {
        Self {
            phase: Mutex::new(Phase::Starting),
            started: CancellationToken::new(),
            calls: FairSemaphore::new(limits.concurrent_calls.get(), limits.queued_calls),
            runs: FairSemaphore::new(limits.concurrent_runs.get(), limits.queued_runs),
            work: TaskTracker::new(),
            draining: CancellationToken::new(),
            halt: CancellationToken::new(),
            limits,
        }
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

    /// Call this from a task of [`Self::work`], so that a drain which begins after the check waits for it.
    pub(crate) async fn admit_call(
        &self,
        caller: &Caller,
        stop: &CancellationToken,
    ) -> Result<Permit, Error> {
        self.check_serving()?;
        let slot = timeout(MAX_QUEUE_WAIT, self.calls.acquire(caller.into()));
        // A call that is cancelled at once still gets a free slot, and so a record.
        let slot = tokio::select! {
            biased;
            slot = slot => slot.ok().flatten(),
            () = stop.cancelled() => return self.check_serving().and(Err(cancelled())),
        };
        slot.ok_or_else(|| Error::new(QUEUE_FULL, "Too many calls are waiting. Try again shortly."))
    }

    /// The permit may still be queued: the run waits for it in the background, and its caller does not.
    pub(crate) fn admit_run(&self, caller: &Caller) -> Result<Permit, Error> {
        self.check_serving()?;
        self.runs.try_enqueue(caller.into()).ok_or_else(too_many_runs)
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

pub(crate) fn cancelled() -> Error {
    Error::new(Reason::CANCELLED, "The call was cancelled before it finished.")
}
