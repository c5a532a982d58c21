//! Compiles a caller's SQL into Ambit's own [`tree`], in which every name is resolved.
//!
//! The tree has a variant for each construct that is allowed, so anything else is refused. The parser's structs are
//! matched without `..`, so that an upgrade which adds syntax does not compile until that syntax is dealt with.

mod call;
mod cast;
mod compiler;
mod early_tests;
mod expr;
mod from;
mod keywords;
mod labels;
mod measure;
mod names;
mod paging;
mod parse;
mod plan;
mod query;
mod refusal;
mod scope;
mod select;
pub(crate) mod tree;

pub(crate) use self::{
    measure::MeasurePlan,
    paging::skipping_rows,
    plan::SqlPlan,
    refusal::{Position, SQL_FAILED},
};
