#![cfg(test)]

mod config;
mod fuzz;
#[path = "../../../ambit-core/tests/core/mutate.rs"]
mod mutate;
