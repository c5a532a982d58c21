//! `ambit demo`: Ambit on a sample database, in a temporary folder.

mod command;
mod model;
mod product;
mod tour;

pub(super) use command::Demo;
