//! `ambit init`: reads a database's schema, and writes or updates a configuration for it.

mod ask;
mod command;
mod files;
mod per_tenant;
mod summary;
mod update;

pub(super) use self::command::Init;
