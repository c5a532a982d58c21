//! The background work that a server does besides driving runs.

use std::time::Duration;

use ambit_core::{Error, run::ApprovalId};
use async_trait::async_trait;
use tokio_util::sync::CancellationToken;

use super::erase::erase_older_than;
use crate::{definitions::capability::BoxError, runtime::Runtime};

#[derive(Clone, Copy, Default)]
pub struct BackgroundTasks<'a> {
    /// How long after its end a run keeps its payloads.
    pub retention: Option<Duration>,
    pub notifier: Option<&'a dyn Notifier>,
    pub queue_consumer: Option<&'a dyn QueueConsumer>,
}

/// Tells the application about approvals, as the webhook does.
#[async_trait]
pub trait Notifier: Send + Sync {
    /// The URL at which a person can see and decide the approval.
    fn link(&self, approval: &ApprovalId) -> String;

    /// `id` is the same for every attempt at one notice.
    async fn send(&self, id: &str, body: &str) -> Result<(), BoxError>;
}

/// Consumes a channel's queued messages, such as WhatsApp's inbox.
#[async_trait]
pub trait QueueConsumer: Send + Sync {
    /// Handles one message that is due, and returns whether there was any.
    async fn consume_one(&self) -> Result<bool, Error>;

    /// Handles messages as they come. Once `stop` fires, it finishes those that it has leased.
    async fn consume_until(&self, stop: &CancellationToken);
}

/// Removes expired sessions and queued messages, and erases runs that are past their retention.
pub(super) async fn clean_up(runtime: &Runtime, retention: Option<Duration>) {
    // If the journal is down, `/ready` reports that.
    let _ = runtime.ledger.delete_expired().await;
    let Some(age) = retention else { return };
    match erase_older_than(&runtime.ledger, age).await {
        Ok(erasure) => tracing::info!(runs = erasure.erased, "old payloads were erased"),
        Err(error) => tracing::error!(cause = error.cause(), "old payloads were not erased"),
    }
}
