//! Writes the proposal as files that a person can review.

mod config;
mod draft;
mod entity;
mod review;
mod row_security;
mod syntax;
mod tests_file;

pub(super) use self::{
    config::{ConfigText, file_name},
    draft::Draft,
    syntax::{comment, key, list, string},
};
