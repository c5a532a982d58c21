//! A worker's part in a cluster: doing the jobs that the journal hands out.

use std::time::Duration;

use ambit_core::{Error, RunId};
use ambit_store::{Cluster, Job, Run, StoreError, Task};
use futures_util::{StreamExt, stream};
use tokio::{sync::mpsc, time::timeout};

use crate::{Check, Duties, Engine, Health, Slots, placement::overdue, runs::caller_of};

/// Jobs that may wait here for a slot. It is fewer than a worker has in hand, so others' jobs still come through.
const LOBBY: usize = 48;
const LOBBY_TIME: Duration = Duration::from_secs(2);
const MIN_PAUSE: Duration = Duration::from_millis(200);
const MAX_PAUSE: Duration = Duration::from_secs(5);
/// A replica with another list of keys may be able to read it.
const PAUSE_IF_UNREADABLE: Duration = Duration::from_secs(10);

impl Engine {
    pub(crate) async fn work(&self, cluster: &dyn Cluster, duties: Duties<'_>) {
        let ((sender, mut jobs), lobby) = (mpsc::channel(1), &Slots::new(LOBBY, 0));
        let perform =
            async |Job { task, done }| match Box::pin(self.perform(task, cluster, duties, lobby)).await {
                // A worker that has stopped waiting gets the job again.
                Ok(()) => _ = done.send(()),
                Err(error) => tracing::warn!(cause = error.cause(), "a job is not done yet"),
            };
        let performing =
            stream::poll_fn(|context| jobs.poll_recv(context)).for_each_concurrent(None, perform);
        tokio::select! {
            () = cluster.work(sender, &self.admission().draining) => {}
            () = performing => {}
        }
    }

    async fn perform(
        &self,
        task: Task,
        cluster: &dyn Cluster,
        duties: Duties<'_>,
        lobby: &Slots,
    ) -> Result<(), Error> {
        if let Task::Run { id } = &task {
            return Ok(self.wake(id, cluster, lobby).await?);
        }
        // Maintenance also finds what a worker with other settings has passed over.
        let has = |outbox| task == outbox || task == Task::Maintenance;
        let goes_on = || self.admission().check_serving();
        if let Some(notifier) = duties.notifier.filter(|_| has(Task::Notices)) {
            while goes_on().is_ok() && self.send_notices(notifier, 1).await? {}
        }
        if let Some(courier) = duties.courier.filter(|_| has(Task::QueuedMessages)) {
            while goes_on().is_ok() && courier.carry_one(self).await? {}
        }
        if task == Task::Maintenance {
            self.admission().draining.run_until_cancelled(self.tidy(duties.retention)).await;
        }
        goes_on()
    }

    /// When this returns, the run has ended, or has its next job.
    async fn wake(&self, id: &RunId, cluster: &dyn Cluster, lobby: &Slots) -> Result<(), StoreError> {
        let run = match self.ledger().load(id).await {
            Err(StoreError::Damaged { damage, .. }) => {
                tracing::warn!(run = %id, %damage, "a run cannot be read");
                return cluster.postpone(id, PAUSE_IF_UNREADABLE).await;
            }
            loaded => loaded?,
        };
        let Some(run) = run.filter(|run| run.state.due_at().is_some()) else { return Ok(()) };
        // The longer it has waited, the longer the queue, and the less there is to gain by asking often.
        let (pause, was_free) = ((overdue(&run) / 4).clamp(MIN_PAUSE, MAX_PAUSE), !run.state.has_driver());
        let is_taken = self.take_up(run, lobby).await.unwrap_or_else(|error| {
            tracing::warn!(run = %id, reason = error.reason().as_str(), cause = error.cause(), "a run is not resumed yet");
            false
        });
        // An append that keeps the driver, as when a process takes back its own run, does not move the job.
        if is_taken && was_free { Ok(()) } else { cluster.postpone(id, pause).await }
    }

    /// Returns whether it has appended.
    async fn take_up(&self, run: Run, lobby: &Slots) -> Result<bool, Error> {
        if run.state.due_at() > Some(run.now()) || self.ledger().is_driven(&run).await? {
            return Ok(false);
        }
        let (caller, admission, length) = (caller_of(&run)?, self.admission(), run.events.len());
        let Some(_waiting) = lobby.enter((&caller).into()) else { return Ok(false) };
        let slot = admission
            .draining
            .run_until_cancelled(timeout(LOBBY_TIME, admission.runs.take((&caller).into())));
        let Some(Ok(Some(slot))) = slot.await else { return Ok(false) };
        match self.carry_on_in(self.ledger().edit(run), Some(slot)).await? {
            Err(StoreError::Conflict) => Ok(false),
            carried => Ok(carried?.event_types.len() > length),
        }
    }

    /// Calls need no worker, so a replica stays in service without one.
    pub(crate) fn worker_check(&self) -> Option<Check> {
        let ledger = self.ledger().cluster().map(|_| self.ledger().clone())?;
        Some(Check::new("worker", move || {
            let ledger = ledger.clone();
            async move {
                let backlog =
                    futures_util::future::OptionFuture::from(ledger.cluster().map(Cluster::backlog)).await;
                match backlog {
                    Some(Ok(backlog)) if backlog.has_worker => Health::Ready,
                    _ => Health::Degraded,
                }
            }
        }))
    }
}
