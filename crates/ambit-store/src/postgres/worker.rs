//! Runs Graphile Worker, and restarts it when it fails. Runs and chores have separate workers, so that a slow
//! webhook cannot delay a run.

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
    client::{Client, Server},
    graphile::Driver,
    listener::Listener,
};
use crate::{
    cluster::{Job, Task},
    error::StoreError,
};

/// The number of jobs in progress. A run's job is done as soon as the run has a driver.
const CONCURRENCY: usize = 64;
/// Bounds the delay of a job that was scheduled for later, or whose notification was lost.
const POLL_INTERVAL: Duration = Duration::from_millis(250);
const HEARTBEAT: Duration = Duration::from_secs(2);
const DEAD_AFTER: Duration = Duration::from_secs(7);
const RESTART_AFTER: Duration = Duration::from_millis(500);
/// How long a shutdown waits for the jobs in progress.
const FINISHING_TIME: Duration = Duration::from_secs(9);
/// Completions within this time are written in one statement.
const COMPLETION_DELAY: Duration = Duration::from_millis(20);
const SCHEDULE_MAINTENANCE: &str = "SELECT @journal.enqueue(ARRAY[ROW(
    'chore', '{\"task\": \"upkeep\"}', NULL, now() + $1 * interval '1 minute', NULL, 'upkeep', NULL, NULL
)::@jobs.job_spec])";
const MAINTENANCE_INTERVAL_MINUTES: i64 = 10;

#[derive(Serialize, Deserialize)]
struct DueTask<const IS_RUN: bool>(Task);

#[derive(Clone)]
struct JobSender {
    jobs: mpsc::Sender<Job>,
    server: Arc<Server>,
}

impl std::fmt::Debug for JobSender {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("JobSender").finish_non_exhaustive()
    }
}

impl<const IS_RUN: bool> TaskHandler for DueTask<IS_RUN> {
    const IDENTIFIER: &'static str = if IS_RUN { "run" } else { "chore" };

    async fn run(self, context: WorkerContext) -> impl IntoTaskHandlerResult {
        let sender = context
            .get_ext::<JobSender>()
            .ok_or_else(|| StoreError::unavailable("the worker has no job sender"))?;
        sender.forward(self.0).await
    }
}

impl JobSender {
    async fn forward(&self, task: Task) -> Result<(), StoreError> {
        if task == Task::Maintenance {
            self.schedule_maintenance(MAINTENANCE_INTERVAL_MINUTES).await?;
        }
        let (done, is_done) = oneshot::channel();
        self.jobs.send(Job { task, done }).await.map_err(StoreError::unavailable)?;
        is_done.await.map_err(|_| StoreError::unavailable("the job was not done"))
    }

    async fn schedule_maintenance(&self, minutes: i64) -> Result<(), StoreError> {
        Ok(Client::new(&self.server).query(SCHEDULE_MAINTENANCE, &[&minutes]).await.map(drop)?)
    }

    /// Each restart uses a new worker id, so that the jobs locked by the previous one are recovered.
    async fn keep_working<const IS_RUN: bool>(&self, listener: &Listener, stop: &CancellationToken) {
        let mut has_failed = false;
        while !stop.is_cancelled() {
            let mut driver = Driver::new(&self.server);
            driver.due = Some(listener.due.subscribe());
            let broken = driver.broken.clone();
            let _stop_on_exit = broken.drop_guard_ref();
            let ended = broken
                .run_until_cancelled(Box::pin(self.work::<IS_RUN>(driver, stop, &mut has_failed)))
                .await;
            let lost = || Err(StoreError::unavailable("a statement of its own failed"));
            if let Err(cause) = ended.unwrap_or_else(lost)
                && !std::mem::replace(&mut has_failed, true)
            {
                tracing::warn!(%cause, jobs = DueTask::<IS_RUN>::IDENTIFIER, "the worker has stopped, and starts again when it can");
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
        // Without a delay, an empty local queue polls again at once. A notification ends the delay early.
        let delay = RefetchDelayConfig::default().with_duration(POLL_INTERVAL).with_max_abort_threshold(1);
        let queue = LocalQueueConfig::default()
            .with_size(CONCURRENCY / 2)
            .with_ttl(DEAD_AFTER)
            .with_refetch_delay(delay);
        let worker = WorkerOptions::default()
            .database(driver)
            .schema(self.server.schema.jobs())
            .define_job::<DueTask<IS_RUN>>()
            .add_extension(self.clone())
            .concurrency(CONCURRENCY)
            .poll_interval(POLL_INTERVAL)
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
            self.schedule_maintenance(0).await?;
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
    let sender = JobSender { jobs, server: server.clone() };
    tokio::join!(sender.keep_working::<true>(listener, stop), sender.keep_working::<false>(listener, stop));
}
