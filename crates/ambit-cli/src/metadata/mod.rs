//! Checks the metadata that is published about an MCP server, for `ambit validate-metadata`.

mod node;
mod package;
mod server;
mod validate;

pub(crate) use node::MetadataProblem;
pub(crate) use validate::validate;
