#![cfg(test)]

mod network_policy;
mod process;
#[cfg(target_os = "linux")]
mod reloading;
mod root;
