//! Code shared by the sources whose tools are described by a third party: OpenAPI documents and MCP servers.

mod bind;
mod loosen;
mod names;
mod schema;

pub(crate) use bind::{Bindings, BoundArgument, NullMeaning, is_same_name, member_names, set_by_host};
pub(crate) use loosen::loosen;
pub(crate) use names::ToolNames;
pub(crate) use schema::{admit_null_members, arguments, children, normalized};
