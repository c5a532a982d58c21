//! From `ambit.toml` to a running Ambit: read the file, assemble a snapshot, serve it, and reload it.

mod assemble;
mod config;
mod error;
mod host;
mod journal;
mod key;
#[cfg(feature = "sources")]
mod lock;
pub mod process;
mod purpose;
mod reload;

pub use assemble::{
    assembly::Assembly,
    capability_report::{Abilities, Shortfall},
    parts::Extras,
};
pub use config::{file::Config, schema::json_schema, store::StoreUrl, toml_file::TomlFile};
pub use error::{Finding, SetupError};
pub use host::{Host, HostSetup, ServeError};
pub use purpose::{Profile, Purpose};
