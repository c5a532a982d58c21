//! Tools that someone else has described: their names, their schemas, and the arguments that the host takes over.

mod bind;
mod fit;
mod names;
mod schema;

pub(crate) use bind::{Bindings, Bound, Null, hosts_own, member_names, passes_for};
pub(crate) use fit::fit;
pub(crate) use names::Names;
pub(crate) use schema::{admit_null_members, arguments, children, plain};
