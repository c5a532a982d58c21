use std::time::Instant;

use jiff::Timestamp;

/// The time by which deadlines are set and judged. By default it is this machine's.
#[derive(Debug, Clone, Copy, Default)]
pub struct Clock {
    /// What another machine's clock showed, and when.
    pub(crate) reading: Option<(Timestamp, Instant)>,
}

impl Clock {
    pub fn now(self) -> Timestamp {
        self.reading
            .map_or_else(Timestamp::now, |(shown, at)| shown.saturating_add(at.elapsed()).unwrap_or(shown))
    }
}
