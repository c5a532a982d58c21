//! Bounds on what tenants share: slots for calls and runs, memory, and the journal.

pub(crate) mod admission;
pub(crate) mod fair_semaphore;
pub(crate) mod journal_quota;
pub(crate) mod memory;
mod stages;
