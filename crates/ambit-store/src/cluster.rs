use std::{sync::Arc, time::Duration};

use ambit_core::{RunId, TenantId};
use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use tokio::sync::{broadcast, mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use crate::StoreError;

/// What a journal adds when several machines share it.
///
/// Each run that has something to do has one job, which its appends move: to the end of its driver's lease, or else to
/// when it is due. A job is only a reason to look at the run, so one that comes twice does no harm.
#[async_trait]
pub trait Cluster: Send + Sync {
    /// Extends this process's leases on those of the runs that still name it, and reads the clock.
    async fn renew(&self, runs: Vec<RunId>) -> Result<(), StoreError>;

    /// Hands over jobs as they fall due, through any outage, until `stop` fires.
    async fn work(&self, jobs: mpsc::Sender<Job>, stop: &CancellationToken);

    /// Gives a run its next job, which comes after half to all of `pause` at the soonest.
    async fn postpone(&self, run: &RunId, pause: Duration) -> Result<(), StoreError>;

    async fn backlog(&self) -> Result<Backlog, StoreError>;

    /// How many of a tenant's runs wait for a worker.
    async fn queued(&self, tenant: Option<&TenantId>) -> Result<u64, StoreError>;

    /// Sends texts of less than 8,000 bytes to every process that listens. Any of them may be lost.
    async fn broadcast(&self, texts: Vec<String>) -> Result<(), StoreError>;

    fn listen(&self) -> broadcast::Receiver<Arc<str>>;
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "task", rename_all = "snake_case")]
pub enum Task {
    Run {
        id: RunId,
    },
    Notices,
    Letters,
    /// It comes every ten minutes, and whenever a worker starts.
    Upkeep,
}

/// Unless it is reported as done, it comes again.
#[derive(Debug)]
pub struct Job {
    pub task: Task,
    pub done: oneshot::Sender<()>,
}

/// The runs that wait for a worker.
#[derive(Debug, Clone, Copy)]
pub struct Backlog {
    pub runs: u64,
    pub longest_wait: Duration,
    pub has_worker: bool,
}
