//! The methods of [`Approvals`](list::Approvals), one file for each job.

pub(crate) mod decide;
pub(crate) mod decided;
pub(crate) mod list;
pub(crate) mod repeat;
pub(crate) mod status_tool;
pub(crate) mod wait;
