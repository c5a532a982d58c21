#![cfg(test)]

mod arguments;
mod digests;
mod errors;
#[expect(dead_code, reason = "other crates' tests use the rest")]
mod mutate;
mod placeholders;
mod policy;
mod policy_laws;
mod run_state;
mod support;
mod tools;
