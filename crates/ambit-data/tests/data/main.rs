#![cfg(test)]

mod cascades;
mod contract;
mod entities;
mod faults;
mod fuzz;
mod init;
mod limits;
#[path = "../../../ambit-core/tests/core/mutate.rs"]
mod mutate;
mod operations;
mod oracle;
mod paging;
mod postgres;
mod reads;
mod support;
mod tenancy;
mod undo;
mod values;
mod visibility;
mod writes;
mod written_values;
