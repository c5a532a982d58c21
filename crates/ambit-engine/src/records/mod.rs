//! What the journal holds about a run, who may read it, and the views that they get.

pub(crate) mod append;
pub(crate) mod approval_outcome;
pub(crate) mod approval_view;
pub(crate) mod client_context;
pub(crate) mod description;
pub(crate) mod exchange;
pub(crate) mod ids;
pub(crate) mod payloads;
pub(crate) mod question;
pub(crate) mod reader;
pub(crate) mod restricted;
pub(crate) mod run_view;
pub(crate) mod seen;
pub(crate) mod viewer;
