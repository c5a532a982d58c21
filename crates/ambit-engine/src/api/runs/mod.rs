//! The methods of [`Runs`](read::Runs), one file for each job.

mod cancel;
mod erase;
pub(crate) mod feedback;
pub(crate) mod follow;
pub(crate) mod list;
pub(crate) mod read;
pub(crate) mod resolve;
pub(crate) mod search;
pub(crate) mod start;
mod undo;
pub(crate) mod undo_state;
