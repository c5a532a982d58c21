//! The journal's clock.

use std::time::Instant;

use jiff::Timestamp;

/// The clock for setting and checking deadlines. It is this machine's, unless the journal has a shared one.
#[derive(Debug, Clone, Copy, Default)]
pub struct Clock {
    /// The database server's time, and the local instant at which it was read.
    pub(crate) reading: Option<(Timestamp, Instant)>,
}

impl Clock {
    pub fn now(self) -> Timestamp {
        self.reading
            .map_or_else(Timestamp::now, |(shown, at)| shown.saturating_add(at.elapsed()).unwrap_or(shown))
    }
}
