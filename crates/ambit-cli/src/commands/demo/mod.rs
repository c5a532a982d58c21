//! `ambit demo`: Ambit on a sample database, in a temporary folder.

mod command;
mod tour;

pub(super) use command::Demo;
