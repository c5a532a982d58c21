//! Limits how fast one tenant can grow the journal, so that its large results cannot fill the disk for the others.

use std::{collections::HashMap, num::NonZeroU64, time::Duration};

use ambit_core::{Caller, Error, ErrorCode, Reason};
use parking_lot::Mutex;
use tokio::time::Instant;

use super::fair_semaphore::ShareOwner;

const JOURNAL_QUOTA: Reason = Reason::new(ErrorCode::RateLimited, "journal_quota");
/// The first bytes of each run are free. The rate limit bounds those, so ordinary calls never count.
const FREE_BYTES_PER_RUN: usize = 16 * 1024;
const HOUR: Duration = Duration::from_hours(1);

/// A token bucket for each tenant, which holds one hour's bytes. Each byte written is a debt that time pays off.
pub(crate) struct JournalQuota {
    bytes_per_hour: Option<NonZeroU64>,
    paid_off_at: Mutex<HashMap<ShareOwner, Instant>>,
}

impl JournalQuota {
    pub(crate) fn new(bytes_per_hour: Option<NonZeroU64>) -> Self {
        Self { bytes_per_hour, paid_off_at: Mutex::default() }
    }

    /// Call this before starting a run. A run that has started is always recorded to its end.
    pub(crate) fn check(&self, caller: &Caller) -> Result<(), Error> {
        let paid_off_at = self.paid_off_at.lock().get(&caller.into()).copied();
        if paid_off_at.is_some_and(|time| time > Instant::now() + HOUR) {
            let message = "This tenant has written its share of the journal for now. Try again later, or ask for less data.";
            return Err(Error::new(JOURNAL_QUOTA, message));
        }
        Ok(())
    }

    pub(crate) fn charge(&self, caller: &Caller, bytes: usize) {
        let counted = bytes.saturating_sub(FREE_BYTES_PER_RUN);
        let Some(bytes_per_hour) = self.bytes_per_hour.filter(|_| counted > 0) else { return };
        let now = Instant::now();
        let mut paid_off_at = self.paid_off_at.lock();
        paid_off_at.retain(|_, time| *time > now);
        *paid_off_at.entry(caller.into()).or_insert(now) +=
            HOUR.mul_f64(counted as f64 / bytes_per_hour.get() as f64);
    }
}
