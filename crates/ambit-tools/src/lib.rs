//! Sources of tools other than a database: folders, commands, HTTP APIs and other MCP servers.

mod commands;
mod egress;
mod files;
mod http;
mod imported;
mod lock;
mod mcp;
mod process;
mod secrets;
mod source;

pub use ambit_egress::NetworkPolicy;
pub use commands::CommandSpec;
pub use files::{Entry, FilesSpec, Kind, Root};
pub use http::ApiSpec;
pub use lock::{Change, Definitions, Lock};
pub use mcp::{ListingError, UpstreamSpec};
pub use process::{Environment, Executable, Finished, Process, enforced};
pub use secrets::Secrets;
pub use source::{BuiltSource, HostContext};
