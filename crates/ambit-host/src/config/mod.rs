//! Reads `ambit.toml`, and reports every mistake in it at once, each with its line.

mod document;
pub(crate) mod file;
mod include;
mod interpolate;
mod reader;
pub(crate) mod schema;
#[cfg(feature = "sources")]
mod secrets;
pub(crate) mod settings;
pub(crate) mod store;
pub(crate) mod text;

pub(crate) mod toml_file;
