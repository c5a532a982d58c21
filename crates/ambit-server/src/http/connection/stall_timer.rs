//! Detects a stalled connection. Hyper's `header_read_timeout` cannot do this: it gives an idle connection the same
//! time as a half-sent request, and does not say which of the two has timed out.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};

/// Longer than the 60 s of common load balancers, so that they close first.
const IDLE_TIMEOUT: Duration = Duration::from_secs(75);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Stage {
    /// The client has sent nothing yet.
    Connected,
    ReadingHead,
    Handling,
    /// A response is being written, or has been.
    Idle,
}

/// A connection's stage, and the time from which that stage's timeout counts.
pub(super) struct StallTimer(Mutex<(Stage, Instant)>);

impl StallTimer {
    pub(super) fn new() -> Self {
        Self(Mutex::new((Stage::Connected, Instant::now())))
    }

    pub(super) fn enter(&self, stage: Stage) {
        *self.0.lock() = (stage, Instant::now());
    }

    pub(super) fn on_read(&self, bytes: &[u8]) {
        if !bytes.is_empty() && matches!(self.stage(), Stage::Connected | Stage::Idle) {
            self.enter(Stage::ReadingHead);
        }
    }

    /// Restarts the idle timeout, so that a long response is not cut off.
    pub(super) fn on_write(&self) {
        if self.stage() == Stage::Idle {
            self.enter(Stage::Idle);
        }
    }

    fn stage(&self) -> Stage {
        self.0.lock().0
    }

    /// Returns the stage that has lasted too long. It never sleeps longer than the shortest timeout, so a change of
    /// stage does not have to wake it.
    pub(super) async fn stalled(&self, read_timeout: Duration) -> Stage {
        loop {
            let (stage, since) = *self.0.lock();
            let now = Instant::now();
            let deadline = match stage {
                Stage::Connected | Stage::ReadingHead => since + read_timeout,
                // Handlers have their own timeouts.
                Stage::Handling => now + IDLE_TIMEOUT,
                Stage::Idle => since + IDLE_TIMEOUT,
            };
            if deadline <= now {
                return stage;
            }
            sleep_until(deadline.min(now + read_timeout.min(IDLE_TIMEOUT))).await;
        }
    }
}
