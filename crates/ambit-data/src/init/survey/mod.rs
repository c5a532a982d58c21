//! What the schema, the names and a sample of rows say about each table, before anything is decided.

mod columns;
mod guess;
mod names;
mod references;
mod samples;
mod soft_delete;
mod table;
mod tenant;

pub(super) use self::{
    columns::{is_internal, is_private, is_worth_searching},
    names::{can_join, only},
    references::{Origin, Reference, type_column},
    samples::{ROW, Sample, SampleFailures, Sampler, joined},
    soft_delete::{Mark, SoftDelete},
    table::{Survey, SurveyedTable},
    tenant::most_common,
};
