//! Driving runs, deciding which process does so, and a server's background work.

pub(crate) mod background;
pub(crate) mod draft_relay;
pub(crate) mod driver;
pub(crate) mod erase;
pub(crate) mod notices;
pub(crate) mod placement;
pub(crate) mod recovery;
pub(crate) mod scheduler;
pub(crate) mod tasks;
pub(crate) mod worker;
