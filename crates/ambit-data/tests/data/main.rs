#![cfg(test)]

mod cascades;
mod contract;
mod engines;
mod entities;
mod evaluation_order;
mod faults;
mod fuzz;
mod init;
mod limits;
mod migrations;
mod misfits;
mod operations;
mod oracle;
mod paging;
mod postgres;
mod reads;
mod references;
mod statements;
mod support;
mod tenancy;
mod undo;
mod values;
mod visibility;
mod writes;
mod written_values;
