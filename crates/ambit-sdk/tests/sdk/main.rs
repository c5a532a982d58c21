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
