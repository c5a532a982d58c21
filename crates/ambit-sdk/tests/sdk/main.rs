#![cfg(test)]

mod agents;
mod approvals;
mod approving_over_http;
mod authoring;
mod catalog;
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
    ambit_test_support::cluster::run_again_on_postgres(
        "agents:: approvals:: approving_over_http:: durability:: runs:: stopping:: writes::",
    );
}
