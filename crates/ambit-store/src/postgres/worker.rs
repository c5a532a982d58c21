//! Graphile Worker, kept running. Runs and chores each have their own, so that a slow webhook holds up no run.

use std::{sync::Arc, time::Duration};

use graphile_worker::{
    IntoTaskHandlerResult, LocalQueueConfig, RefetchDelayConfig, TaskHandler, WorkerContext, WorkerOptions,
    WorkerRecoveryConfig,
};
use serde::{Deserialize, Serialize};
use tokio::{
    sync::{mpsc, oneshot},
    time::sleep,
};
use tokio_util::sync::CancellationToken;

use super::{
    graphile::Driver,
    link::{Link, Server},
    listener::Listener,
};
use crate::{Job, StoreError, Task};

/// Jobs in hand. That of a run is done once the run has a driver.
const AT_ONCE: usize = 64;
/// How late a job can be whose notification was lost, or that was set for later.
const LOOK_EVERY: Duration = Duration::from_millis(250);
const HEARTBEAT: Duration = Duration::from_secs(2);
const DEAD_AFTER: Duration = Duration::from_secs(7);
const RESTART_AFTER: Duration = Duration::from_millis(500);
/// For the jobs in hand, at a shutdown.
const FINISHING_TIME: Duration = Duration::from_secs(9);
/// Completions that come within this share a statement.
const COMPLETION_DELAY: Duration = Duration::from_millis(20);
const UPKEEP: &str = "SELECT @journal.enqueue(ARRAY[ROW(
    'chore', '{\"task\": \"upkeep\"}', NULL, now() + $1 * interval '1 minute', NULL, 'upkeep', NULL, NULL
)::@jobs.job_spec])";
const UPKEEP_EVERY_MINUTES: i64 = 10;

#[derive(Serialize, Deserialize)]
struct Due<const IS_RUN: bool>(Task);

#[derive(Clone)]
struct Hands {
    jobs: mpsc::Sender<Job>,
    server: Arc<Server>,
}

impl std::fmt::Debug for Hands {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Hands").finish_non_exhaustive()
    }
}

impl<const IS_RUN: bool> TaskHandler for Due<IS_RUN> {
    const IDENTIFIER: &'static str = if IS_RUN { "run" } else { "chore" };

    async fn run(self, context: WorkerContext) -> impl IntoTaskHandlerResult {
        let hands =
            context.get_ext::<Hands>().ok_or_else(|| StoreError::unavailable("the worker has no hands"))?;
        hands.hand_over(self.0).await
    }
}

impl Hands {
    async fn hand_over(&self, task: Task) -> Result<(), StoreError> {
        if task == Task::Upkeep {
            self.plan_upkeep(UPKEEP_EVERY_MINUTES).await?;
        }
        let (done, is_done) = oneshot::channel();
        self.jobs.send(Job { task, done }).await.map_err(StoreError::unavailable)?;
        is_done.await.map_err(|_| StoreError::unavailable("the job was not done"))
    }

    async fn plan_upkeep(&self, minutes: i64) -> Result<(), StoreError> {
        Ok(Link::new(&self.server).query(UPKEEP, &[&minutes]).await.map(drop)?)
    }

    /// Each start is under a new name, so that what an earlier one had locked is swept.
    async fn keep_working<const IS_RUN: bool>(&self, listener: &Listener, stop: &CancellationToken) {
        let mut has_failed = false;
        while !stop.is_cancelled() {
            let mut driver = Driver::new(&self.server);
            driver.due = Some(listener.due.subscribe());
            let broken = driver.broken.clone();
            let _silenced = broken.drop_guard_ref();
            let ended = broken
                .run_until_cancelled(Box::pin(self.work::<IS_RUN>(driver, stop, &mut has_failed)))
                .await;
            let lost = || Err(StoreError::unavailable("a statement of its own failed"));
            if let Err(cause) = ended.unwrap_or_else(lost)
                && !std::mem::replace(&mut has_failed, true)
            {
                tracing::warn!(%cause, jobs = Due::<IS_RUN>::IDENTIFIER, "the worker has stopped, and starts again when it can");
            }
            stop.run_until_cancelled(sleep(RESTART_AFTER)).await;
        }
    }

    async fn work<const IS_RUN: bool>(
        &self,
        driver: Driver,
        stop: &CancellationToken,
        has_failed: &mut bool,
    ) -> Result<(), StoreError> {
        let recovery = WorkerRecoveryConfig::default()
            .heartbeat_interval(HEARTBEAT)
            .sweep_interval(HEARTBEAT)
            .sweep_threshold(DEAD_AFTER)
            .recovery_delay(Duration::ZERO);
        // Without a delay, a local queue that has found nothing asks again at once. One notification ends it.
        let delay = RefetchDelayConfig::default().with_duration(LOOK_EVERY).with_max_abort_threshold(1);
        let queue =
            LocalQueueConfig::default().with_size(AT_ONCE / 2).with_ttl(DEAD_AFTER).with_refetch_delay(delay);
        let worker = WorkerOptions::default()
            .database(driver)
            .schema(self.server.schema.jobs())
            .define_job::<Due<IS_RUN>>()
            .add_extension(self.clone())
            .concurrency(AT_ONCE)
            .poll_interval(LOOK_EVERY)
            .local_queue(queue)
            .complete_job_batch_delay(COMPLETION_DELAY)
            .worker_recovery(recovery)
            .listen_os_shutdown_signals(false)
            .shutdown_signal(stop.clone().cancelled_owned())
            .shutdown_grace_period(FINISHING_TIME)
            .shutdown_interrupted_job_retry_delay(Duration::ZERO)
            .init()
            .await
            .map_err(StoreError::unavailable)?;
        if !IS_RUN {
            self.plan_upkeep(0).await?;
        }
        *has_failed = false;
        worker.run().await.map_err(StoreError::unavailable)
    }
}

pub(super) async fn work(
    server: &Arc<Server>,
    listener: &Listener,
    jobs: mpsc::Sender<Job>,
    stop: &CancellationToken,
) {
    let hands = Hands { jobs, server: server.clone() };
    tokio::join!(hands.keep_working::<true>(listener, stop), hands.keep_working::<false>(listener, stop));
}
