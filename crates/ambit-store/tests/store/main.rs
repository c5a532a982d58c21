#![cfg(test)]

#[path = "../../../ambit-data/tests/data/postgres/cluster.rs"]
#[expect(dead_code, reason = "other crates' tests use the rest")]
mod cluster;
mod contract;
mod evidence;
mod keys;
#[path = "../../../ambit-core/tests/core/mutate.rs"]
mod mutate;
mod postgres;
mod sqlite;
mod support;
mod tampering;
