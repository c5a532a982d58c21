//! `ambit test`: runs a file's cases against the configuration, and changes nothing.

mod command;
mod rows;
mod runner;

pub(super) use self::command::Test;
