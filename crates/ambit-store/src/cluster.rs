//! Scheduling for journals that several machines share.

use std::{sync::Arc, time::Duration};

use ambit_core::{RunId, TenantId};
use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use tokio::sync::{broadcast, mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use crate::error::StoreError;

/// Leases, jobs and broadcasts between the replicas that share a journal.
///
/// Each run with work to do has one job. Every append reschedules it: to the end of the driver's lease, or else to
/// when the run is due. A job only prompts a worker to load the run, so a duplicate is harmless.
///
/// Each run that has something to do has one job, which its appends move: to the end of its driver's lease, or else to
/// when it is due. A job is only a reason to look at the run, so one that comes twice does no harm.
#[async_trait]
pub trait Cluster: Send + Sync {
    /// Extends this process's leases on the runs that it still drives, and reads the server's clock.
    async fn renew(&self, runs: Vec<RunId>) -> Result<(), StoreError>;

    /// Sends jobs as they become due, until `stop` is cancelled. It keeps going through outages.
    async fn work(&self, jobs: mpsc::Sender<Job>, stop: &CancellationToken);

    /// Delays a run's next job by between half and all of `pause`.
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
    #[serde(rename = "letters")]
    QueuedMessages,
    /// Periodic cleanup. It runs every ten minutes, and whenever a worker starts.
    #[serde(rename = "upkeep")]
    Maintenance,
}

/// A job is delivered again unless `done` is signalled.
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
