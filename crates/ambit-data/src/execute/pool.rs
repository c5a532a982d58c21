//! Bounds the open connections to a server, and gives each tenant a fair share of them.

use ambit_core::Caller;
use ambit_engine::{FairSemaphore, Permit, ShareOwner};
use parking_lot::Mutex;

use super::deadline::Deadline;
use crate::error::DatabaseError;

pub(crate) struct Connections<C> {
    idle: Mutex<Vec<C>>,
    slots: FairSemaphore,
    size: usize,
}

impl<C> Connections<C> {
    pub(crate) fn new(size: usize) -> Self {
        // The queue needs no bound, because admission already limits the calls that can wait here.
        Self { idle: Mutex::default(), slots: FairSemaphore::new(size, usize::MAX), size }
    }

    /// The right to use one connection, with an idle one that `fits` if there is any. Otherwise, if there is no room for
    /// a new one, the connection that has been idle longest is closed.
    pub(crate) async fn reserve(
        &self,
        caller: Option<&Caller>,
        deadline: &Deadline,
        fits: impl Fn(&C) -> bool,
    ) -> Result<(Permit, Option<C>), DatabaseError> {
        let owner = caller.and_then(Caller::tenant).cloned().map_or(ShareOwner::Host, ShareOwner::Tenant);
        let slot =
            deadline.run(self.slots.acquire(owner)).await.flatten().ok_or(DatabaseError::Interrupted)?;
        let mut idle = self.idle.lock();
        let found = idle.iter().rposition(fits).map(|position| idle.remove(position));
        if found.is_none() && !idle.is_empty() && idle.len() + self.slots.load().running > self.size {
            idle.remove(0);
        }
        Ok((slot, found))
    }

    pub(crate) fn put_back(&self, connection: C) {
        self.idle.lock().push(connection);
    }

    /// Closes every idle connection. When one turns out to be broken, the others usually are too.
    pub(crate) fn forget_idle(&self) {
        self.idle.lock().clear();
    }
}
