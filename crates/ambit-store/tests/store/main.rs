#![cfg(test)]

#[path = "../../../ambit-data/tests/data/postgres/cluster.rs"]
#[expect(dead_code, reason = "other crates' tests use the rest")]
mod cluster;
mod contract;
mod keys;
mod postgres;
mod sqlite;
mod support;
mod tampering;
