//! Tools that someone else has described: their names, their schemas, and the arguments that the host takes over.

mod bind;
mod names;
mod schema;

pub(crate) use bind::{Bindings, Bound, hosts_own, member_names, passes_for};
pub(crate) use names::Names;
pub(crate) use schema::{arguments, check, plain};
