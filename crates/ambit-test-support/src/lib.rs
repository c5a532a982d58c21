//! Helpers that the tests and benchmarks of several crates share.

#![expect(clippy::expect_used, clippy::unwrap_used, reason = "a helper fails its test by panicking")]

pub mod certificates;
pub mod cluster;
mod daemon;
pub mod mcp;
pub mod mutate;
pub mod mysql;
