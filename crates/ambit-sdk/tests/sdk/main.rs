#![cfg(test)]

mod agents;
mod approvals;
mod approving_over_http;
mod authoring;
mod catalog;
#[path = "../../../ambit-data/tests/data/postgres/cluster.rs"]
#[expect(dead_code, reason = "other crates' tests use the rest")]
mod cluster;
mod conformance;
mod contract;
mod credentials;
mod durability;
mod lifecycle;
mod limits;
mod programs;
mod providers;
mod requests;
mod runs;
mod stopping;
mod support;
mod testkit;
mod tokens;
mod tutorial;
mod writes;

#[test]
#[ignore = "needs PostgreSQL, which scripts/test installs"]
fn the_engine_behaves_the_same_with_its_journal_in_postgres() {
    cluster::run_again_on_postgres(
        "agents:: approvals:: approving_over_http:: durability:: runs:: stopping:: writes::",
    );
}
