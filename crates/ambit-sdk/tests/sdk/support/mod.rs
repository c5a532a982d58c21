mod bank;
mod issuer;
mod models;
mod probe;
mod program;
mod served;

use std::time::Duration;

use ambit::{Ambit, Identity, Risk, Rule, UserId};
use ambit_test_support::cluster::journal_under_test;
pub(crate) use bank::{Bank, person};
pub(crate) use issuer::{Jwks, Signer};
pub(crate) use models::{Puppet, begin, calls, finish, helper, host_of, outcome};
pub(crate) use probe::Probe;
pub(crate) use program::Program;
pub(crate) use served::{Reply, Revision, Served, Web};

/// Of the user `ana` in the tenant `a`, who is a reader.
pub(crate) const KEY: &str = "reader-0123456789abcdefghijklmnopqrstuvwxyz";
/// Of a backend with no tenant, which may name readers and writers.
pub(crate) const BACKEND_KEY: &str = "backend-0123456789abcdefghijklmnopqrstuvwxyz";

pub(crate) fn in_memory(toml: &str) -> Ambit {
    let store = match journal_under_test() {
        Some((url, schema)) => format!("store.url = '{url}'\nstore.schema = '{schema}'"),
        None => "store.url = 'memory:'".into(),
    };
    Ambit::from_toml(format!("{store}\n{toml}"))
}

pub(crate) fn with_keys(toml: &str) -> Ambit {
    in_memory(&format!(
        "{toml}
        [[auth.keys]]
        key = '{KEY}'
        user = 'ana'
        tenant = 'a'
        roles = ['reader']
        [[auth.keys]]
        key = '{BACKEND_KEY}'
        user = 'backend'
        roles = ['reader', 'writer']
        delegate = true"
    ))
}

pub(crate) fn someone() -> Identity {
    Identity::new(UserId::local())
}

/// Why it cannot be assembled.
pub(crate) async fn mistakes(ambit: Ambit) -> String {
    let error = ambit.assemble().await.err().expect("it was assembled");
    assert!(error.is_misconfiguration(), "{error}");
    error.to_string()
}

/// Waits for something that another task does.
pub(crate) async fn eventually(mut holds: impl AsyncFnMut() -> bool) {
    let waiting = async {
        while !holds().await {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(10), waiting).await.expect("it never happened");
}

#[track_caller]
pub(crate) fn assert_says(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is missing from:\n{text}");
    }
}

/// Reads and writes.
pub(crate) fn allow_all() -> Rule {
    Rule::allow().risks([Risk::R0, Risk::R1, Risk::R2, Risk::R3, Risk::R4])
}
