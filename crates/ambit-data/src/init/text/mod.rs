//! Writes the proposal as files that a person can review.

mod config;
mod decisions;
mod entity;
mod review;
mod row_security;
mod syntax;
mod tests_file;

pub(super) use self::{
    config::{ConfigText, file_name},
    decisions::Decisions,
    syntax::{comment, key, list, string},
};
