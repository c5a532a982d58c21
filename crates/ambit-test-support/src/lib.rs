//! Helpers that the tests and benchmarks of several crates share.

#![expect(clippy::expect_used, clippy::unwrap_used, reason = "a helper fails its test by panicking")]

pub mod cluster;
pub mod mcp;
pub mod mutate;
