//! One module for each command. `cli` declares them and dispatches to them.

mod approvals;
mod audit;
mod call;
mod check;
mod cli;
mod completions;
mod context;
mod demo;
mod eval;
mod evidence;
mod explain;
mod init;
mod keys;
mod lock;
mod permissions;
mod replay;
mod run;
mod runs;
mod serve;
mod store;
mod test;
mod tools;
mod usage;
mod validate_metadata;

pub(crate) use cli::Cli;
