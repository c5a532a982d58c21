//! Everything is a run: events fold into a state, and the state names the next action.

mod admit;
mod approval;
mod budget;
mod call;
mod chain;
mod event;
mod evidence;
mod failure_kind;
mod fold;
mod next;
mod state;

pub use approval::{APPROVAL_EXPIRED, APPROVAL_REJECTED, ApprovalId, ApprovalStatus, Hold};
pub use budget::{Budget, Cost, Price, Spent, Tokens, Used};
pub use call::CallState;
pub use chain::Chain;
pub use event::{
    AgentRevision, CallId, CallKind, EVENT_VERSION, Event, EventKind, Failure, Finish, OnDenied,
    PayloadDigest, Pins, Rating, Reversal, RunKind, ToolRef,
};
pub use evidence::{PREDICATE_TYPE, Verification, statement, verifications};
pub use failure_kind::FailureKind;
pub use fold::IllegalEvent;
pub use next::{Action, Work};
pub use state::{Acceptance, RunState, Status, Turn};
