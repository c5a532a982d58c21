//! Gives each tenant a fair share of the memory that large requests, responses and event streams hold.

use std::{collections::HashMap, pin::pin, sync::Arc, time::Duration};

use ambit_core::{Error, ErrorCode, Reason};
use parking_lot::Mutex;
use tokio::{sync::Notify, time::timeout};

use super::fair_semaphore::ShareOwner;

const MEMORY_BUSY: Reason = Reason::new(ErrorCode::Busy, "memory_busy");
const TOTAL_BYTES: usize = 256 * 1024 * 1024;
/// The first bytes of each reservation are free, because the limit on connections already bounds them.
pub const UNCOUNTED_BYTES: usize = 64 * 1024;
const MAX_WAIT: Duration = Duration::from_secs(10);

/// A tenant may hold as many bytes as remain free, so one tenant gets half at most.
#[derive(Clone, Default)]
pub struct ByteBudget(Arc<Shared>);

#[derive(Default)]
struct Shared {
    held: Mutex<HashMap<ShareOwner, usize>>,
    freed: Notify,
}

/// Dropping it gives its bytes back.
pub struct Reservation {
    budget: ByteBudget,
    owner: ShareOwner,
    bytes: usize,
}

impl ByteBudget {
    /// An empty reservation, to be resized.
    pub fn reservation(&self, owner: ShareOwner) -> Reservation {
        Reservation { budget: self.clone(), owner, bytes: 0 }
    }
}

impl Reservation {
    /// Shrinking always succeeds.
    pub fn resize(&mut self, bytes: usize) -> Result<(), Error> {
        let bytes = bytes.saturating_sub(UNCOUNTED_BYTES);
        if bytes == self.bytes {
            return Ok(());
        }
        let mut held = self.budget.0.held.lock();
        let own_others = held.get(&self.owner).map_or(0, |own| own - self.bytes);
        let all_others = held.values().sum::<usize>() - self.bytes;
        let own = own_others.saturating_add(bytes);
        // Whatever the operator's limits allow must fit when it is alone.
        let is_alone = own_others == 0 && all_others <= TOTAL_BYTES / 2;
        if bytes > self.bytes
            && !is_alone
            && own > TOTAL_BYTES.saturating_sub(all_others.saturating_add(bytes))
        {
            return Err(Error::new(
                MEMORY_BUSY,
                "Too many large requests and replies are under way. Try again shortly.",
            ));
        }
        if own == 0 {
            held.remove(&self.owner)
        } else {
            held.insert(self.owner.clone(), own)
        };
        if std::mem::replace(&mut self.bytes, bytes) > bytes {
            self.budget.0.freed.notify_waiters();
        }
        Ok(())
    }

    /// Like [`Self::resize`], but waits up to 10 seconds for room. The caller must hold nothing large meanwhile.
    pub async fn wait_for(&mut self, bytes: usize) -> Result<(), Error> {
        if self.resize(bytes).is_ok() {
            return Ok(());
        }
        let budget = self.budget.clone();
        let waiting = async {
            loop {
                let freed = pin!(budget.0.freed.notified());
                if self.resize(bytes).is_ok() {
                    break;
                }
                freed.await;
            }
        };
        let _ = timeout(MAX_WAIT, waiting).await;
        self.resize(bytes)
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        let _ = self.resize(0);
    }
}
