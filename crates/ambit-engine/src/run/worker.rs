//! In a cluster: does the jobs that the journal hands to this replica.

use std::{sync::Arc, time::Duration};

use ambit_core::{Error, RunId};
use ambit_store::{Cluster, Job, Run, StoreError, Task};
use futures_util::{StreamExt, stream};
use tokio::{sync::mpsc, time::timeout};

use super::{
    notices::send_due_notices,
    placement::overdue,
    scheduler::resume,
    tasks::{BackgroundTasks, clean_up},
};
use crate::{
    limits::fair_semaphore::{FairSemaphore, ShareOwner},
    records::{append::AppendError, payloads::caller_of},
    runtime::Runtime,
};

/// How many jobs may wait here for a run slot. It is fewer than a worker fetches, so other tenants' jobs still get through.
const WAITING_JOBS: usize = 48;
const MAX_WAIT_FOR_SLOT: Duration = Duration::from_secs(2);
const MIN_PAUSE: Duration = Duration::from_millis(200);
const MAX_PAUSE: Duration = Duration::from_secs(5);
/// A replica with other host keys may be able to read the run.
const PAUSE_IF_UNREADABLE: Duration = Duration::from_secs(10);

pub(super) struct Worker<'a> {
    runtime: &'a Arc<Runtime>,
    cluster: &'a dyn Cluster,
    tasks: BackgroundTasks<'a>,
    waiting_jobs: FairSemaphore,
}

impl<'a> Worker<'a> {
    pub(super) fn new(
        runtime: &'a Arc<Runtime>,
        cluster: &'a dyn Cluster,
        tasks: BackgroundTasks<'a>,
    ) -> Self {
        Self { runtime, cluster, tasks, waiting_jobs: FairSemaphore::new(WAITING_JOBS, 0) }
    }

    /// Returns when the host drains.
    pub(super) async fn run(&self) {
        let (sender, mut jobs) = mpsc::channel(1);
        let perform = async |Job { task, done }| match Box::pin(self.perform(task)).await {
            // If the queue has stopped waiting for this answer, it hands the job out again.
            Ok(()) => _ = done.send(()),
            Err(error) => tracing::warn!(cause = error.cause(), "a job is not done yet"),
        };
        let performing =
            stream::poll_fn(|context| jobs.poll_recv(context)).for_each_concurrent(None, perform);
        tokio::select! {
            () = self.cluster.work(sender, &self.runtime.admission.draining) => {}
            () = performing => {}
        }
    }

    async fn perform(&self, task: Task) -> Result<(), Error> {
        if let Task::Run { id } = &task {
            return Ok(self.wake(id).await?);
        }
        let Runtime { admission, ledger, .. } = &**self.runtime;
        // The periodic job also empties the queues, in case a worker without a webhook or channel took their own jobs.
        let covers = |queue| task == queue || task == Task::Maintenance;
        if let Some(notifier) = self.tasks.notifier.filter(|_| covers(Task::Notices)) {
            while admission.check_serving().is_ok() && send_due_notices(ledger, notifier, 1).await? {}
        }
        if let Some(consumer) = self.tasks.queue_consumer.filter(|_| covers(Task::QueuedMessages)) {
            while admission.check_serving().is_ok() && consumer.consume_one().await? {}
        }
        if task == Task::Maintenance {
            admission.draining.run_until_cancelled(clean_up(self.runtime, self.tasks.retention)).await;
        }
        admission.check_serving()
    }

    /// When this returns, the run has ended or has its next job.
    async fn wake(&self, id: &RunId) -> Result<(), StoreError> {
        let run = match self.runtime.ledger.load(id).await {
            Err(StoreError::Damaged { damage, .. }) => {
                tracing::warn!(run = %id, %damage, "a run cannot be read");
                return self.cluster.postpone(id, PAUSE_IF_UNREADABLE).await;
            }
            loaded => loaded?,
        };
        let Some(run) = run.filter(|run| run.state.due_at().is_some()) else { return Ok(()) };
        // A long wait means a long queue, and then little is gained by trying often.
        let pause = (overdue(&run) / 4).clamp(MIN_PAUSE, MAX_PAUSE);
        let had_driver = run.state.has_driver();
        let has_appended = self.try_resume(run).await.unwrap_or_else(|error| {
            tracing::warn!(run = %id, reason = error.reason().as_str(), cause = error.cause(), "a run is not resumed yet");
            false
        });
        // An append schedules the next job only if it changes the driver, and a process may take back its own run.
        if has_appended && !had_driver { Ok(()) } else { self.cluster.postpone(id, pause).await }
    }

    /// Returns whether it has appended to the run.
    async fn try_resume(&self, run: Run) -> Result<bool, Error> {
        let Runtime { admission, ledger, .. } = &**self.runtime;
        if run.state.due_at() > Some(run.now()) || ledger.is_driven(&run).await? {
            return Ok(false);
        }
        let owner = ShareOwner::from(&caller_of(&run)?);
        let length = run.events.len();
        let Some(_waiting) = self.waiting_jobs.try_enqueue(owner.clone()) else { return Ok(false) };
        let permit = timeout(MAX_WAIT_FOR_SLOT, admission.runs.acquire(owner));
        let Some(Ok(Some(permit))) = admission.draining.run_until_cancelled(permit).await else {
            return Ok(false);
        };
        match resume(self.runtime, ledger.edit(run), Some(permit), None).await {
            Ok(resumed) => Ok(resumed.event_types.len() > length),
            Err(AppendError::Conflict) => Ok(false),
            Err(AppendError::Failed(error)) => Err(error),
        }
    }
}
