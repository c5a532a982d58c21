//! TCP connections: accepting them, their timeouts, and errors for requests that never reach the router.

mod listen;
mod serve;
mod stall_timer;

pub(super) use listen::{accept_connections, possible_connections};
pub(super) use serve::PeerAddress;
