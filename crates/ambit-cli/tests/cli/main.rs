#![cfg(test)]

mod agents;
mod approval_binding;
mod calls;
mod contract;
mod eval;
mod evidence;
mod faults;
mod formats;
mod guides;
mod heads;
mod init_update;
mod layers;
mod manual;
mod metadata;
#[cfg(target_os = "linux")]
mod noisy_neighbours;
mod observing;
mod outsiders;
mod plain_calls;
mod planted_text;
mod policy_tests;
mod postgres;
mod prompt_size;
mod record;
mod reload;
mod replicas;
mod restricted_runs;
mod serve;
mod setup;
mod sources;
mod spending;
mod stdio;
mod support;
mod writes;
