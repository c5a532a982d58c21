//! The operator's SQL in `access` and `tenant = { where = … }`.
//!
//! It reaches the database as it was written, except for its placeholders and the names of its tables. Ambit reads only
//! as much of it as it needs to give each placeholder the type of what it is compared with.

mod model;
mod parse;
mod scope;
mod tokens;

pub(crate) use self::model::{CallerValue, Condition, Part, Test};
