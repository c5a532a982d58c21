//! Builds a snapshot from a configuration. Each file handles some of its tables, and `assembly` puts them together.

mod agents;
pub(crate) mod assembly;
pub(crate) mod capability_report;
#[cfg(feature = "database")]
mod database;
pub(crate) mod parts;
pub(crate) mod resources;
#[cfg(feature = "sources")]
mod sources;
#[cfg(feature = "http")]
mod web;
