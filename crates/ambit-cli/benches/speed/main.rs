//! The measurements of `docs/reference/performance.md`, from the release binary with its default settings but for the rate limit.
//!
//! `scripts/bench` runs all parts, and `scripts/bench PART…` some. Whatever is compared takes turns, and every reply
//! is checked. It exits 1 if a target is missed.
#![expect(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    clippy::print_stdout,
    reason = "a benchmark fails loudly"
)]

mod calls;
mod changes;
mod client;
mod figures;
mod growth;
mod postgres;
mod process;
mod rows;
mod runs;
mod search;
mod shop;
mod soak;
mod tenants;
mod workers;

use std::{env, process::ExitCode};

/// Each prints its table, and returns whether its targets were met.
type Part = (&'static str, fn() -> bool);

const PARTS: [Part; 10] = [
    ("calls", calls::compare),
    ("runs", runs::compare),
    ("rows", rows::compare),
    ("growth", growth::compare),
    ("postgres", postgres::compare),
    ("changes", changes::compare),
    ("search", search::measure),
    ("tenants", tenants::compare),
    ("workers", workers::compare),
    ("soak", soak::hold),
];

fn main() -> ExitCode {
    let named = Vec::from_iter(env::args().skip(1).filter(|word| !word.starts_with('-')));
    let known = PARTS.map(|(name, _)| name);
    assert!(named.iter().all(|name| known.contains(&name.as_str())), "the parts are {known:?}");
    let mut outcome = ExitCode::SUCCESS;
    for (name, part) in PARTS {
        if named.is_empty() || named.iter().any(|named| named == name) {
            println!("\n## {name}\n");
            if !part() {
                println!("\nA target was missed.");
                outcome = ExitCode::FAILURE;
            }
        }
    }
    outcome
}
