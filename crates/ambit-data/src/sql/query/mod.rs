//! Prints a caller's SQL from Ambit's own tree, never from the caller's text. Names are quoted, strings are bound, and
//! each entity is its confined relation.

mod call;
mod entity;
mod expr;
mod printer;
mod select;

pub(crate) use self::printer::CTE_PREFIX;
