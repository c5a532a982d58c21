//! The web console. Its pages call the engine as the REST API does, as the same caller, and make no access decision.

mod approvals;
mod card;
mod chart;
mod chat;
mod consent;
mod form;
mod layout;
mod page;
mod preview;
mod routes;
mod run;
mod runs;
mod sign_in;
mod timeline;
mod tools;
mod undo;
mod usage;

pub(super) use routes::router;
