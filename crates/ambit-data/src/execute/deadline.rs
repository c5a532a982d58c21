//! When work on a database must stop.

use std::time::{Duration, Instant};

use ambit_engine::CallContext;
use tokio_util::sync::CancellationToken;

const INTERNAL_QUERY_TIME: Duration = Duration::from_secs(60);

/// A time limit that also passes as soon as its call is cancelled.
#[derive(Debug, Clone)]
pub struct Deadline {
    at: Instant,
    pub(crate) stop: CancellationToken,
}

impl Deadline {
    pub(crate) fn of(call: CallContext) -> Self {
        Self { at: call.deadline, stop: call.stop }
    }

    /// For a query that belongs to no call, such as reading the schema.
    pub(crate) fn for_internal_query() -> Self {
        Self { at: Instant::now() + INTERNAL_QUERY_TIME, stop: CancellationToken::new() }
    }

    /// `None` if the deadline passes first.
    pub(crate) async fn run<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        tokio::time::timeout_at(self.at.into(), self.stop.run_until_cancelled(work)).await.ok().flatten()
    }

    pub(crate) fn remaining(&self) -> Duration {
        self.at.saturating_duration_since(Instant::now())
    }

    pub(crate) fn has_passed(&self) -> bool {
        self.stop.is_cancelled() || Instant::now() >= self.at
    }
}
