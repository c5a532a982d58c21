//! `data_describe`, and the overview in an agent's prompt. Both come from the catalog alone, so they show no row.

mod details;
mod examples;
mod joins;
mod overview;
mod search;
mod summary;
mod tool;

pub(super) use self::tool::DescribeTool;
