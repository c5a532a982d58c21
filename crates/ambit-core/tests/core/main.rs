#![cfg(test)]

mod arguments;
mod digests;
mod errors;
mod long_numbers;
mod placeholders;
mod policy;
mod policy_laws;
mod run_state;
mod support;
mod tools;
