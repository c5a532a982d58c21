//! From `ambit.toml` to a running Ambit.

mod abilities;
mod agents;
mod assemble;
mod config;
#[cfg(feature = "database")]
mod database;
mod error;
mod host;
mod journal;
mod key;
#[cfg(feature = "sources")]
mod lock;
pub mod process;
#[cfg(feature = "sources")]
mod sources;
#[cfg(feature = "http")]
mod web;
mod writes;

pub use abilities::{Abilities, Shortfall};
pub use assemble::{Assembly, Extras, Profile, Purpose};
pub use config::{Config, Finding, json_schema};
pub use error::SetupError;
pub use host::{Host, ServeError};
pub use journal::StoreUrl;
