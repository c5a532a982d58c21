//! The two steps of every tool call: [`authorize`](authorize::authorize) decides, and [`execute`](execute::execute) acts.

pub(crate) mod approve;
pub(crate) mod authorize;
pub(crate) mod execute;
pub(crate) mod explain;
pub(crate) mod outcome;
pub(crate) mod prove;
pub(crate) mod rehearse;
pub(crate) mod replay;
mod resolve;
pub(crate) mod supervise;

pub(crate) mod visibility;
